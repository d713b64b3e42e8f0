// Forms that send something, and their fields.

import { html } from "./dom.js";
import { trouble } from "./parts.js";

const { button, div, form, option, select } = html;

/** `choices` has a label for each value. */
export const chooser = (attributes, choices) =>
  select(
    attributes,
    Object.entries(choices).map(([value, text]) => option({ value }, text)),
  );

/** While its form is sending, it says `busy` instead. */
export const sendButton = (text, busy) => button({ class: "primary", "data-busy": busy }, html.span(text));

/** A form that calls `send` with its fields, once at a time, and shows what went wrong as `explain` puts it. */
export function sendingForm({ classes, send, explain = trouble }, ...content) {
  const problem = div({ class: "problem" });
  const element = form({ class: classes, onsubmit }, content, problem);
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.replaceChildren();
    try {
      await send(Object.fromEntries(new FormData(element)));
    } catch (error) {
      problem.append(explain(error));
      problem.scrollIntoView({ block: "nearest" });
    }
    element.ariaBusy = null;
  }
  return element;
}
