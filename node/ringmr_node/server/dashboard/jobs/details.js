// The cards for what a job gave: its result, profile, counters and log.

import { downloadForm, saveAs } from "../data/download.js";
import { previewCard } from "../data/preview.js";
import { path } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, empty, listing, quiet, scroller } from "../lib/parts.js";
import { flameGraph } from "./flame.js";

const { button, code, div, p, pre } = html;
const TERMINAL_COLOURS = /\x1b\[[\d;]*m/g;

export const resultCard = (preview, { id, out }) =>
  previewCard("Result", preview, downloadForm(path`/jobs/${id}/result`, out ?? `result-${id}`));

export function profileCard(profile, { id }, focus, onFocus) {
  const onclick = () => saveAs(`profile-${id}.txt`, path`/jobs/${id}/profile?format=folded`);
  return card(
    "Profile",
    button({ class: "plain", onclick }, "Save the stacks"),
    scroller(flameGraph(profile, focus, onFocus)),
    p({ class: "caption" }, "Width: time in all tasks · Below a function: what it calls · Click to zoom"),
  );
}

export const countersCard = (counters) =>
  card(
    "Counters",
    null,
    counters.length
      ? listing(
          [
            ["Name", ([name]) => name],
            ["Value", ([, value]) => number(value ?? NaN), "numeric"],
          ],
          counters,
        )
      : empty("Count things with ", code("ringmr.count(name)"), "."),
  );

export function logCard(log, { state }) {
  const isLive = state === "running";
  const text = log && scroller(pre(log.replace(TERMINAL_COLOURS, "")));
  return card(
    "Log",
    isLive && quiet("live"),
    text
      ? div({ class: "log" }, text)
      : empty(isLive ? "Nothing has been printed yet." : "Nothing was printed."),
  );
}
