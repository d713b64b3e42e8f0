// The ring as it is now, with the rates and events that successive looks at it reveal.

import { get } from "../lib/api.js";
import { sum } from "../lib/format.js";
import { Live, poll } from "../lib/poll.js";
import { eventsBetween } from "./events.js";
import { withLooks } from "./looks.js";

const RATE_SECONDS = 3; // Rates are taken over about so long, since a task sends all its output at its end.
const NODES_PER_SECOND = 15; // A look asks every node, so a larger ring is looked at less often.
const PATIENCE_MS = 5000;
const TOTALS_KEPT = 60;
const EVENTS_KEPT = 50;

export const ring = new Live();
const recentLoads = new Map(); // By node, the oldest first.

function withRates(node) {
  const { load } = node;
  // An uptime that has fallen means a restart, and the counts began again.
  const earlier = (recentLoads.get(node.id) ?? []).filter((each) => load && each.uptime < load.uptime);
  const since = earlier.findLast((each) => each.uptime <= load.uptime - RATE_SECONDS) ?? earlier[0];
  if (load) recentLoads.set(node.id, [...earlier.slice(earlier.indexOf(since)), load]);
  else recentLoads.delete(node.id);
  const rateOf = (count) =>
    since ? Math.max(0, count(load) - count(since)) / (load.uptime - since.uptime) : 0;
  const sends = Object.keys(load?.shuffled ?? {}).map((peer) => [
    peer,
    rateOf((each) => each.shuffled[peer] ?? 0),
  ]);
  return {
    ...node,
    cores: rateOf((each) => each.cpu_seconds),
    repairRate: rateOf((each) => each.repaired_bytes),
    shuffleRate: sum(sends.map(([, bytes]) => bytes)),
    sends,
  };
}

function totalsOf(nodes) {
  const total = (part) => sum(nodes.filter((node) => node.load).map(part));
  return {
    workers: total((node) => node.workers),
    cores: total((node) => node.cores),
    shuffleRate: total((node) => node.shuffleRate),
    repairRate: total((node) => node.repairRate),
    tasks: total(({ load }) => load.tasks),
    memory: total(({ load }) => load.memory),
    memoryLimit: total(({ load }) => load.memory_limit),
    stored: total(({ load }) => load.block_bytes),
    free: total(({ load }) => load.disk_free),
    deletedJobs: total(({ load }) => load.deleted_jobs),
    backlog: total(({ load }) => load.repair_backlog),
  };
}

function next(before, status) {
  const nodes = withLooks(status.nodes.map(withRates));
  const totals = totalsOf(nodes);
  const now = { ...status, nodes, totals, history: [...(before?.history ?? []), totals].slice(-TOTALS_KEPT) };
  const events = before?.totals ? [...eventsBetween(before, now), ...before.events] : [];
  return { ...now, events: events.slice(0, EVENTS_KEPT) };
}

export const watchRing = () =>
  poll(async () => {
    ring.set(
      await get("/ring", AbortSignal.timeout(PATIENCE_MS)).then(
        (status) => next(ring.value, status),
        (error) => ({ nodes: [], ...ring.value, error }),
      ),
    );
    return Math.max(1, ring.value.nodes.length / NODES_PER_SECOND);
  });
