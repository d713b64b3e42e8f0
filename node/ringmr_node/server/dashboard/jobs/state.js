// A job's state in words. The nodes call a job running from its submission on, even while it waits.

import { html } from "../lib/dom.js";
import { badge } from "../lib/parts.js";
import { jobLink } from "./list.js";
import { summaryOf } from "./watch.js";

export const stateBadge = (status) => badge(status.waits_for ? "waiting" : status.state);

function awaited({ awaited: ids, waits_for, stages }) {
  if (ids.length) return ids.map((id, at) => [at ? ", " : "the result of ", jobLink(summaryOf(id))]);
  if (waits_for) return waits_for;
  if (!stages.length) return "its plan";
  return stages.every((stage) => !stage.running && !stage.done) && "a free worker";
}

export function waitingNote(status) {
  const what = status.state === "running" && awaited(status);
  return what && html.p({ class: "alert notice", "data-key": "waiting" }, "It waits for ", what, ".");
}
