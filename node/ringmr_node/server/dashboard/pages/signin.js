// The form for a browser that has no session.

import { request } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { sendingForm, trouble } from "../lib/parts.js";
import { keepSession } from "../lib/session.js";

const { button, code, h1, img, input, label, p } = html;

/** With the token or a ticket. Only the session that it is traded for is kept. */
export async function signIn(secret) {
  keepSession((await request("POST", "/signin", { body: secret })).session);
}

export function signInPage(refusal, onSignedIn) {
  const aboutLink = refusal && trouble(refusal);
  function send({ token }) {
    aboutLink?.remove();
    return signIn(token).then(onSignedIn);
  }
  return sendingForm(
    "card stack signin",
    send,
    img({ src: "/dashboard/icon.svg", alt: "" }),
    h1("Sign in to ringmr"),
    aboutLink,
    label(
      "The ring's token",
      input({ type: "password", name: "token", required: true, autocomplete: "off" }),
    ),
    button({ class: "primary" }, "Sign in"),
    p(
      { class: "quiet" },
      code("ringmr token"),
      " prints it, and ",
      code("ringmr dashboard"),
      " prints a link that signs you in.",
    ),
  );
}
