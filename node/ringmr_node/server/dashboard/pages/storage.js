// Where disk space goes: what each node's data directory holds, and the largest things that the ring keeps.

import { catalog } from "../data/catalog.js";
import { jobLink } from "../jobs/list.js";
import { jobs } from "../jobs/watch.js";
import { get, path, request } from "../lib/api.js";
import { html, show } from "../lib/dom.js";
import { size, sum } from "../lib/format.js";
import { notify, notifyFailure } from "../lib/notices.js";
import { card, empty, listing, meter, quiet, trouble } from "../lib/parts.js";
import { poll } from "../lib/poll.js";
import { nodeName } from "../ring/looks.js";
import { ring } from "../ring/watch.js";

const { a, button, div, h1, i, p, span } = html;
const MEASURE_SECONDS = 10;
const LARGEST = 50;
const USES = {
  blocks: ["Blocks", "datasets, results, work kept for reuse, and what awaits deletion", "--stage-0"],
  database: ["Database", "buckets, names and the history of jobs", "--stage-1"],
  shuffle: ["Shuffle", "what running jobs pass between stages", "--stage-2"],
  scratch: ["Scratch", "spills, and transfers under way", "--stage-3"],
  attachments: ["Attachments", "broadcasts, and jobs' large files", "--stage-4"],
  packages: ["Packages", "what jobs require", "--rerun"],
  views: ["Views", "indexes of buckets", "--bad"],
  other: ["Other", "logs, and files that are not ringmr's", "--faint"],
};

const colourOf = (use) => `var(${USES[use][2]})`;
const totalOf = ({ used }) => sum(Object.values(used));

function usesCard(disks) {
  const all = Object.values(disks);
  const bytesOf = (use) => sum(all.map(({ used }) => used[use] ?? 0));
  const columns = [
    ["Use", (use) => span({ class: "dotted", "--colour": colourOf(use) }, USES[use][0])],
    ["Holds", (use) => quiet(USES[use][1]), "prose"],
    ["Size", (use) => size(bytesOf(use)), "numeric"],
  ];
  const total = quiet(`${size(sum(all.map(totalOf)))}, counting copies`);
  return card("On all disks", total, listing(columns, Object.keys(USES).filter(bytesOf)));
}

function nodesCard(disks, nodes) {
  const largest = Math.max(1, ...Object.values(disks).map(totalOf));
  const part = (used, use) =>
    i({
      title: `${USES[use][0]}: ${size(used[use])}`,
      "--share": used[use] / largest,
      "--colour": colourOf(use),
    });
  const bar = ({ used }) =>
    span(
      { class: "stacked" },
      Object.keys(USES).map((use) => used[use] > 0 && part(used, use)),
    );
  const columns = [
    ["Node", nodeName],
    ["", ({ id }) => bar(disks[id]), "stretch"],
    ["Used", ({ id }) => size(totalOf(disks[id])), "numeric"],
    ["Free", ({ id }) => size(disks[id].free), "numeric"],
  ];
  const measured = nodes.filter(({ id }) => disks[id]);
  return card("By node", null, listing(columns, measured));
}

function cacheCard(bytes) {
  const onclick = () =>
    request("DELETE", "/cache").then(
      () => notify("alive", "The work that was kept for reuse is deleted."),
      (error) => notifyFailure("Cannot clear it", error),
    );
  return card(
    "Kept for reuse",
    button({ class: "small", onclick }, "Clear"),
    p(size(bytes), quiet(" of tasks' output, in one copy. A full disk drops it first.")),
  );
}

function largestCard({ datasets, buckets }, list) {
  const named = (kind) => (each) => ({
    kind,
    bytes: each.size,
    link: a({ class: "clipped", href: path`#/data/${kind}/${each.name}` }, each.name),
  });
  const results = list.map((job) => ({ kind: "result", bytes: job.result_bytes, link: jobLink(job) }));
  const all = [...datasets.map(named("dataset")), ...buckets.map(named("bucket")), ...results]
    .filter(({ bytes }) => bytes)
    .sort((one, other) => other.bytes - one.bytes);
  const columns = [
    ["Name", ({ link }) => link],
    ["Kind", ({ kind }) => quiet(kind)],
    ["", ({ bytes }) => meter(bytes / all[0].bytes, "Size"), "stretch wide"],
    ["Size", ({ bytes }) => size(bytes), "numeric"],
  ];
  return card(
    "Largest",
    quiet(`${size(sum(all.map(({ bytes }) => bytes)))} in all, in one copy`),
    all.length ? listing(columns, all.slice(0, LARGEST)) : empty("The ring keeps no data yet."),
  );
}

export function storagePage(signal) {
  const [left, right] = [div({ class: "stack" }), div({ class: "stack unbounded" })];
  let [disks, found] = [];
  const orTrouble = (value, draw) => value && (value instanceof Error ? trouble(value) : draw());
  function draw() {
    const nodes = ring.value?.nodes ?? [];
    show(
      left,
      orTrouble(disks, () => [usesCard(disks), nodesCard(disks, nodes)]),
    );
    show(
      right,
      ring.value?.cache_bytes > 0 && cacheCard(ring.value.cache_bytes),
      orTrouble(found, () => largestCard(found, jobs.value?.list ?? [])),
    );
  }
  poll(async () => {
    const asking = [get("/ring/disks", signal), catalog(signal)];
    [disks, found] = await Promise.all(asking.map((each) => each.catch((error) => error)));
    draw();
    return disks instanceof Error || found instanceof Error ? 1 : MEASURE_SECONDS;
  }, signal);
  jobs.follow(draw, signal);
  return div(
    { class: "stack" },
    div({ class: "heading" }, h1("Storage"), span()),
    div({ class: "pair even top-aligned" }, left, right),
  );
}
