// The ring as a ring. From outside in: the partitions in their order, each in its first replica's colour;
// an arc as long as each node's share of them; the nodes; and the traffic.

import { svg } from "../lib/dom.js";
import { counted, rate } from "../lib/format.js";
import { arc, point } from "./geometry.js";
import { reachOf, spokeLabel, uprightLabel } from "./labels.js";
import { isUp } from "./looks.js";
import { traffic } from "./traffic.js";

const { circle, g, path, text, title } = svg;
const NODE_RADIUS = 186;
const SHARE_RADIUS = 222;
const BAND_RADIUS = 240;
const NUMBERED_RADIUS = 10; // On a smaller disc, a 0 for no tasks is left out.
const ROOMY_NODES = 12; // With more, labels say less.
const LABELLED_NODES = 100; // With more, labels are left out.

function band(node, partitions) {
  const tick = (at) => arc(BAND_RADIUS, (at + 0.14) / partitions, (at + 0.86) / partitions);
  return path({ class: "band", d: node.partitions.map(tick).join("") });
}

function share(node, turnsPerPartition) {
  const half = (node.partitions.length * turnsPerPartition) / 2;
  return path({ class: "share", d: half ? arc(SHARE_RADIUS, node.turn - half, node.turn + half) : "" });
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
    circle({ class: "dial", r: r * 0.9, pathLength: 14 }),
    circle({ class: "gauge", r: r * 0.9, pathLength: 1 }),
    (sign !== 0 || r > NUMBERED_RADIUS) && text(sign),
    isRepairing && circle({ class: "repair", r: r * 1.25, pathLength: 24 }),
  );
}

const roleOf = ({ spot, partitions }) =>
  spot ? "a spot node, which stores nothing" : `first replica of ${counted(partitions.length, "partition")}`;

function headline({ totals, nodes, settled, majority }) {
  if (totals.shuffleRate) return [rate(totals.shuffleRate), "shuffle"];
  if (totals.backlog) return [counted(totals.backlog, "block"), "to repair"];
  if (totals.tasks) return [counted(totals.tasks, "task"), "running"];
  return [
    settled ? "Idle" : majority ? "Settling" : "No majority",
    `${nodes.filter(isUp).length} of ${counted(nodes.length, "node")} up`,
  ];
}

export function picture(ring) {
  const count = ring.nodes.length;
  const isRoomy = count <= ROOMY_NODES;
  const nodes = ring.nodes.map((node, at) => ({ ...node, turn: at / count }));
  const largest = Math.max(1, ...nodes.map((node) => node.partitions.length));
  const turnsPerPartition = Math.max(0.8 / count, 1 / count - 0.025) / largest;
  const r = Math.min(25, (2.3 * NODE_RADIUS) / count);
  const draw = (node) =>
    g(
      {
        class: `node ${node.state}${node.spot ? " spot" : ""}`,
        "data-key": node.id,
        "--colour": node.colour,
      },
      title(`${node.url}\n${node.state}, ${roleOf(node)}`),
      band(node, ring.partitions),
      share(node, turnsPerPartition),
      disc(node, r),
      isRoomy ? uprightLabel(node) : count <= LABELLED_NODES && spokeLabel(node),
    );
  const [x, y] = [reachOf(nodes), isRoomy ? 298 : reachOf(nodes)];
  const [figure, caption] = headline(ring);
  return svg.svg(
    {
      class: isRoomy ? "ring" : "ring crowded",
      role: "img",
      "aria-label": `A ring of ${counted(count, "node")}`,
      viewBox: `${-x} ${-y} ${2 * x} ${2 * y}`,
      "--scale": Math.max(0.55, Math.min(1, 5 / count)),
    },
    circle({ class: "track", r: NODE_RADIUS }),
    traffic(nodes, NODE_RADIUS),
    g({ class: "nodes" }, nodes.map(draw)),
    g(
      { class: "centre" },
      text({ class: "figure", y: -8 }, figure),
      text({ class: "detail", y: 20 }, caption),
    ),
  );
}
