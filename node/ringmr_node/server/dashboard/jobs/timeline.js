// A row for each node, with a bar for each attempt at a task.

import { html } from "../lib/dom.js";
import { counted, duration, size } from "../lib/format.js";
import { empty, scroller } from "../lib/parts.js";
import { nodeName } from "../ring/looks.js";
import { stageColour } from "./stages.js";

const { div, i, li, span, ul } = html;
const HEIGHT = 130; // In pixels, shared by the lanes while each still gets its least.
const FATES = {
  running: "running",
  done: "done",
  unused: "its output was not needed",
  lost: "its output was lost",
  died: "its node died",
  failed: "failed",
  stopped: "stopped",
};
const LEGEND = [
  ["running", "running", (bar) => bar.fate === "running"],
  ["done rerun", "rerun", (bar) => bar.rerun],
  ["died", "node died", (bar) => bar.fate === "died"],
  ["failed", "failed", (bar) => bar.fate === "failed"],
  ["lost", "output lost", (bar) => bar.fate === "lost"],
  ["stopped", "not needed", (bar) => ["stopped", "unused"].includes(bar.fate)],
  ["split", "split", (bar) => bar.handed_on],
];

const described = (bar, stages) =>
  [
    `${stages[bar.stage]?.name}, ${bar.attempts ? counted(bar.attempts, "attempt") : `part ${bar.unit}`}`,
    `${bar.rerun ? "rerun, " : ""}${FATES[bar.fate]}`,
    `${duration(bar.end - bar.start)}, from ${duration(bar.start)}`,
    bar.input_bytes && `read ${size(bar.input_bytes)}`,
    bar.handed_on && `split off ${counted(bar.handed_on, "task")}`,
    bar.error,
  ]
    .filter(Boolean)
    .join("\n");

/** Round times, some five for each width of the card. */
function ticks(seconds, zoom) {
  const least = seconds / (6 * zoom);
  const unit = least > 1800 ? 3600 : least > 30 ? 60 : 1;
  const power = unit * 10 ** Math.floor(Math.log10(least / unit));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= least);
  return Array.from({ length: Math.ceil((seconds * (1 - 0.06 / zoom)) / step) }, (_, at) => at * step);
}

/** In the ring's order, and then those that are no longer members. */
function rowsOf(bars, members) {
  const byNode = Map.groupBy(bars, (bar) => bar.node);
  const known = new Map(members.map((node) => [node.id, node]));
  return [...new Set([...known.keys(), ...byNode.keys()])]
    .filter((id) => byNode.has(id))
    .map((id) => ({
      node: known.get(id) ?? { id, label: id, colour: "var(--faint)" },
      bars: byNode.get(id),
      lanes: 1 + Math.max(...byNode.get(id).map((bar) => bar.lane)),
    }));
}

export function timeline({ seconds, bars }, stages, members, zoom = 1) {
  if (!bars.length || !seconds) return empty("No task has started.");
  const place = (time) => `${((100 * time) / seconds).toFixed(3)}%`;
  const draw = (bar) =>
    [
      i({
        class: `bar ${bar.fate}${bar.rerun ? " rerun" : ""}`,
        title: described(bar, stages),
        "--from": place(bar.start),
        "--width": place(bar.end - bar.start),
        "--lane": bar.lane,
        "--colour": stageColour(bar.stage),
      }),
      bar.handed_on &&
        i({ class: "bar split", "--from": place(Math.min(bar.split_at, bar.end)), "--lane": bar.lane }),
    ].filter(Boolean);
  const rows = rowsOf(bars, members);
  const laneHeight = Math.round(HEIGHT / rows.reduce((total, row) => total + row.lanes, 0));
  return div(
    { class: "timeline", "--zoom": zoom, "--lane-height": `${Math.max(8, Math.min(28, laneHeight))}px` },
    scroller(
      div(
        { class: "chart", role: "img", "aria-label": "Tasks by node over time" },
        rows.map(({ node, bars, lanes }) =>
          div(
            { class: "row", "data-key": node.id },
            nodeName(node),
            div({ "--lanes": lanes }, bars.map(draw)),
          ),
        ),
        div(
          { class: "row axis", "data-key": "axis" },
          span(),
          div(
            ticks(seconds, zoom).map((time) =>
              span({ "--from": place(time) }, time ? duration(time).replace(/ 0 \w+$/, "") : "0"),
            ),
          ),
        ),
      ),
    ),
    ul(
      { class: "legend" },
      LEGEND.filter(([, , applies]) => bars.some(applies)).map(([classes, text]) =>
        li(i({ class: `bar ${classes}` }), text),
      ),
    ),
  );
}
