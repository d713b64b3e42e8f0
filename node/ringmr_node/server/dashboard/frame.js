// What surrounds every page: the navigation, the ring's state, and its problems with what to do.

import { messageOf } from "./lib/api.js";
import { html, show } from "./lib/dom.js";
import { forgetDraft } from "./lib/draft.js";
import { moveTo } from "./lib/links.js";
import { badge, quiet } from "./lib/parts.js";
import { endSession, session } from "./lib/session.js";
import { ring } from "./ring/watch.js";

const { a, button, code, div, img, nav, p, strong } = html;
const TITLES = { ring: "Ring", jobs: "Jobs", data: "Data", storage: "Storage", submit: "Submit" };
const OTHERS_MAX = 5;

function health({ error, problems, settled, majority }) {
  if (error) return badge("error", "no answer");
  if (!majority) return badge("error", "no majority");
  if (problems.some(({ severity }) => severity !== "notice"))
    return badge(problems[0].severity, "needs attention");
  return settled ? badge("alive", "settled") : badge("warning", "settling");
}

const withCommands = (text) => text.split("`").map((part, at) => (at % 2 ? code(part) : part));

const alert = (severity, message, advice) => p({ class: `alert ${severity}` }, strong(message), " ", advice);

function signOut() {
  forgetDraft();
  endSession();
}

/** The session is added only on a click, so that a copied link has none. */
function samePageOn({ url, label }) {
  function onclick(event) {
    if (!session()) return;
    event.preventDefault();
    moveTo(url);
  }
  return a({ href: `${url}/${location.hash}`, onclick }, label);
}

function unreachable({ error, nodes, node: own }) {
  const others = nodes.filter((node) => node.state === "alive" && node.id !== own);
  const links = others.slice(0, OTHERS_MAX).map((node) => [" ", samePageOn(node)]);
  return alert("error", `This page is out of date: ${messageOf(error)}.`, [
    "Trying again.",
    links.length > 0 && [" Or go on at another node:", links],
  ]);
}

export function showFrame(page, signal) {
  document.title = `${TITLES[page]} · ringmr`;
  const drawTop = (status) =>
    show(
      document.querySelector(".top"),
      a({ class: "brand", href: "#/ring" }, img({ src: "dashboard/icon.svg", alt: "" }), "ringmr"),
      nav(
        Object.entries(TITLES).map(([name, title]) =>
          a({ href: `#/${name}`, "aria-current": name === page && "page" }, title),
        ),
      ),
      div({ class: "state" }, quiet(location.host), status ? health(status) : badge("stopped", "connecting")),
      session() && button({ class: "plain", onclick: signOut }, "Sign out"),
    );
  if (!ring.value) drawTop(null);
  ring.follow((status) => {
    drawTop(status);
    document.body.classList.toggle("stale", Boolean(status.error));
    show(
      document.querySelector(".alerts"),
      status.error
        ? unreachable(status)
        : status.problems.map((each) =>
            alert(each.severity, withCommands(each.message), withCommands(each.advice)),
          ),
    );
  }, signal);
}
