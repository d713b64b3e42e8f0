// A query's error ends with a line of the query, and a line of ^ that points into it. Where the first wraps,
// or has characters of another width, the second would point elsewhere. So the ^ are tied to their text.

import { html } from "./dom.js";

const { mark, span } = html;
const POINTING = /^(LINE \d+: .*)\n( *)(\^+)$/m;
const WIDE = /[\p{sc=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{EPres}\u3000-\u303e\uff01-\uff60]/u;

/** In a terminal, which is what the node counts in. */
const widthOf = (letter) => (/^\p{C}/u.test(letter) ? 0 : WIDE.test(letter) ? 2 : 1);

/** The message as content for an element. */
export function withMarker(message) {
  const found = message.match(POINTING);
  if (!found) return message;
  const [whole, line, indent, carets] = found;
  const parts = ["", "", ""];
  let column = 0;
  for (const { segment } of new Intl.Segmenter().segment(line)) {
    column += widthOf(segment);
    parts[column <= indent.length ? 0 : column <= indent.length + carets.length ? 1 : 2] += segment;
  }
  return [
    message.slice(0, found.index) + parts[0],
    span({ class: "marked" }, mark(parts[1] || " "), span({ "aria-hidden": "true" }, carets)),
    parts[2] + message.slice(found.index + whole.length),
  ];
}
