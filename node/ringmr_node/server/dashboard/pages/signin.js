// The form for a browser that has no session.

import { html } from "../lib/dom.js";
import { sendButton, sendingForm } from "../lib/forms.js";
import { signIn } from "../lib/links.js";
import { trouble } from "../lib/parts.js";

const { code, h1, img, input, label, p } = html;

export function signInPage(refusal, onSignedIn) {
  const aboutLink = refusal && trouble(refusal);
  function send({ token }) {
    aboutLink?.remove();
    return signIn(token).then(onSignedIn);
  }
  return sendingForm(
    { classes: "card stack signin", send },
    img({ src: "dashboard/icon.svg", alt: "" }),
    h1("Sign in to ringmr"),
    aboutLink,
    label(
      "The ring's token",
      input({ type: "password", name: "token", required: true, autocomplete: "off" }),
    ),
    sendButton("Sign in", "Signing in…"),
    p(
      { class: "quiet" },
      code("ringmr token"),
      " prints it, and ",
      code("ringmr dashboard"),
      " prints a link that signs you in.",
    ),
  );
}
