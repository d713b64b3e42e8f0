// The newest running job in brief, or else the newest of all.

import { html, show } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { badge, empty, quiet, trouble } from "../lib/parts.js";
import { ring } from "../ring/watch.js";
import { jobLink } from "./list.js";
import { stageBars } from "./stages.js";
import { timeline } from "./timeline.js";
import { jobs, watchJob } from "./watch.js";

const { a, code, h2, header, p, section, span } = html;

const brief = ({ status, timeline: times }) => [
  header(h2(jobLink(status)), span(quiet(duration(times.seconds)), " ", badge(status.state))),
  status.error && p({ class: "trouble" }, status.error),
  stageBars(status.stages),
  timeline(times, status.stages, ring.value?.nodes ?? []),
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

export function latestJob(signal) {
  const root = section({ class: "card latest", "aria-label": "Latest job" });
  let shown = { stop: new AbortController() };
  const draw = () => shown.job?.value?.status && show(root, brief(shown.job.value));
  jobs.follow(({ list, error }) => {
    const id = (list.find((job) => job.state === "running") ?? list[0])?.id;
    if (id && id === shown.id) return;
    shown.stop.abort();
    shown = { id, stop: new AbortController() };
    if (!id) return show(root, error ? trouble(error) : invitation());
    shown.job = watchJob(id, AbortSignal.any([signal, shown.stop.signal]), false);
    shown.job.follow(draw, shown.stop.signal);
  }, signal);
  ring.follow(draw, signal);
  return root;
}
