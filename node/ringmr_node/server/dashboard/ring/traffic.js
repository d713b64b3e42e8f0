// Shuffle traffic: a stream from each sender clockwise to each receiver, as wide as its bytes per second.

import { svg } from "../lib/dom.js";
import { rate } from "../lib/format.js";
import { point } from "./geometry.js";

const { g, path, title } = svg;
const STREAMS = 60; // About so many are drawn at most: the busiest of each sender.
const WIDE_RATE = 1e6; // Streams are to scale with the busiest, or with this if it is busier still.
const STEPS = 64;

/** The further it goes round, the further inside it runs. */
function course(radius, from, turns) {
  const depth = radius * (0.12 + 0.42 * turns);
  return Array.from({ length: STEPS + 1 }, (_, step) => {
    const inward = 1 - (1 - Math.sin((Math.PI * step) / STEPS)) ** (1 + 4 * turns);
    return point(radius - depth * inward, from + (turns * step) / STEPS);
  });
}

function stream({ sender, receiver, bytes }, radius, busiest) {
  const points = course(radius, sender.turn, (receiver.turn - sender.turn + 1) % 1);
  const [[x, y], [nextX, nextY]] = points.slice(STEPS / 2);
  const heading = (Math.atan2(nextY - y, nextX - x) * 180) / Math.PI;
  const d = `M${points.join("L")}`;
  return g(
    {
      class: "stream",
      "data-key": `${sender.id}>${receiver.id}`,
      "--colour": sender.colour,
      "--weight": Math.sqrt(bytes / busiest).toFixed(2),
    },
    title(`${sender.label} to ${receiver.label}: ${rate(bytes)}`),
    path({ class: "bed", d }),
    path({ class: "drops", d }),
    g(
      { transform: `translate(${x} ${y}) rotate(${heading})` },
      path({ class: "arrow", d: "M-6-7L8 0-6 7-3 0Z" }),
    ),
  );
}

/** For nodes that know their `turn`. */
export function traffic(nodes, radius) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const flowsFrom = (sender) => {
    const all = sender.sends
      .map(([peer, bytes]) => ({ sender, receiver: byId.get(peer), bytes }))
      .filter(({ receiver, bytes }) => receiver?.load && bytes);
    const drawn = all.toSorted((a, b) => b.bytes - a.bytes).slice(0, Math.ceil(STREAMS / nodes.length));
    return all.filter((flow) => drawn.includes(flow)); // Moving one would restart its animation.
  };
  const flows = nodes.flatMap(flowsFrom);
  const busiest = Math.max(WIDE_RATE, ...flows.map(({ bytes }) => bytes));
  return g(flows.map((flow) => stream(flow, radius, busiest)));
}
