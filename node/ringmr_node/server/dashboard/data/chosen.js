// One dataset or bucket: its first records, its files, and what can be done with it.

import { get, isPassing, newKey, path, request } from "../lib/api.js";
import { html, show } from "../lib/dom.js";
import { counted, number, size } from "../lib/format.js";
import { notify, notifyFailure } from "../lib/notices.js";
import { card, empty, listing, quiet } from "../lib/parts.js";
import { offerJob, offerQuery } from "../submit/offers.js";
import { downloadForm, saveAs } from "./download.js";
import { previewCard } from "./preview.js";
import { sampleJob, sampleQuery } from "./samples.js";

const { a, button, div, form, h1, input, span } = html;
const FILES_SHOWN = 200;

function filesCard(files, address, isWhole) {
  const save = (file) => {
    const glob = file.path.replace(/[*?[]/g, "[$&]");
    const onclick = () => saveAs(file.path.split("/").at(-1), address + path`?files=${glob}`);
    return button({ class: "small", onclick }, "Download");
  };
  const columns = [
    ["Path", (file) => span({ class: "clipped", title: file.path }, file.path)],
    ["Format", (file) => file.format, "wide"],
    ["Records", (file) => number(file.records), "numeric"],
    ["Size", (file) => size(file.size), "numeric"],
    ...(isWhole ? [["", save, "numeric"]] : []),
  ];
  const extent = `${files.length > FILES_SHOWN ? `first ${FILES_SHOWN} of ` : ""}${counted(files.length, "file")}`;
  return card("Files", quiet(extent), listing(columns, files.slice(0, FILES_SHOWN)));
}

/** It follows `catalog`, and reads the records again whenever that shows a change. */
export function chosenPanel(kind, name, catalog, signal) {
  const isBucket = kind === "bucket";
  const address = isBucket ? path`/buckets/${name}` : path`/datasets/${name}`;
  const root = div({ class: "stack chosen" });
  let prefix = "";
  let loaded = {};
  let asked = null; // What the latest request was for.

  const info = () => catalog.value?.[isBucket ? "buckets" : "datasets"]?.find((each) => each.name === name);
  const selection = () => (isBucket ? `bucket:${name}${prefix && path`?prefix=${prefix}`}` : name);

  async function load() {
    const about = JSON.stringify([info(), prefix]);
    if (!info()) [loaded, asked] = [{}, null];
    if (!info() || about === asked) return draw();
    asked = about;
    const [preview, files] = await Promise.all([
      get(`${address}/preview${isBucket ? path`?prefix=${prefix}` : ""}`, signal).catch((error) => error),
      isBucket ? [] : get(`${address}/files`, signal).catch(() => null),
    ]);
    if (about !== asked) return;
    if (!files || (preview instanceof Error && isPassing(preview))) asked = null;
    loaded = { preview, files };
    draw();
  }

  async function remove() {
    if (!confirm(`Delete the ${kind} ${name} for good?`)) return;
    try {
      await request("DELETE", address, { key: newKey() });
      notify("alive", `Deleted ${name}.`);
      if (!signal.aborted) location.hash = "#/data";
    } catch (error) {
      notifyFailure(`Cannot delete ${name}`, error);
    }
  }

  function choosePrefix(event) {
    event.preventDefault();
    prefix = (event.target.form ?? event.target).elements.prefix.value;
    load();
  }

  function actions({ format }, { columns }) {
    const job = () => offerJob(selection(), sampleJob(format, columns));
    const query = () => offerQuery(sampleQuery(selection()));
    return div(
      { class: "inline" },
      a({ class: "button", href: "#/submit/job", onclick: job }, "Run a job on it"),
      format !== "file" && a({ class: "button", href: "#/submit/sql", onclick: query }, "Query it"),
      button({ onclick: remove }, "Delete"),
    );
  }

  function download({ format }) {
    if (!isBucket) return format !== "file" && downloadForm(address, name);
    const onclick = () => saveAs(`${name}.jsonl`, address + path`/items?prefix=${prefix}`);
    return div(button({ onclick }, "Download as JSON Lines"));
  }

  function draw() {
    const [found, { preview, files }] = [info(), loaded];
    show(
      root,
      div(
        { class: "heading", "data-key": "heading" },
        h1({ class: "clipped" }, name),
        preview ? actions(found, preview) : span(),
      ),
      isBucket &&
        form(
          { class: "inline", "data-key": "prefix", onsubmit: choosePrefix, onchange: choosePrefix },
          input({ name: "prefix", placeholder: "Keys that begin with", "aria-label": "Key prefix" }),
          button("Show"),
        ),
      preview && previewCard("Preview", preview, download(found)),
      files?.length > 0 && filesCard(files, address, found.format === "file"),
      !found && catalog.value?.datasets && card("Preview", null, empty(`There is no such ${kind}.`)),
    );
  }

  draw();
  catalog.follow(load, signal);
  return root;
}
