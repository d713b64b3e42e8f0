// The form that stores a file as a dataset. There is one for all pages, so that an upload outlasts a click
// elsewhere, and its file, its options and its error are still there on return.

import { messageOf, path, Refusal } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { chooser, sendButton, sendingForm } from "../lib/forms.js";
import { notify, notifyFailure, watchedTransfer } from "../lib/notices.js";
import { card } from "../lib/parts.js";
import { Live } from "../lib/poll.js";
import { givenOptions, optionFields, remedy, withRemedies } from "./options.js";

const { a, div, input, label, p } = html;
const EXTENSIONS = /(?<=.)(\.[a-z]\w*)?(\.(gz|bz2|xz|zst|br|deflate|lz4|snappy))?$/i;
const IF_IT_EXISTS = { "": "Stop", overwrite: "Overwrite it", append: "Add the file to it" };

/** The name of the latest dataset that was uploaded. */
export const uploaded = new Live();
let complaint = null;

const nameFor = (file) => file.name.replace(EXTENSIONS, "").replaceAll(":", "-").trim();

async function checkUnchanged(file) {
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() =>
      Promise.reject(new Refusal(`${file.name} has changed since it was chosen; choose it again`)),
    );
}

async function send({ file, name, mode, lenient, ...fields }) {
  const page = location.hash;
  name = name.trim() || nameFor(file);
  complaint?.remove();
  const query = new URLSearchParams([["filename", file.name], ...givenOptions(fields)]);
  if (mode) query.set(mode, "true");
  if (!lenient) query.set("check_text", "true");
  await checkUnchanged(file);
  if (!(await watchedTransfer(`Uploading ${file.name}`, `${path`/datasets/${name}`}?${query}`, file))) return;
  const href = path`#/data/dataset/${name}`;
  form.reset();
  form.elements.name.placeholder = "That of the file";
  notify("alive", `Uploaded ${file.name} as `, a({ href }, name), ".");
  uploaded.set(name);
  if (location.hash === page) location.hash = href;
}

function waysOn(error) {
  const message = messageOf(error);
  if (message.includes("is not valid UTF-8"))
    return [
      remedy(form, "Read it as Windows-1252", "encoding", "windows-1252"),
      remedy(form, "Upload it as it is", "lenient", "true"),
    ];
  if (error.status !== 409) return [];
  return [
    remedy(form, "Overwrite the dataset", "mode", "overwrite"),
    !form.elements.mode.value && remedy(form, "Add the file to it", "mode", "append"),
  ];
}

function explain(error) {
  if (!form.isConnected)
    complaint = notifyFailure("The upload failed", error, " ", a({ href: "#/data" }, "Back to the upload"));
  return div(
    { class: "trouble stack", role: "alert" },
    p(withRemedies(form, messageOf(error))),
    div({ class: "inline" }, waysOn(error)),
  );
}

/** Consent to bad text was for the file before. */
function onFile({ target }) {
  form.elements.name.placeholder = target.files[0] ? nameFor(target.files[0]) : "That of the file";
  form.elements.lenient.value = "";
  form.querySelector(".problem").replaceChildren();
}

const form = sendingForm(
  { classes: "stack", send, explain },
  input({ type: "file", name: "file", required: true, "aria-label": "File", onchange: onFile }),
  div(
    { class: "fields" },
    label("Dataset name", input({ name: "name", placeholder: "That of the file", autocomplete: "off" })),
    label("If it exists", chooser({ name: "mode" }, IF_IT_EXISTS)),
  ),
  input({ name: "lenient", hidden: true }),
  optionFields(),
  div(sendButton("Upload", "Uploading…")),
);

export const uploadCard = () => card("Upload a file", null, form);
