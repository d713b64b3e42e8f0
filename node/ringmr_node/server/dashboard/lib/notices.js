// Messages in the corner of the window. They stay from page to page, and are in view on any screen.

import { messageOf, transfer } from "./api.js";
import { html, show } from "./dom.js";
import { size } from "./format.js";
import { meter, quiet } from "./parts.js";

const { button, div, p } = html;
const BRIEF_MS = 6000;

const layout = (content, label, onclick) => [
  p(content),
  button({ class: "plain", "aria-label": label, onclick }, "×"),
];

function opened(tone) {
  const element = div({ class: `card toast ${tone}` });
  document.querySelector(".notices").append(element);
  return element;
}

/** News of a success goes by itself. An error stays until it is dismissed. */
export function notify(tone, ...content) {
  const element = opened(tone);
  show(
    element,
    layout(content, "Dismiss", () => element.remove()),
  );
  if (tone !== "error") setTimeout(() => element.remove(), BRIEF_MS);
  return element;
}

export const notifyFailure = (what, error, ...more) => notify("error", `${what}: ${messageOf(error)}`, more);

/** As `transfer`, with its progress in a notice. Gives null if the user stops it. */
export async function watchedTransfer(title, address, file) {
  const [element, stop] = [opened("notice"), new AbortController()];
  function draw({ loaded, total }) {
    const extent = total ? `${size(loaded)} of ${size(total)}` : loaded ? size(loaded) : "starting";
    const detail = quiet(file && loaded === total ? "the ring is storing it" : extent);
    const bar = total > 0 && meter(loaded / total, title);
    show(
      element,
      layout([title, " · ", detail, bar], "Stop", () => stop.abort()),
    );
  }
  const warn = (event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  draw({ loaded: 0, total: file?.size || null });
  try {
    return await transfer(address, file, draw, stop.signal);
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    return null;
  } finally {
    removeEventListener("beforeunload", warn);
    element.remove();
  }
}
