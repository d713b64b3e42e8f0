// A job and a query to start from, which run on an input as it is.

import { get, path } from "../lib/api.js";

const TABLES = ["csv", "tsv", "parquet", "arrow", "orc", "avro", "warc", "delta", "iceberg"];

export const WORD_COUNT = `def mapper(path, line):
    for word in line.split():
        yield word, 1


reducer = "sum"
`;

const AS_THEY_ARE = `def mapper(key, value):
    yield key, value
`;

const FILE_SIZES = `def mapper(path, file):
    yield path, len(file.read())
`;

// JSON's strings are Python's too.
const countBy = (column, mayBeOther) => `def mapper(path, row):
${mayBeOther ? "    if isinstance(row, dict):\n    " : ""}    yield str(row.get(${JSON.stringify(column)})), 1


reducer = "sum"
`;

/** For a dataset of this format, such as "csv+jsonl", with the columns of its preview. A bucket has none. */
export function sampleJob(format, columns = []) {
  if (format === "text") return WORD_COUNT;
  if (format === "file") return FILE_SIZES;
  if (!format || format.includes("pairs") || !columns.length || String(columns) === "value")
    return AS_THEY_ARE;
  return countBy(columns[0], !format.split("+").every((each) => TABLES.includes(each)));
}

/** For what is typed as a job's input. */
export async function sampleJobFor(input, datasets) {
  const found = datasets.find(({ name }) => name === input.replace(/^dataset:|\?files=.*/g, ""));
  return sampleJob(found?.format, found && (await get(path`/datasets/${found.name}/preview`)).columns);
}

export const sampleQuery = (table) => `SELECT *\nFROM "${table.replaceAll('"', '""')}"\nLIMIT 100\n`;
