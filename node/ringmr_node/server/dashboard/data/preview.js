// The first records of a result, a dataset or a bucket.

import { html } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { card, empty, listing, quiet, trouble } from "../lib/parts.js";

const NUMERIC = /^(-?\d[\d.e+-]*|)$/;

function extent({ rows, more, records }) {
  if (!more) return counted(rows.length, "record");
  return `first ${rows.length}${records == null ? "" : ` of ${number(records)}`} records`;
}

/** `preview` is a node's answer, or the error that came instead. */
export function previewCard(title, preview, footer) {
  if (preview instanceof Error) return card(title, null, trouble(preview));
  const { columns, rows } = preview;
  const column = (name, at) => [
    name,
    (row) => row[at] ?? html.span({ class: "null", title: "No value" }, "NULL"),
    rows.every((row) => NUMERIC.test(row[at] ?? "")) ? "datum numeric" : "datum",
  ];
  return card(
    title,
    quiet(extent(preview)),
    rows.length ? listing(columns.map(column), rows) : empty("No records."),
    footer,
  );
}
