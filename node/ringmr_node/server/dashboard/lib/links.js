// Links that sign a browser in: one with a ticket, and one by which a page moves to another node.
// Both carry their secret in the fragment, which browsers send to no server.

import { request } from "./api.js";
import { draft, keepDraft } from "./draft.js";
import { keepSession, session } from "./session.js";

const MOVED = "#moved.";

/** With the token or a ticket. Only the session that it is traded for is kept. */
export async function signIn(secret) {
  keepSession((await request("POST", "/signin", { body: secret })).session);
}

/** Go on at the same page of another node. Every node takes the session, but each has its own storage. */
export function moveTo(url) {
  const luggage = JSON.stringify({ session: session(), page: location.hash, draft });
  location.assign(`${url}/${MOVED}${encodeURIComponent(luggage)}`);
}

async function arrive(fragment) {
  const moved = JSON.parse(decodeURIComponent(fragment.slice(MOVED.length)));
  history.replaceState(null, "", `#${String(moved.page).slice(1)}`);
  // Anyone can make such a link, so it changes nothing unless its session is good.
  await request("GET", "/activity", { pass: String(moved.session) });
  keepSession(moved.session);
  keepDraft(moved.draft);
}

export const isSignInLink = () => location.hash.startsWith("#ticket.") || location.hash.startsWith(MOVED);

/** It takes the secret out of the address bar. */
export function followSignInLink() {
  const fragment = location.hash;
  history.replaceState(null, "", location.pathname);
  return fragment.startsWith(MOVED) ? arrive(fragment) : signIn(fragment.slice(1));
}
