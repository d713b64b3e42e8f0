// The ring as a ring. From outside in: the partitions in their order, each in its first holder's colour;
// the nodes, each on an arc as long as its share of them; and the traffic.

import { svg } from "../lib/dom.js";
import { counted, rate, sum } from "../lib/format.js";
import { arc, point } from "./geometry.js";
import { isUp } from "./looks.js";
import { traffic } from "./traffic.js";

const { circle, g, path, text, title } = svg;
const NODE_RADIUS = 196;
const BAND_RADIUS = 240;
const LABEL_RADIUS = 262;
const LABEL_LENGTH_MAX = 12;
const ROOMY_NODES = 12; // With more, labels are shorter and say less,
const LABELLED_NODES = 48; // and with more than this they are left out.

function band(node, partitions) {
  const tick = (at) => arc(BAND_RADIUS, (at + 0.14) / partitions, (at + 0.86) / partitions);
  return path({ class: "band", d: node.partitions.map(tick).join("") });
}

function share(node, turnsPerPartition) {
  const half = (node.partitions.length * turnsPerPartition) / 2;
  return path({ class: "share", d: half ? arc(NODE_RADIUS, node.turn - half, node.turn + half) : "" });
}

function disc(node, r) {
  const busy = Math.min(1, node.cores / node.workers);
  const isRepairing = node.repairRate > 0 || node.load?.repair_backlog > 0;
  const sign = { dead: "×", stopped: "–" }[node.state] ?? node.load?.tasks ?? "?";
  return g(
    {
      class: "disc",
      transform: `translate(${point(NODE_RADIUS, node.turn)})`,
      "--r": `${r}px`,
      "--busy": busy,
    },
    circle({ class: "ripple", r, "data-key": node.state }), // A new state makes a new one, which spreads out.
    circle({ class: "face", r: r * 1.16 }),
    circle({ class: "dial", r: r * 0.9 }),
    circle({ class: "gauge", r: r * 0.9, pathLength: 1 }),
    text(sign),
    isRepairing && circle({ class: "repair", r: r * 1.25, pathLength: 24 }),
  );
}

function label(node, isRoomy) {
  const [x, y] = point(LABEL_RADIUS, node.turn);
  const anchor = Math.abs(x) < 70 ? "middle" : x > 0 ? "start" : "end";
  const length = anchor === "middle" ? (isRoomy ? 14 : 7) : LABEL_LENGTH_MAX;
  const name = node.label.length > length ? `…${node.label.slice(1 - length)}` : node.label;
  const line = (classes, dy, content) => text({ class: classes, x, y, dy, "text-anchor": anchor }, content);
  if (!isRoomy) return line("name small", 0, name);
  const lift = -14 + (12 * y) / LABEL_RADIUS;
  const detail = node.state === "alive" ? `${node.cores.toFixed(1)} cores` : node.state;
  return [line("name", lift + 5, name), line("detail", lift + 23, detail)];
}

function centre({ totals, nodes, settled }) {
  const up = `${nodes.filter(isUp).length} of ${counted(nodes.length, "node")} up`;
  const [figure, caption] = totals.shuffleRate
    ? [rate(totals.shuffleRate), "shuffle"]
    : totals.backlog
      ? [counted(totals.backlog, "block"), "to repair"]
      : totals.tasks
        ? [counted(totals.tasks, "task"), "running"]
        : [settled ? "Idle" : "Settling", up];
  return g(
    { class: "centre" },
    text({ class: "figure", y: -8 }, figure),
    text({ class: "detail", y: 20 }, caption),
  );
}

export function picture(ring) {
  const count = ring.nodes.length;
  const nodes = ring.nodes.map((node, at) => ({ ...node, turn: at / count }));
  const shares = nodes.map((node) => node.partitions.length);
  const [partitions, largest] = [sum(shares), Math.max(1, ...shares)];
  const turnsPerPartition = Math.max(0.75 / count, 1 / count - 0.025) / largest;
  const r = Math.min(28, (2.1 * NODE_RADIUS) / count);
  const draw = (node) =>
    g(
      { class: `node ${node.state}`, "data-key": node.id, "--colour": node.colour },
      title(`${node.url}\n${node.state}, first holder of ${counted(node.partitions.length, "partition")}`),
      band(node, partitions),
      share(node, turnsPerPartition),
      disc(node, r),
      count <= LABELLED_NODES && label(node, count <= ROOMY_NODES),
    );
  const longest = Math.max(...nodes.map((node) => node.label.length));
  const reach = LABEL_RADIUS + 9 * Math.min(longest, LABEL_LENGTH_MAX);
  const attributes = { class: "ring", role: "img", "aria-label": `A ring of ${counted(count, "node")}` };
  return svg.svg(
    {
      ...attributes,
      viewBox: `${-reach} -298 ${2 * reach} 596`,
      "--scale": Math.max(0.45, r / 28).toFixed(2),
    },
    circle({ class: "track", r: NODE_RADIUS }),
    traffic(nodes, NODE_RADIUS),
    g({ class: "nodes" }, nodes.map(draw)),
    centre(ring),
  );
}
