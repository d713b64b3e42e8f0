// Datasets and buckets, with a preview of the chosen one.

import { catalog, catalogCards } from "../data/catalog.js";
import { chosenPanel } from "../data/chosen.js";
import { uploadCard, uploaded } from "../data/upload.js";
import { html, show } from "../lib/dom.js";
import { card, empty } from "../lib/parts.js";
import { Live, poll } from "../lib/poll.js";

const { div, h1, input } = html;
const RELIST_SECONDS = 3;
let filter = ""; // It outlasts the page, which is made anew for each choice.

export function dataPage(signal, kind, name) {
  const lists = div({ class: "stack catalog" });
  const found = new Live();
  const draw = () => found.value && show(lists, catalogCards(found.value, filter, { kind, name }));
  found.follow(draw, signal);
  const relist = poll(async () => {
    found.set(await catalog(signal).catch((error) => ({ ...found.value, error })));
    return RELIST_SECONDS;
  }, signal);
  uploaded.addEventListener("change", relist, { signal });
  function oninput(event) {
    filter = event.target.value;
    draw();
  }
  const search = input({
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter",
    value: filter,
    oninput,
  });
  return div(
    { class: "pair top-aligned" },
    div({ class: "stack" }, div({ class: "heading" }, h1("Data"), search), lists, uploadCard()),
    name
      ? chosenPanel(kind, name, found, signal)
      : div({ class: "unchosen" }, card("Preview", null, empty("Choose a dataset or a bucket."))),
  );
}
