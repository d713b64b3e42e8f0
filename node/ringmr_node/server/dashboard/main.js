// The start: sign in, draw the frame, and show the page that the address names.

import { showFrame } from "./frame.js";
import { watchJobs } from "./jobs/watch.js";
import { followSignInLink, isSignInLink } from "./lib/links.js";
import { admitted, session } from "./lib/session.js";
import { dataPage } from "./pages/data.js";
import { jobsPage } from "./pages/jobs.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/signin.js";
import { storagePage } from "./pages/storage.js";
import { submitPage } from "./pages/submit.js";
import { watchRing } from "./ring/watch.js";

// A page takes a signal that ends its polling, and then the rest of its address.
const PAGES = new Map([
  ["ring", overviewPage],
  ["jobs", jobsPage],
  ["data", dataPage],
  ["storage", storagePage],
  ["submit", submitPage],
]);
const main = document.querySelector("main");
let leaving = new AbortController();

function addressParts() {
  try {
    const parts = location.hash.slice(2).split("/").map(decodeURIComponent);
    return PAGES.has(parts[0]) ? parts : ["ring"];
  } catch {
    return ["ring"]; // A mistyped escape.
  }
}

function showPage() {
  const [name, ...rest] = addressParts();
  leaving.abort();
  leaving = new AbortController();
  showFrame(name, leaving.signal);
  main.replaceChildren(PAGES.get(name)(leaving.signal, ...rest));
}

function start() {
  watchRing();
  watchJobs();
  showPage();
  addEventListener("hashchange", () => {
    showPage();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
}

// A link that is opened in a tab which already shows this node changes only the fragment.
addEventListener("hashchange", () => isSignInLink() && location.reload());

const refusal = isSignInLink() ? await followSignInLink().catch((error) => error) : null;
if (admitted || session()) start();
else {
  main.replaceChildren(signInPage(refusal, start));
  main.querySelector("input").focus();
}
