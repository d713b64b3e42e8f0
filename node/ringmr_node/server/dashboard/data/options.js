// How an uploaded file is to be read: the fields for that, and a node's advice as buttons that fill them.

import { html } from "../lib/dom.js";
import { chooser } from "../lib/forms.js";

const { button, datalist, details, div, input, label, option, summary } = html;
const FORMATS = ["text", "csv", "tsv", "jsonl", "json", "parquet", "arrow", "orc", "avro", "warc"];
const ENCODINGS = ["windows-1252", "iso-8859-15", "windows-1250", "windows-1251", "shift_jis", "gb18030"];

// By the names that the node gives them. An empty one is left to the node.
const OPTIONS = {
  format: {
    title: "Format",
    choices: { ...Object.fromEntries(FORMATS.map((name) => [name, name])), file: "whole file" },
  },
  encoding: { title: "Encoding", placeholder: "UTF-8", list: "encodings" },
  dates: { title: "Dates", choices: { dmy: "day first", mdy: "month first", ymd: "year first" } },
  decimal: { title: "Decimal mark", choices: { ".": "point", ",": "comma" } },
  header: { title: "First row", choices: { true: "column names", false: "a record" } },
  skip: { title: "Lines to skip", type: "number", min: 0 },
  delimiter: { title: "Delimiter", placeholder: "Such as ; or tab" },
  quote: { title: "Quote", placeholder: '" or none' },
  escape: { title: "Escape", placeholder: "Such as \\" },
  types: { title: "Column types", placeholder: "zip=text,n=int" },
  columns: { title: "Columns", placeholder: "All" },
};

function field([name, { title, choices, ...attributes }]) {
  if (choices) return label(title, chooser({ name }, { "": "Automatic", ...choices }));
  return label(title, input({ name, autocomplete: "off", autocapitalize: "off", ...attributes }));
}

export const optionFields = () =>
  details(
    summary("Reading options"),
    div({ class: "fields narrow" }, Object.entries(OPTIONS).map(field)),
    datalist(
      { id: "encodings" },
      ENCODINGS.map((value) => option({ value })),
    ),
  );

export const givenOptions = (fields) =>
  Object.entries(fields).filter(([name, value]) => OPTIONS[name] && value);

// A flag of the command line, with a value if the advice has one.
const FLAG =
  /--(no-header|header|types(?: .+?=text)?|(?:format|dates|skip|encoding) (?!or\b|if\b)[\w-]+|decimal [.,]|(?:quote|escape) (?:none|'.')|format|encoding|delimiter|columns|overwrite)/;

function settingIn(flag) {
  if (flag.endsWith("header")) return ["header", String(flag === "header")];
  const [, name, value] = flag.match(/^(\w+) ?(.*)$/);
  return [name, value.replace(/^'(.)'$/, "$1")];
}

/** A button that sets a field of `form` and sends it again. With no value, it leads to the field. */
export function remedy(form, text, name, value) {
  function onclick() {
    const field = form.elements[name];
    if (OPTIONS[name]) form.querySelector("details").open = true;
    if (!value) return field.focus();
    field.value = name === "types" && field.value ? `${field.value},${value}` : value;
    form.requestSubmit();
  }
  return button({ type: "button", class: "small", onclick }, text);
}

/** The message, with a button in place of each flag. */
export const withRemedies = (form, message) =>
  message.split(FLAG).map((part, at) => {
    if (at % 2 === 0) return part.replace(/\b(give|name its|name the) $/, "choose ");
    if (part === "overwrite") return "“Overwrite it”";
    const [name, value] = settingIn(part);
    const { title, choices } = OPTIONS[name];
    return remedy(form, value ? `${title}: ${choices?.[value] ?? value}` : title, name, value);
  });
