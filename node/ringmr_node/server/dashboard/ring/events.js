// Joins, deaths and repairs: what has changed between two looks at the ring.

import { html } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { empty, quiet, scroller } from "../lib/parts.js";

const { li, ol, span } = html;
const ON_BECOMING = {
  alive: ["alive", "is back"],
  suspect: ["warning", "does not answer"],
  leaving: ["warning", "is handing its data over"],
  stopping: ["warning", "is stopping"],
  stopped: ["stopped", "stopped"],
  dead: ["error", "died"],
};

/** The newest first. */
export function eventsBetween(before, now) {
  const events = [];
  const note = (tone, text) => events.unshift({ tone, text, time: Date.now() / 1000 });
  const earlier = new Map(before.nodes.map((node) => [node.id, node]));
  for (const node of now.nodes) {
    const old = earlier.get(node.id);
    const [tone, text] = ON_BECOMING[node.state];
    earlier.delete(node.id);
    if (!old && node.state === "alive")
      note(tone, `${node.label} joined${node.spot ? " as a spot node" : ""}`);
    else if (old?.state !== node.state) note(tone, `${node.label} ${text}`);
    else if (node.load?.uptime < old.load?.uptime) note("warning", `${node.label} restarted`);
  }
  for (const node of earlier.values()) note("stopped", `${node.label} is no longer a member`);
  if (now.totals.repairRate && !before.totals.repairRate) {
    note("warning", "Repair is copying data");
  }
  if (now.settled && !before.settled) note("alive", "The ring has settled");
  return events;
}

export const eventList = (events) =>
  events.length
    ? scroller(
        ol(
          { class: "events" },
          events.map(({ tone, text, time }) =>
            li(quiet(clock(time)), span({ class: `dotted ${tone}` }, text)),
          ),
        ),
      )
    : empty("Joins, deaths and repairs appear here while this page is open.");
