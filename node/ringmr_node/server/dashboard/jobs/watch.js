// Following the list of jobs, and one job.

import { get, isPassing, path } from "../lib/api.js";
import { Live, poll } from "../lib/poll.js";
import { ring } from "../ring/watch.js";

const RELIST_SECONDS = 30; // Listing asks every node. It is done when jobs come, end or go, or after so long.
const DETAIL_MS = 1500; // So often a running job's log and profile are read, which asks the nodes that run it.

/** `list` has the newest first. `time` is the node's. */
export const jobs = new Live();
let listed = { about: "", time: 0, list: [] };
let hurry;

const deletions = () => ring.value?.totals?.deletedJobs;

export const summaryOf = (id) => listed.list.find((job) => job.id === id) ?? { id };

async function refreshJobs() {
  const { running, waiting, last_ended, time } = await get("/activity");
  const isPartial = ring.value?.majority === false;
  const about = JSON.stringify([Object.keys(running), last_ended, deletions(), isPartial]);
  if (about !== listed.about || time > listed.time + RELIST_SECONDS) {
    listed = { about, time, list: await get(isPartial ? "/jobs?running=true" : "/jobs") };
  }
  const current = (job) => ({
    ...job,
    share: running[job.id] ?? 0,
    awaited: (waiting[job.id] ?? []).map(summaryOf),
  });
  jobs.set({ list: listed.list.map(current), time, isPartial });
}

export function watchJobs() {
  hurry = poll(async () => {
    await refreshJobs().catch((error) => jobs.set({ list: [], ...jobs.value, error }));
    return 1;
  });
}

export function relistJobs() {
  listed.about = "";
  hurry();
}

export const hasResult = ({ state, out }) => state === "done" && !/^bucket:|\//.test(out ?? "");

/** With `inFull`, its log, its profile and the start of its result are fetched too. */
export function watchJob(id, signal, inFull = false) {
  const job = new Live();
  const part = (name) => get(path`/jobs/${id}` + name, signal);
  let [detailedAt, checked] = [-Infinity, null];

  async function look() {
    const status = await part(job.value?.status ? "" : "?wait=0.1"); // A quick job is drawn once.
    const found = { ...job.value, status, timeline: await part("/timeline"), error: null };
    if (inFull && (status.state !== "running" || performance.now() > detailedAt + DETAIL_MS)) {
      [found.log, found.profile] = await Promise.all([part("/logs"), part("/profile")]);
      detailedAt = performance.now();
    }
    job.set(found);
    if (inFull && hasResult(status)) {
      job.set({ ...found, preview: await part("/preview").catch((error) => error) });
    }
    const { preview } = job.value;
    return status.stored && !(preview instanceof Error && isPassing(preview));
  }

  let isFinal = false; // Then all that can still happen is that the job is deleted.
  job.hurry = poll(async () => {
    const seen = deletions();
    try {
      if (!isFinal) isFinal = await look();
      else if (seen !== checked && job.value.status) {
        await part("");
        job.set({ ...job.value, error: null });
      }
    } catch (error) {
      if (signal.aborted) return 0;
      const isGone = error.status === 404;
      isFinal ||= isGone;
      job.set(isGone ? { error, isGone } : { ...job.value, error });
      return 1;
    }
    checked = seen;
    return 0.5;
  }, signal);
  return job;
}
