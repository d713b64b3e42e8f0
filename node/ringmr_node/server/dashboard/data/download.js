// Saving a result, a dataset or a bucket as a file.

import { html } from "../lib/dom.js";
import { chooser } from "../lib/forms.js";
import { notify, notifyFailure, watchedTransfer } from "../lib/notices.js";

const { a, button, form } = html;
const KEPT_MS = 60_000; // The browser has so long to start saving the file.
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel takes UTF-8 for the system's own encoding.

const FORMATS = {
  csv: { label: "CSV" },
  excel: { label: "CSV for Excel", format: "csv", extension: "csv", start: BYTE_ORDER_MARK },
  tsv: { label: "TSV" },
  jsonl: { label: "JSON Lines" },
  json: { label: "JSON" },
  parquet: { label: "Parquet" },
  arrow: { label: "Arrow" },
  text: { label: "Text", extension: "txt" },
};
const LABELS = Object.fromEntries(Object.entries(FORMATS).map(([name, { label }]) => [name, label]));

/** The file is saved only once all of it has come, so a broken download never looks whole. */
export async function saveAs(name, address, start = "") {
  try {
    const content = await watchedTransfer(`Downloading ${name}`, address);
    if (!content) return;
    const href = URL.createObjectURL(new Blob([start, content], { type: "application/octet-stream" }));
    a({ href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
    notify("alive", `Downloaded ${name}.`);
  } catch (error) {
    notifyFailure(`Cannot download ${name}`, error);
  }
}

export function downloadForm(address, stem) {
  function onsubmit(event) {
    event.preventDefault();
    const chosen = event.target.elements.format.value;
    const { format = chosen, extension = chosen, start } = FORMATS[chosen];
    // With `rewrite`, even a CSV file that was uploaded has no field that a spreadsheet would run.
    saveAs(`${stem}.${extension}`, `${address}?format=${format}&rewrite=true`, start);
  }
  return form(
    { class: "inline", "data-key": "download", onsubmit },
    chooser({ name: "format", "aria-label": "Download format" }, LABELS),
    button("Download"),
  );
}
