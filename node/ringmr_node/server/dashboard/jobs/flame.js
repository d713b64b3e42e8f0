// A job's profile as a flame graph: each call lies below its caller, and is as wide as its share of the time.

import { html } from "../lib/dom.js";
import { duration, percent } from "../lib/format.js";

const { button, div, span } = html;
const SHARE_MIN = 0.002; // A narrower call is not drawn until its caller is zoomed into.
const HUES = [25, 40, 55, 70, 85];

function treeOf({ stacks }) {
  const call = (name, frames) => ({ name, frames, seconds: 0, calls: new Map() });
  const root = call("All stages", []);
  for (const { frames, seconds } of stacks) {
    let caller = root;
    root.seconds += seconds;
    for (const name of frames) {
      if (!caller.calls.has(name)) caller.calls.set(name, call(name, [...caller.frames, name]));
      caller = caller.calls.get(name);
      caller.seconds += seconds;
    }
  }
  return root;
}

/** Calls are in the order of their names, so that they keep their places as samples come in. */
function* placed(call, from, whole) {
  if (call.seconds / whole < SHARE_MIN) return;
  yield { call, from, width: call.seconds / whole };
  for (const name of [...call.calls.keys()].sort()) {
    yield* placed(call.calls.get(name), from, whole);
    from += call.calls.get(name).seconds / whole;
  }
}

function looks({ name, frames }) {
  if (frames.length < 2) return { class: "frame stage" };
  if (name.startsWith("[")) return { class: "frame engine" };
  const hash = [...name].reduce((total, letter) => (total * 31 + letter.codePointAt(0)) % 9973, 0);
  return { class: "frame", "--hue": HUES[hash % HUES.length] };
}

/** `focus` is the frames of the call that fills the width. A click on a call gives `onFocus` its frames. */
export function flameGraph(profile, focus, onFocus) {
  const line = [treeOf(profile)];
  for (const name of focus) if (line.at(-1).calls.has(name)) line.push(line.at(-1).calls.get(name));
  const boxes = [
    ...line.slice(0, -1).map((call) => ({ call, from: 0, width: 1 })),
    ...placed(line.at(-1), 0, line.at(-1).seconds),
  ];
  function draw({ call, from, width }) {
    const time = `${duration(call.seconds)}, ${percent(call.seconds / line[0].seconds)}`;
    return button(
      {
        ...looks(call),
        "data-key": `;${call.frames.join(";")}`,
        title: `${call.name}\n${time}`,
        onclick: () => onFocus(call.frames),
        "--from": from.toFixed(4),
        "--width": width.toFixed(4),
        "--depth": call.frames.length,
      },
      call.name,
      span(` ${time}`),
    );
  }
  const rows = 1 + Math.max(...boxes.map(({ call }) => call.frames.length));
  return div({ class: "flame", "--rows": rows }, boxes.map(draw));
}
