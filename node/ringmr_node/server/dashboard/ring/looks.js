// How a node is named and coloured, the same way everywhere.

import { html } from "../lib/dom.js";

// Hues run from green over blue to magenta. Red and amber are kept for trouble.
const FIRST_HUE = 165;
const HUE_RANGE = 165;

export const isUp = (node) => !["dead", "stopped"].includes(node.state);

/** Each node with its colour, and the shortest label that tells the addresses apart. */
export function withLooks(nodes) {
  const addressOf = (node) => node.url.split("//")[1];
  const hostOf = (node) => addressOf(node).replace(/:\d+$/, "");
  const portOf = (node) => addressOf(node).slice(hostOf(node).length);
  const withoutDomain = (node) => hostOf(node).replace(/^([a-z][^.]*)\..*/i, "$1");
  const distinct = (part) => new Set(nodes.map(part)).size;
  const choices = distinct(hostOf) === 1 ? [portOf] : [withoutDomain, hostOf, addressOf];
  const labelOf = choices.find((part) => distinct(part) === distinct(addressOf));
  return nodes.map((node, at) => {
    const hue = FIRST_HUE + (HUE_RANGE * at) / Math.max(1, nodes.length - 1);
    const colour = isUp(node) ? `oklch(var(--node-tone) ${hue.toFixed(0)})` : "var(--faint)";
    return { ...node, label: labelOf(node), colour };
  });
}

export const nodeName = ({ id, url, label, colour, spot }) =>
  html.span(
    { class: spot ? "dotted spot" : "dotted", title: `node ${id} ${url ?? ""}`, "--colour": colour },
    label,
  );
