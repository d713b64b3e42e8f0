// All about one job: its progress, timeline, failure, result, counters and log.

import { previewCard } from "../data/preview.js";
import { path, request } from "../lib/api.js";
import { html, show } from "../lib/dom.js";
import { duration, moment, number } from "../lib/format.js";
import { badge, card, empty, failure, listing, quiet, scroller, trouble } from "../lib/parts.js";
import { ring } from "../ring/watch.js";
import { outputOf } from "./list.js";
import { stageTable } from "./stages.js";
import { timeline } from "./timeline.js";
import { forgetList, watchJob } from "./watch.js";

const { button, code, div, h1, h3, input, label, p, pre } = html;
const BAD_RECORDS_SHOWN = 100;
const TERMINAL_COLOURS = /\x1b\[[\d;]*m/g;

const recordText = (record, indent) =>
  typeof record === "string" ? record : JSON.stringify(record, null, indent);
const placeOf = ({ file, line }) => [file, line != null && `line ${number(line)}`].filter(Boolean).join(", ");

const failureCard = (status) =>
  card(
    "Error",
    null,
    failure(status.error),
    status.record != null && [
      h3("Failing record ", quiet(placeOf(status))),
      scroller(pre(recordText(status.record, 2))),
    ],
    status.traceback ? [h3("Traceback"), scroller(pre(status.traceback))] : null,
    status.record != null &&
      p(quiet("To debug it on your machine: "), code(`ringmr replay ${status.id} --pdb`)),
  );

const badRecordsCard = (records) =>
  card(
    "Records set aside",
    records.length > BAD_RECORDS_SHOWN && quiet(`first ${BAD_RECORDS_SHOWN}`),
    listing(
      [
        ["Place", placeOf],
        ["Problem", (bad) => bad.message],
        ["Record", (bad) => code(recordText(bad.record))],
      ],
      records.slice(0, BAD_RECORDS_SHOWN),
    ),
  );

const countersCard = (counters) =>
  card(
    "Counters",
    null,
    counters.length
      ? listing(
          [
            ["Name", ([name]) => name],
            ["Value", ([, value]) => number(value ?? NaN), "numeric"],
          ],
          counters,
        )
      : empty("Count things with ", code("ringmr.count(name)"), "."),
  );

function logCard(log, { state }) {
  const hint = state === "running" ? "What a task prints appears here when it ends." : "Nothing was printed.";
  return card("Log", null, log ? scroller(pre(log.replace(TERMINAL_COLOURS, ""))) : empty(hint));
}

const resultCard = (preview, { id }) =>
  previewCard(
    "Result",
    preview,
    preview.more && p(quiet("To save all of it: "), code(`ringmr get job:${id} FILE`)),
  );

function heading({ status, timeline }, act) {
  const isRunning = status.state === "running";
  const remove = () => confirm("Delete this job, with its log and any unnamed result?") && act("DELETE", "");
  return div(
    { class: "heading", "data-key": "heading" },
    h1({ class: "clipped" }, status.name || status.id),
    badge(status.state),
    p(
      quiet(`${status.id} · ${moment(status.submitted)} · ${duration(timeline.seconds)}`),
      status.out && [quiet(" · output "), outputOf(status)],
    ),
    isRunning
      ? button({ "data-key": "cancel", onclick: () => act("POST", "/cancel") }, "Cancel")
      : button({ "data-key": "delete", onclick: remove }, "Delete"),
  );
}

export function jobReport(id, signal) {
  const root = div({ class: "stack" });
  const job = watchJob(id, signal, true);
  let zoom = 1;
  let refusal = null;

  async function act(method, suffix) {
    refusal = await request(method, path`/jobs/${id}` + suffix).then(
      () => null,
      (error) => error,
    );
    forgetList();
    if (!refusal && method === "DELETE") location.hash = "#/jobs";
    else draw();
  }

  function onZoom(event) {
    zoom = 2 ** event.target.value;
    draw();
  }

  function draw() {
    const { status, log, preview, error } = job.value;
    if (!status) return show(root, trouble(error));
    const zoomer = label(
      quiet("Zoom "),
      input({ type: "range", max: 6, step: 0.5, value: 0, oninput: onZoom }),
    );
    show(
      root,
      heading(job.value, act),
      (refusal ?? error) && trouble(refusal ?? error),
      status.error && failureCard(status),
      card(
        "Stages",
        null,
        status.stages.length
          ? stageTable(status.stages)
          : empty("It has no stages before the jobs that it reads have ended."),
      ),
      card("Timeline", zoomer, timeline(job.value.timeline, status.stages, ring.value?.nodes ?? [], zoom)),
      preview && resultCard(preview, status),
      status.bad_records.length > 0 && badRecordsCard(status.bad_records),
      div(
        { class: "pair", "data-key": "details" },
        countersCard(Object.entries(status.counters)),
        logCard(log, status),
      ),
    );
  }

  job.follow(draw, signal);
  ring.follow(() => job.value && draw(), signal);
  return root;
}
