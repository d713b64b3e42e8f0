// A job's stages: how far each has come, and where its time and bytes went.

import { html } from "../lib/dom.js";
import { counted, duration, number, percent, size, sum } from "../lib/format.js";
import { card, listing, meter, quiet } from "../lib/parts.js";

const { div, span } = html;
const COLOURS = 5;

export const stageColour = (index) => `var(--stage-${index % COLOURS})`;

const stageName = (stage, index) =>
  span({ class: "dotted clipped", title: stage.name, "--colour": stageColour(index) }, stage.name);

function tally({ done, tasks, running, reruns, reused }) {
  const parts = [`${number(done)} of ${counted(tasks, "task")}`, running && `${number(running)} running`];
  return [...parts, reused && `${number(reused)} reused`, reruns && counted(reruns, "rerun")]
    .filter(Boolean)
    .join(" · ");
}

const progressOf = (stage, index) => meter(stage.progress, `Progress of ${stage.name}`, stageColour(index));

export const stageBars = (stages) =>
  div(
    { class: "stages" },
    stages.map((stage, index) => [
      stageName(stage, index),
      progressOf(stage, index),
      span(percent(stage.progress)),
      quiet(tally(stage)),
    ]),
  );

const heaviest = (stage) => stage.heaviest_keys.map(([key, count]) => `${key} ×${number(count)}`).join(", ");

// Only finished tasks are timed, and "0 ms" would say that the others took none.
const timed = (field) => (stage) => (stage.done ? duration(stage[field]) : "–");

export const stageTable = (stages) =>
  listing(
    [
      ["Stage", stageName],
      [
        "Progress",
        (stage, index) => span({ class: "gauged" }, progressOf(stage, index), span(percent(stage.progress))),
      ],
      ["Tasks", tally],
      ["Read", (stage) => size(stage.input_bytes), "numeric"],
      [
        "Local",
        (stage) => (stage.input_bytes ? percent(stage.local_bytes / stage.input_bytes) : "–"),
        "numeric",
      ],
      ["Written", (stage) => size(stage.output_bytes), "numeric"],
      ["Task time", timed("seconds"), "numeric"],
      ["Median", timed("median_seconds"), "numeric"],
      ["Longest", timed("longest_seconds"), "numeric"],
      [
        "Heaviest keys",
        (stage) => span({ class: "clipped quiet keys", title: heaviest(stage) }, heaviest(stage)),
        "wide",
      ],
    ],
    stages,
  );

/** Nothing for a job that took over no earlier work, and was not meant to. */
export function reuseCard(stages) {
  if (!stages.some((stage) => stage.reused || stage.changed?.length)) return null;
  const columns = [
    ["Stage", stageName],
    ["Reused", (stage) => `${number(stage.reused)} of ${counted(stage.tasks, "task")}`, "numeric"],
    ["Time saved", (stage) => duration(stage.saved_seconds), "numeric"],
    ["Why the others ran", (stage) => stage.changed.join("; "), "prose stretch"],
  ];
  const saved = duration(sum(stages.map((stage) => stage.saved_seconds)));
  return card("Reuse", quiet(`${saved} of task time saved`), listing(columns, stages));
}
