// Following the list of jobs, and one job.

import { get, path, Refusal } from "../lib/api.js";
import { sum } from "../lib/format.js";
import { Live, poll } from "../lib/poll.js";

const RELIST_SECONDS = 30; // Listing asks every node. It is done when a job starts or ends, or after so long.

/** `list` has the newest first. `time` is the node's. */
export const jobs = new Live();
let listed = { about: "", time: 0 };

export async function refreshJobs() {
  try {
    const { running, last_ended, time } = await get("/activity");
    const about = JSON.stringify([Object.keys(running), last_ended]);
    if (about !== listed.about || time > listed.time + RELIST_SECONDS) {
      listed = { about, time, list: await get("/jobs") };
    }
    jobs.set({ list: listed.list.map((job) => ({ ...job, share: running[job.id] ?? 0 })), time });
  } catch (error) {
    jobs.set({ list: [], ...jobs.value, error });
  }
}

export const watchJobs = () => poll(() => refreshJobs().then(() => 1));

export const forgetList = () => (listed.about = "");

/** Until the job has ended. With `inFull`, its log and the start of its result are fetched too. */
export function watchJob(id, signal, inFull) {
  const job = new Live();
  const part = (name) => get(path`/jobs/${id}` + name, signal);
  poll(async () => {
    try {
      const status = await part(job.value?.status ? "" : "?wait=0.1"); // A quick job is drawn once.
      const found = {
        status,
        timeline: await part("/timeline"),
        done: sum(status.stages.map((each) => each.done)),
      };
      const hasEnded = status.state !== "running";
      if (inFull)
        found.log = hasEnded || found.done !== job.value?.done ? await part("/logs") : job.value.log;
      job.set(found);
      if (inFull && status.state === "done" && !/^bucket:|\//.test(status.out ?? "")) {
        job.set({ ...found, preview: await part("/preview").catch((error) => error) });
      }
      return hasEnded ? null : 0.5;
    } catch (error) {
      if (!signal.aborted) job.set({ ...job.value, error });
      return error instanceof Refusal ? 5 : 1;
    }
  }, signal);
  return job;
}
