// Datasets and buckets, with a preview of the chosen one.

import { catalog, catalogCards, uploadCard } from "../data/catalog.js";
import { previewCard } from "../data/preview.js";
import { get, path } from "../lib/api.js";
import { html, show } from "../lib/dom.js";
import { card, empty, sendingForm } from "../lib/parts.js";
import { poll } from "../lib/poll.js";

const { a, button, div, h1, input } = html;
const RELIST_SECONDS = 5;
let filter = ""; // It outlasts the page, which is made anew for each choice.

function chosenPanel(kind, name, signal) {
  const isBucket = kind === "bucket";
  const table = div({ class: "unbounded" });
  async function load({ prefix }) {
    const address = isBucket
      ? path`/buckets/${name}/preview?prefix=${prefix}`
      : path`/datasets/${name}/preview`;
    show(table, previewCard("Preview", await get(address, signal).catch((error) => error)));
  }
  load({ prefix: "" });
  return div(
    { class: "stack chosen" },
    div(
      { class: "heading" },
      h1({ class: "clipped" }, name),
      a(
        { class: "button", href: path`#/submit/job/${isBucket ? `bucket:${name}` : name}` },
        "Run a job on it",
      ),
    ),
    isBucket &&
      sendingForm(
        "inline",
        load,
        input({ name: "prefix", placeholder: "Keys that begin with", "aria-label": "Key prefix" }),
        button("Show"),
      ),
    table,
  );
}

export function dataPage(signal, kind, name) {
  const lists = div({ class: "stack catalog" });
  let found = null;
  const draw = () => found && show(lists, catalogCards(found, filter, { kind, name }));
  poll(async () => {
    found = await catalog(signal).catch((error) => ({ error }));
    draw();
    return RELIST_SECONDS;
  }, signal);
  function oninput(event) {
    filter = event.target.value;
    draw();
  }
  const search = input({
    type: "search",
    placeholder: "Name",
    "aria-label": "Filter",
    value: filter,
    oninput,
  });
  return div(
    { class: "pair top-aligned" },
    div({ class: "stack" }, div({ class: "heading" }, h1("Data"), search), lists, uploadCard()),
    name ? chosenPanel(kind, name, signal) : card("Preview", null, empty("Choose a dataset or a bucket.")),
  );
}
