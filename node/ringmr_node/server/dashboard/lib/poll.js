// Polling that is gentle on the nodes: one request at a time, less often when slow, never while hidden.

const REST_FACTOR = 5; // A poll rests at least so many times as long as its last round took,
const REST_MS_MAX = 5000; // up to this.

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const visibilityChange = () =>
  new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));

/** Repeat `round`, which returns the seconds until the next one. Gives a function that skips that wait. */
export function poll(round, signal) {
  let hurry;
  async function repeat() {
    while (!signal?.aborted) {
      if (document.hidden) {
        await visibilityChange();
        continue;
      }
      const began = performance.now();
      const hurried = new Promise((wake) => (hurry = wake));
      const seconds = await round();
      const rest = Math.min(REST_FACTOR * (performance.now() - began), REST_MS_MAX);
      await Promise.race([hurried, sleep(Math.max(seconds * 1000, rest))]);
    }
  }
  repeat();
  return () => hurry?.();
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
