// A table of jobs.

import { path } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { duration, moment, percent } from "../lib/format.js";
import { badge, empty, listing, meter, quiet, trouble } from "../lib/parts.js";

const { a, span } = html;

export const jobLink = (job) => a({ class: "clipped", href: path`#/jobs/${job.id}` }, job.name || job.id);

/** It is a link only once the job has made it. */
export function outputOf({ out, state }) {
  if (state !== "done" || out.includes("/")) return span({ class: "clipped quiet" }, out);
  const href = out.startsWith("bucket:") ? path`#/data/bucket/${out.slice(7)}` : path`#/data/dataset/${out}`;
  return a({ class: "clipped", href }, out);
}

export const progressBar = (share) =>
  span({ class: "gauged" }, meter(share, "Progress"), span(percent(share)));

function state(job) {
  if (job.state !== "running") return badge(job.state);
  if (!job.awaited.length) return progressBar(job.share);
  return [badge("waiting"), quiet(" for "), jobLink(job.awaited[0])];
}

export function jobTable({ list, time, error, isPartial }, isBrief = false) {
  const columns = [
    ["Job", jobLink],
    ["State", state],
    ["Id", (job) => quiet(job.id), "wide"],
    ["Output", (job) => job.out && outputOf(job), "wide"],
    ["Submitted", (job) => moment(job.submitted), "numeric wide"],
    ["Time", (job) => duration((job.ended ?? time) - job.submitted), "numeric"],
  ].filter(([, , classes]) => !(isBrief && classes?.includes("wide")));
  return [
    error && trouble(error),
    isPartial && empty("Without a majority, only the running jobs are known."),
    list.length > 0 && listing(columns, list, (job) => ({ "data-key": job.id })),
    !list.length &&
      !error &&
      !isPartial &&
      empty("No jobs to show. ", a({ href: "#/submit" }, "Submit one"), "."),
  ];
}
