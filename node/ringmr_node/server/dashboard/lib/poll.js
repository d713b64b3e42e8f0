// Polling that is gentle on the nodes: one request at a time, less often when slow, never while hidden.

const REST_FACTOR = 5; // A poll rests at least so many times as long as its last round took,
const REST_MS_MAX = 5000; // up to this.

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const visibilityChange = () =>
  new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));

/** Repeat `round`, which returns the seconds until the next one, or nothing to stop. */
export async function poll(round, signal) {
  while (!signal?.aborted) {
    if (document.hidden) {
      await visibilityChange();
      continue;
    }
    const began = performance.now();
    const seconds = await round();
    if (seconds == null) return;
    await sleep(Math.max(seconds * 1000, Math.min(REST_FACTOR * (performance.now() - began), REST_MS_MAX)));
  }
}

/** A value that changes, and those who draw it. */
export class Live extends EventTarget {
  value = null;

  set(value) {
    this.value = value;
    this.dispatchEvent(new Event("change"));
  }

  /** Call `draw` with the value now, if there is one, and with each new one. */
  follow(draw, signal) {
    if (this.value) draw(this.value);
    this.addEventListener("change", () => draw(this.value), { signal });
  }
}
