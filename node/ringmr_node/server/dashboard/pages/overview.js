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
const KEY = "Band: partitions by first replica · Arc: its share · Dial: CPU · Number: tasks";

export function overviewPage(signal) {
  const totals = div({ class: "tiles" });
  const [drawing, nodes, recent, events] = Array.from({ length: 4 }, () => div({ class: "slot" }));
  ring.follow((status) => {
    if (!status.totals) return;
    show(totals, tiles(status));
    show(drawing, card("Ring", quiet(status.id), picture(status), p({ class: "caption" }, KEY)));
    show(nodes, card("Nodes", null, nodeTable(status.nodes)));
    show(events, card("Events", null, eventList(status.events)));
  }, signal);
  jobs.follow((found) => {
    const table = jobTable({ ...found, list: found.list.slice(0, RECENT_JOBS) }, true);
    show(recent, card("Recent jobs", a({ href: "#/jobs" }, "All jobs"), table));
  }, signal);
  const work = div({ class: "stack work" }, latestJob(signal), div({ class: "lately" }, recent, events));
  return div({ class: "stack" }, totals, div({ class: "pair" }, drawing, work), nodes);
}
