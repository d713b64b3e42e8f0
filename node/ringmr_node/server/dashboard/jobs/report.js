// All about one job: its progress, timeline, failure, result, profile, counters and log.

import { newKey, path, request } from "../lib/api.js";
import { html, show } from "../lib/dom.js";
import { duration, moment } from "../lib/format.js";
import { notify, notifyFailure } from "../lib/notices.js";
import { card, empty, quiet, trouble } from "../lib/parts.js";
import { ring } from "../ring/watch.js";
import { countersCard, logCard, profileCard, resultCard } from "./details.js";
import { badRecordsCard, failureCard } from "./failure.js";
import { jobLink, outputOf, progressBar } from "./list.js";
import { reuseCard, stageTable } from "./stages.js";
import { stateBadge, waitingNote } from "./state.js";
import { timeline } from "./timeline.js";
import { relistJobs, summaryOf, watchJob } from "./watch.js";

const { button, div, h1, input, label, p } = html;

function heading({ status, timeline }, buttons) {
  const seconds = status.ended ? status.ended - status.submitted : timeline.seconds;
  return div(
    { class: "heading", "data-key": "heading" },
    h1({ class: "clipped", title: status.name }, status.name || status.id),
    stateBadge(status),
    status.progress != null && !status.waits_for && progressBar(status.progress),
    p(
      quiet(`${status.id} · ${moment(status.submitted)} · ${duration(seconds)}`),
      status.out && [quiet(" · output "), outputOf(status)],
      status.resumes && [quiet(" · resumes "), jobLink(summaryOf(status.resumes))],
    ),
    div({ class: "inline", "data-key": "actions" }, buttons),
  );
}

/**
 * `onLeave` is called when the user has deleted the job, or with the id of the one that resumes it.
 * `mended` gives the code to resume it with, where the page has that.
 */
export function jobReport(id, signal, onLeave, mended) {
  const root = div({ class: "stack report" });
  const job = watchJob(id, signal, true);
  const view = { zoom: 1, focus: [], doing: null, complaint: null };

  function change(changes) {
    Object.assign(view, changes);
    draw();
  }

  function action(name, doing, work) {
    async function onclick(event) {
      if (view.doing || event.detail > 1) return; // A double click must not hit the button that comes next.
      view.complaint?.remove();
      change({ doing });
      await work().catch((error) => (view.complaint = notifyFailure(`${name} failed`, error)));
      change({ doing: null });
      relistJobs();
    }
    const isBusy = view.doing === doing;
    return button({ "data-key": name, "aria-busy": isBusy && "true", onclick }, isBusy ? doing : name);
  }

  async function cancel() {
    const status = await request("POST", path`/jobs/${id}/cancel`);
    job.set({ ...job.value, status });
    job.hurry();
    notify("alive", `The job is ${status.state}.`);
  }

  async function remove() {
    if (!confirm("Delete this job, with its log and any unnamed result?")) return;
    await request("DELETE", path`/jobs/${id}`);
    notify("alive", "The job is deleted.");
    if (!signal.aborted) onLeave();
  }

  const resumeKey = newKey(); // So that a second press, after a lost reply, starts no second job.
  async function resume() {
    const resumed = await request("POST", path`/jobs/${id}/resume`, { key: resumeKey, json: mended?.() });
    if (!signal.aborted) onLeave(resumed.id);
  }

  const actionsFor = ({ state, resumable }) => [
    resumable && action("Resume", "Resuming…", resume),
    state === "running" ? action("Cancel", "Cancelling…", cancel) : action("Delete", "Deleting…", remove),
  ];

  function progressCards({ status, timeline: times }) {
    const oninput = (event) => change({ zoom: 2 ** event.target.value });
    const zoomer = label(quiet("Zoom "), input({ type: "range", max: 6, step: 0.5, value: 0, oninput }));
    return [
      card("Stages", null, stageTable(status.stages)),
      reuseCard(status.stages),
      card("Timeline", zoomer, timeline(times, status.stages, ring.value?.nodes ?? [], view.zoom)),
    ];
  }

  function draw() {
    const { status, log, preview, profile, error, isGone } = job.value;
    if (isGone)
      return show(root, card("Job", null, empty(`There is no job ${id}. It may have been deleted.`)));
    if (!status) return show(root, trouble(error));
    show(
      root,
      heading(job.value, actionsFor(status)),
      error && trouble(error),
      waitingNote(status),
      status.error && failureCard(status, Boolean(mended)),
      status.stages.length > 0 && progressCards(job.value),
      preview && resultCard(preview, status),
      badRecordsCard(status),
      profile?.seconds > 0 && profileCard(profile, status, view.focus, (focus) => change({ focus })),
      div(
        { class: "pair", "data-key": "details" },
        countersCard(Object.entries(status.counters)),
        logCard(log, status),
      ),
    );
  }

  job.follow(draw, signal);
  ring.follow(() => job.value && draw(), signal);
  root.isRunning = () => (job.value?.status?.state ?? "running") === "running" && !job.value?.isGone;
  return root;
}
