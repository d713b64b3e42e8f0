// The ring in numbers: totals with their recent course, and a row for each node.

import { html, svg } from "../lib/dom.js";
import { counted, number, percent, rate, size } from "../lib/format.js";
import { badge, listing, meter, quiet } from "../lib/parts.js";
import { nodeName } from "./looks.js";

const { div, span, strong } = html;

function sparkline(values, floor) {
  const top = Math.max(floor, ...values);
  const course = (values.length > 1 ? values : [...values, ...values]).map((value, at, all) =>
    [(at * 100) / (all.length - 1), 29 - (27 * value) / top].map((each) => each.toFixed(1)),
  );
  return svg.svg(
    { class: "sparkline", viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg.polygon({ points: `0,30 ${course.join(" ")} 100,30` }),
    svg.polyline({ points: course.join(" ") }),
  );
}

export function tiles({ totals, history }) {
  const tile = (title, field, written, detail, floor = 1) =>
    div(
      { class: "card tile" },
      div(quiet(title), strong(written(totals[field])), quiet(detail)),
      sparkline(
        history.map((each) => each[field]),
        floor,
      ),
    );
  return [
    tile("Tasks", "tasks", number, `on ${counted(totals.workers, "worker")}`, totals.workers || 1),
    tile("CPU", "cores", (cores) => cores.toFixed(1), "cores in use"),
    tile("Memory", "memory", size, `of ${size(totals.memoryLimit)}`, 1.5 * totals.memory || 1),
    tile("Shuffle", "shuffleRate", rate, "between nodes"),
    tile(
      "Stored",
      "stored",
      size,
      totals.backlog ? `${number(totals.backlog)} to repair` : "counting copies",
      1.5 * totals.stored || 1,
    ),
  ];
}

const ifLoaded = (cell) => (node) => (node.load ? cell(node.load, node) : quiet("–"));
const gauge = (share, label, node, text) =>
  span({ class: "gauged" }, meter(share, label, node.colour), span(text));

const COLUMNS = [
  ["Node", (node) => [nodeName(node), " ", quiet(node.id)]],
  ["State", (node) => [badge(node.state), node.spot && [" ", badge("notice", "spot")]]],
  ["Zone", (node) => node.zone, "wide"],
  ["Workers", (node) => node.workers, "numeric wide"],
  ["Tasks", ifLoaded((load) => load.tasks), "numeric"],
  ["CPU", ifLoaded((_, node) => gauge(node.cores / node.workers, "CPU", node, percent(node.cores)))],
  [
    "Memory",
    ifLoaded((load, node) => gauge(load.memory / load.memory_limit, "Memory", node, size(load.memory))),
  ],
  ["Shuffle", ifLoaded((_, node) => rate(node.shuffleRate)), "numeric"],
  ["Partitions", (node) => node.partitions.length, "numeric wide"],
  ["Stored", ifLoaded((load) => size(load.block_bytes)), "numeric"],
  ["Disk free", ifLoaded((load) => size(load.disk_free)), "numeric wide"],
  ["To repair", ifLoaded((load) => number(load.repair_backlog)), "numeric wide"],
];

export const nodeTable = (nodes) => listing(COLUMNS, nodes, (node) => ({ "data-key": node.id }));
