// The lists of datasets and buckets.

import { get, path } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { moment, number, size } from "../lib/format.js";
import { card, empty, listing, trouble } from "../lib/parts.js";

const { a, code } = html;
const ROWS_MAX = 500; // A filter finds the others.

const link =
  (kind) =>
  ({ name }) =>
    a({ class: "clipped", title: name, href: path`#/data/${kind}/${name}` }, name);

const DATASET_COLUMNS = [
  ["Name", link("dataset")],
  ["Format", (each) => each.format],
  ["Records", (each) => number(each.records), "numeric"],
  ["Size", (each) => size(each.size), "numeric"],
  ["Modified", (each) => moment(each.modified), "numeric wide"],
];
const BUCKET_COLUMNS = [
  ["Name", link("bucket")],
  ["Keys", (each) => number(each.keys), "numeric"],
  ["Size", (each) => size(each.size), "numeric"],
];

export async function catalog(signal) {
  const [datasets, buckets] = await Promise.all([get("/datasets", signal), get("/buckets", signal)]);
  return { datasets, buckets };
}

export function catalogCards({ datasets, buckets, error }, filter, chosen) {
  if (!datasets) return trouble(error);
  function list(title, kind, columns, all, hint) {
    const found = all.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()));
    const attributes = ({ name }) => ({
      "data-key": name,
      "aria-current": chosen.kind === kind && chosen.name === name && "true",
    });
    return card(
      title,
      null,
      found.length
        ? listing(columns, found.slice(0, ROWS_MAX), attributes)
        : empty(all.length ? "None match." : hint),
      found.length > ROWS_MAX && empty(`${number(found.length - ROWS_MAX)} more match.`),
    );
  }
  return [
    error && trouble(error),
    list("Datasets", "dataset", DATASET_COLUMNS, datasets, [
      "None yet. Upload a file, or use ",
      code("ringmr put"),
      ".",
    ]),
    list("Buckets", "bucket", BUCKET_COLUMNS, buckets, "None yet. The first write to a bucket makes it."),
  ];
}
