// A box for a job file or a query, with the report of what it started beside it.

import { jobReport } from "../jobs/report.js";
import { isPassing, messageOf, newKey, request } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { draft, keepDraft } from "../lib/draft.js";
import { sendButton, sendingForm } from "../lib/forms.js";
import { notify } from "../lib/notices.js";
import { card, empty, failure, quiet } from "../lib/parts.js";
import { KINDS } from "../submit/kinds.js";

const { a, div, h1, nav } = html;
const DOUBLE_CLICK_MS = 500;
const SAFE_AGAIN = "; the job may have started, and Run will not start it twice";

const explain = (error) => failure(messageOf(error) + (isPassing(error) ? SAFE_AGAIN : ""), "alert");

/** The draft has the latest submission of each kind: its text, its key and, once that is known, its job. */
export function submitPage(signal, asked) {
  const kind = Object.hasOwn(KINDS, asked) ? asked : "job";
  const { code, fields, extra, address, json } = KINDS[kind];
  const slot = div({ class: "slot result-first" });
  let [following, report, pressedAt] = [new AbortController(), null, -Infinity];

  const mended = () => ({ [code]: draft[code] });

  function follow(submission) {
    keepDraft({ [kind]: submission });
    following.abort();
    following = new AbortController();
    const until = AbortSignal.any([signal, following.signal]);
    report = submission?.id && jobReport(submission.id, until, (id) => follow(id && { id }), mended);
    slot.replaceChildren(report || card("Progress", null, empty("The job and its result will appear here.")));
  }

  /** On a narrow screen the report lies below the form. */
  function reveal() {
    if (slot.getBoundingClientRect().top > innerHeight / 2) slot.scrollIntoView();
  }

  async function send(given) {
    const text = JSON.stringify(json(given));
    const last = draft[kind]?.text === text ? draft[kind] : null;
    if (last?.id && performance.now() - pressedAt < DOUBLE_CLICK_MS) return;
    if (last?.id && report.isRunning()) return notify("notice", "This job is running already.");
    pressedAt = performance.now();
    // With no id, the last send got no answer or was refused. Its key makes this one the same request.
    const submission = { text, key: last && !last.id ? last.key : newKey() };
    follow(submission);
    const { id } = await request("POST", address, { json: json(given), key: submission.key });
    if (signal.aborted) return keepDraft({ [kind]: { ...submission, id } });
    follow({ ...submission, id });
    reveal();
  }

  follow(draft[kind]);
  const tabs = Object.entries(KINDS).map(([name, { title }]) =>
    a({ href: `#/submit/${name}`, "aria-current": name === kind && "page" }, title),
  );
  const run = sendButton("Run", "Starting…");
  run.onclick = (event) => event.detail < 2; // However slow a double click is, it sends once.
  return div(
    { class: "pair top-aligned" },
    div(
      { class: "stack" },
      div({ class: "heading" }, h1("Submit"), nav({ "aria-label": "Kind" }, tabs)),
      sendingForm(
        { classes: "card stack", send, explain },
        fields(signal),
        div(
          { class: "inline spread" },
          run,
          html.span({ class: "wide" }, quiet("or Ctrl+Enter")),
          extra?.(signal),
        ),
      ),
    ),
    slot,
  );
}
