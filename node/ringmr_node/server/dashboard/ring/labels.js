// The nodes' names around the ring: upright where there is room, and like spokes where there is not.

import { svg } from "../lib/dom.js";
import { point } from "./geometry.js";

const { text } = svg;
const RADIUS = 260;
const LENGTH_MAX = 12; // A longer name keeps its end, which is what tells nodes apart.
const CHARACTER_WIDTH = 9;

const nameOf = ({ label }) => (label.length > LENGTH_MAX ? `…${label.slice(1 - LENGTH_MAX)}` : label);

/** How far from the centre they reach. */
export const reachOf = (nodes) =>
  RADIUS + CHARACTER_WIDTH * Math.max(6, ...nodes.map((node) => nameOf(node).length));

export function uprightLabel(node) {
  const [x, y] = point(RADIUS, node.turn);
  const anchor = Math.abs(x) < 70 ? "middle" : x > 0 ? "start" : "end";
  const top = y * (1 + 14 / RADIUS) - 9;
  const line = (classes, dy, content) =>
    text({ class: classes, x, y: top + dy, "text-anchor": anchor }, content);
  const detail = node.state === "alive" ? `${node.cores.toFixed(1)} cores` : node.state;
  return [line("name", 0, nameOf(node)), line("detail", 18, detail), node.spot && line("detail", 35, "spot")];
}

export function spokeLabel(node) {
  const [side, anchor] = node.turn < 0.5 ? [1, "start"] : [-1, "end"];
  const transform = `rotate(${360 * node.turn - 90 * side})`;
  return text(
    { class: "name small", x: side * (RADIUS - 5), "text-anchor": anchor, transform },
    nameOf(node),
  );
}
