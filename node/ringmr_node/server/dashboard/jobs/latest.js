// In brief, a job that is at work, or else the newest of all.

import { html, show } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { empty, failure, quiet, trouble } from "../lib/parts.js";
import { ring } from "../ring/watch.js";
import { jobLink } from "./list.js";
import { stateBadge, waitingNote } from "./state.js";
import { stageBars } from "./stages.js";
import { timeline } from "./timeline.js";
import { jobs, watchJob } from "./watch.js";

const { a, code, h2, header, section, span } = html;

const brief = ({ status, timeline: times }) => [
  header(h2(jobLink(status)), span(quiet(duration(times.seconds)), " ", stateBadge(status))),
  status.error && failure(status.error),
  waitingNote(status),
  stageBars(status.stages),
  status.stages.length > 0 && timeline(times, status.stages, ring.value?.nodes ?? []),
];

const invitation = () => [
  header(h2("Latest job")),
  empty(
    "No job has run yet. ",
    a({ href: "#/submit" }, "Submit one"),
    ", or try ",
    code("ringmr run wordcount FILE"),
  ),
];

/** Jobs get workers in the order in which they came, so of those that show no progress, the oldest. */
function atWork(list) {
  const planned = list.filter((job) => job.state === "running" && !job.awaited.length);
  return planned.find((job) => job.share) ?? planned.at(-1) ?? list[0];
}

export function latestJob(signal) {
  const root = section({ class: "card latest", "aria-label": "Latest job" });
  let shown = { stop: new AbortController() };
  const draw = () => shown.job?.value?.status && show(root, brief(shown.job.value));
  jobs.follow(({ list, error }) => {
    const id = atWork(list)?.id;
    if (id && id === shown.id) return;
    shown.stop.abort();
    shown = { id, stop: new AbortController() };
    if (!id) return show(root, error ? trouble(error) : invitation());
    shown.job = watchJob(id, AbortSignal.any([signal, shown.stop.signal]));
    shown.job.follow(draw, shown.stop.signal);
  }, signal);
  ring.follow(draw, signal);
  return root;
}
