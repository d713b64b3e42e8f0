// The page that lists jobs.

import { jobTable } from "../jobs/list.js";
import { jobReport } from "../jobs/report.js";
import { jobs } from "../jobs/watch.js";
import { path } from "../lib/api.js";
import { html, show } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, quiet } from "../lib/parts.js";

const { div, h1, input } = html;
const ROWS_MAX = 200; // A filter finds the others.

function listPage(signal) {
  const filter = input({
    type: "search",
    placeholder: "Name, id, state or output",
    "aria-label": "Filter",
    oninput: draw,
  });
  const table = div({ class: "unbounded" });
  function draw() {
    if (!jobs.value) return;
    const matches = ({ name, id, state, out }) =>
      [name, id, state, out].join("\n").toLowerCase().includes(filter.value.toLowerCase());
    const list = jobs.value.list.filter(matches).slice(0, ROWS_MAX);
    const count = quiet(`${number(list.length)} of ${number(jobs.value.list.length)}`);
    show(table, card("Newest first", count, jobTable({ ...jobs.value, list })));
  }
  jobs.follow(draw, signal);
  return div({ class: "stack" }, div({ class: "heading" }, h1("Jobs"), filter), table);
}

export const jobsPage = (signal, id) =>
  id
    ? jobReport(id, signal, (next) => (location.hash = next ? path`#/jobs/${next}` : "#/jobs"))
    : listPage(signal);
