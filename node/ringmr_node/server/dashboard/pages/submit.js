// A box for a job file or a query, with the report of what it started beside it.

import { catalog } from "../data/catalog.js";
import { jobReport } from "../jobs/report.js";
import { request } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { card, empty, quiet, sendingForm } from "../lib/parts.js";

const { a, button, datalist, div, h1, input, label, nav, option, textarea } = html;

// What was typed and what it started outlast the page, but not the tab.
const draft = {
  source:
    'def mapper(key, value):\n    for word in value.split():\n        yield word, 1\n\nreducer = "sum"\n',
};
const started = {};

function field(make, name, attributes) {
  const property = attributes.type === "checkbox" ? "checked" : "value";
  const element = make({ name, ...attributes, oninput: () => (draft[name] = element[property]) });
  element[property] = draft[name] ?? "";
  return element;
}

function editor(name, title, placeholder) {
  const onkeydown = ({ key, ctrlKey, metaKey, target }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) target.form.requestSubmit();
  };
  const asTyped = { spellcheck: "false", autocapitalize: "off" };
  return label(
    title,
    field(textarea, name, { rows: 14, required: true, placeholder, onkeydown, ...asTyped }),
  );
}

function inputNames(signal) {
  const names = datalist({ id: "inputs" });
  catalog(signal).then(
    ({ datasets, buckets }) => {
      for (const { name } of datasets) names.append(option({ value: name }));
      for (const { name } of buckets) names.append(option({ value: `bucket:${name}` }));
    },
    () => {},
  ); // They are only suggestions.
  return names;
}

const KINDS = {
  job: {
    title: "Python job",
    fields: (signal) => [
      editor("source", "Job file"),
      div(
        { class: "fields" },
        label(
          "Input",
          field(input, "input", {
            required: true,
            list: "inputs",
            autocomplete: "off",
            placeholder: "Dataset or bucket:NAME",
          }),
        ),
        label("Output name", field(input, "out", { autocomplete: "off", placeholder: "Optional" })),
        label({ class: "check" }, field(input, "sort", { type: "checkbox" }), "Sort by key"),
        label({ class: "check" }, field(input, "overwrite", { type: "checkbox" }), "Overwrite the output"),
      ),
      inputNames(signal),
    ],
    send: ({ source, input, out, sort, overwrite }) =>
      request("POST", "/jobs", {
        json: {
          source,
          input: input.trim(),
          out: out.trim() || null,
          sort: Boolean(sort),
          overwrite: Boolean(overwrite),
        },
      }),
  },
  sql: {
    title: "SQL query",
    fields: () => editor("query", "Query", "SELECT origin, count(*) FROM flights GROUP BY origin"),
    send: ({ query }) => request("POST", "/sql?detach=true", { json: { query } }),
  },
};

export function submitPage(signal, asked, givenInput) {
  const kind = Object.hasOwn(KINDS, asked) ? asked : "job";
  const report = div(
    { class: "slot result-first" },
    card("Progress", null, empty("The job and its result will appear here.")),
  );
  let following = new AbortController();
  function follow() {
    following.abort();
    following = new AbortController();
    report.replaceChildren(jobReport(started[kind], AbortSignal.any([signal, following.signal])));
  }
  async function send(fields) {
    started[kind] = (await KINDS[kind].send(fields)).id;
    follow();
  }
  if (givenInput) draft.input = givenInput;
  if (started[kind]) follow();
  const tabs = Object.entries(KINDS).map(([name, { title }]) =>
    a({ href: `#/submit/${name}`, "aria-current": name === kind && "page" }, title),
  );
  return div(
    { class: "pair top-aligned" },
    div(
      { class: "stack" },
      div({ class: "heading" }, h1("Submit"), nav({ "aria-label": "Kind" }, tabs)),
      sendingForm(
        "card stack",
        send,
        KINDS[kind].fields(signal),
        div({ class: "inline" }, button({ class: "primary" }, "Run"), quiet("or Ctrl+Enter")),
      ),
    ),
    report,
  );
}
