// The pieces that every page is made of.

import { messageOf } from "./api.js";
import { html } from "./dom.js";
import { withMarker } from "./marker.js";

const { div, h2, header, p, section, span, table, tbody, td, th, thead, tr } = html;

export const card = (title, aside, ...content) =>
  section({ class: "card", "aria-label": title, "data-key": title }, header(h2(title), aside), content);

export const badge = (state, text = state) => span({ class: `badge ${state}` }, text);
export const quiet = (...content) => span({ class: "quiet" }, content);
export const empty = (...content) => p({ class: "empty" }, content);

/** A message of several lines may point at a place in one of them. */
export const failure = (message, role) =>
  p({ class: message.includes("\n") ? "trouble aligned" : "trouble", role }, withMarker(message));

export const trouble = (error) => failure(messageOf(error), "alert");

export const meter = (share, label, colour) =>
  span({
    class: "meter",
    role: "progressbar",
    "aria-label": label,
    "aria-valuenow": Math.round(Math.min(1, share) * 100),
    "--share": Math.min(1, share),
    "--colour": colour,
  });

/** What may scroll can take the focus, so that the keyboard can scroll it. */
export const scroller = (...content) => div({ class: "scroller", tabindex: 0 }, content);

/** Each column is `[title, cell, classes]`, where `cell` gives the content for an item and its index. */
export const listing = (columns, items, attributesOf = () => ({})) =>
  scroller(
    table(
      thead(tr(columns.map(([title, , classes]) => th({ class: classes, scope: "col" }, title)))),
      tbody(
        items.map((item, index) =>
          tr(
            attributesOf(item),
            columns.map(([, cell, classes]) => td({ class: classes }, cell(item, index))),
          ),
        ),
      ),
    ),
  );
