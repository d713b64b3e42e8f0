// The first page: the ring, and what it is working on.

import { latestJob } from "../jobs/latest.js";
import { jobTable } from "../jobs/list.js";
import { jobs } from "../jobs/watch.js";
import { html, show } from "../lib/dom.js";
import { card, quiet } from "../lib/parts.js";
import { eventList } from "../ring/events.js";
import { nodeTable, tiles } from "../ring/figures.js";
import { picture } from "../ring/picture.js";
import { ring } from "../ring/watch.js";

const { a, div, p } = html;
const RECENT_JOBS = 3;
const RUNNING_JOBS_MAX = 6; // Running jobs come first, and so many of them are listed.
const KEY = "Band: partitions by first replica · Arc: its share · Dial: CPU · Number: tasks";
const SPOT_KEY = " · Dotted: a spot node";

export function overviewPage(signal) {
  const totals = div({ class: "tiles" });
  const [drawing, nodes, recent, events] = Array.from({ length: 4 }, () => div({ class: "slot" }));
  ring.follow((status) => {
    if (!status.totals) return;
    show(totals, tiles(status));
    const caption = p({ class: "caption" }, KEY, status.nodes.some((node) => node.spot) && SPOT_KEY);
    show(drawing, card("Ring", quiet(status.id), picture(status), caption));
    show(nodes, card("Nodes", null, nodeTable(status.nodes)));
    show(events, card("Events", null, eventList(status.events)));
  }, signal);
  jobs.follow((found) => {
    const { running = [], ended = [] } = Object.groupBy(found.list, (job) =>
      job.state === "running" ? "running" : "ended",
    );
    const rows = Math.max(RECENT_JOBS, Math.min(running.length, RUNNING_JOBS_MAX));
    const table = jobTable({ ...found, list: [...running, ...ended].slice(0, rows) }, true);
    show(recent, card("Recent jobs", a({ href: "#/jobs" }, "All jobs"), table));
  }, signal);
  const work = div({ class: "stack work" }, latestJob(signal), div({ class: "lately" }, recent, events));
  return div({ class: "stack" }, totals, div({ class: "pair" }, drawing, work), nodes);
}
