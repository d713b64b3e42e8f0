// What can be submitted: the fields of each kind, and the request that they make.

import { catalog } from "../data/catalog.js";
import { sampleJobFor } from "../data/samples.js";
import { html } from "../lib/dom.js";
import { draft, keepDraft } from "../lib/draft.js";
import { notifyFailure } from "../lib/notices.js";
import { isEdited, useSample } from "./offers.js";

const { button, datalist, div, input, label, option, textarea } = html;
const AS_TYPED = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };

function field(make, name, attributes) {
  const property = attributes.type === "checkbox" ? "checked" : "value";
  const element = make({ name, ...attributes, oninput: () => keepDraft({ [name]: element[property] }) });
  element[property] = draft[name] ?? "";
  return element;
}

function editor(name, placeholder) {
  const onkeydown = ({ key, ctrlKey, metaKey, repeat, target }) => {
    if (key === "Enter" && (ctrlKey || metaKey) && !repeat) target.form.requestSubmit();
  };
  return field(textarea, name, { rows: 12, required: true, placeholder, onkeydown, ...AS_TYPED });
}

function inputNames(signal) {
  const names = datalist({ id: "inputs" });
  catalog(signal).then(
    ({ datasets, buckets }) => {
      for (const { name } of datasets) names.append(option({ value: name }));
      for (const { name } of buckets) names.append(option({ value: `bucket:${name}` }));
    },
    () => {}, // They are only suggestions.
  );
  return names;
}

function sampleButton(signal) {
  async function onclick({ target: { form } }) {
    if (!form.elements.input.reportValidity()) return;
    if (isEdited("source") && !confirm("Replace the job file that you have typed?")) return;
    try {
      useSample("source", await sampleJobFor(draft.input.trim(), (await catalog(signal)).datasets));
      form.elements.source.value = draft.source;
    } catch (error) {
      notifyFailure("Cannot look at the input", error);
    }
  }
  return button({ type: "button", class: "plain", onclick }, "Use a sample");
}

const jobFields = (signal) => [
  label("Job file", editor("source")),
  div(
    { class: "fields" },
    label(
      "Input",
      field(input, "input", {
        required: true,
        list: "inputs",
        placeholder: "Dataset or bucket:NAME",
        ...AS_TYPED,
      }),
    ),
    label("Output name", field(input, "out", { placeholder: "Optional", ...AS_TYPED })),
    label(
      "Bad records to set aside",
      field(input, "bad", { type: "number", min: 0, max: 10_000, placeholder: "0" }),
    ),
    div(
      { class: "checks" },
      label({ class: "check" }, field(input, "sort", { type: "checkbox" }), "Sort by key"),
      label({ class: "check" }, field(input, "overwrite", { type: "checkbox" }), "Overwrite the output"),
      label({ class: "check" }, field(input, "reuse", { type: "checkbox" }), "Reuse earlier work"),
    ),
  ),
  inputNames(signal),
];

export const KINDS = {
  job: {
    title: "Python job",
    code: "source",
    fields: jobFields,
    extra: sampleButton,
    address: "/jobs",
    json: ({ source, input, out, bad, sort, overwrite, reuse }) => ({
      source,
      input: input.trim(),
      out: out.trim() || null,
      max_bad_records: Number(bad),
      max_errors: Number(bad),
      sort: Boolean(sort),
      overwrite: Boolean(overwrite),
      ...(reuse && { reuse: true }),
    }),
  },
  sql: {
    title: "SQL query",
    code: "query",
    fields: () => label("Query", editor("query", "SELECT origin, count(*) FROM flights GROUP BY origin")),
    address: "/sql?detach=true",
    json: ({ query }) => ({ query }),
  },
};
