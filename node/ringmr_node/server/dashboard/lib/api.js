// Requests to the node that served the page, and to no other.

import { admitted, endSession, session } from "./session.js";

const PATIENCE_MS = 20_000; // A poll that hangs on a cut network is given up after so long, and repeated.
const BASE = location.origin + location.pathname.replace(/\/[^/]*$/, ""); // A proxy may add a path.

/** The node answered, with an error. Anything else that is thrown means that it did not. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Whether the same request may well succeed in a moment. */
export const isPassing = (error) => !(error instanceof Refusal) || error.status === 503;

export const messageOf = (error) => (error instanceof Refusal ? error.message : "the node does not answer");

/** A template tag that keeps each inserted name within its part of the address. */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

/** For `Idempotency-Key`. Nodes take all requests that have one key for a single request. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// A double cannot hold every integer. Large ones stay as they were written.
const exactly = (_, value, context) =>
  context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;

const parsed = (text, type) => (type?.startsWith("application/json") ? JSON.parse(text, exactly) : text);

function errorFor(status, value, pass) {
  if (status === 401 && pass && pass === session()) endSession();
  if (!value.error && status >= 502) return new Error("a proxy cannot reach the node");
  return new Refusal(value.error ?? `the node answered ${status}`, status);
}

export async function request(method, address, { body, json, signal, key, pass = session() } = {}) {
  const response = await fetch(BASE + address, {
    method,
    signal,
    body: json ? JSON.stringify(json) : body,
    headers: {
      ...(pass && { Authorization: `Bearer ${pass}` }),
      ...(json && { "Content-Type": "application/json" }),
      ...(key && { "Idempotency-Key": key }),
    },
    // A proxy may need its cookie. But on plain http, a refusal would make the browser ask for a password.
    credentials: admitted || isSecureContext ? "same-origin" : "omit",
    cache: "no-store",
  });
  const value = parsed(await response.text(), response.headers.get("Content-Type"));
  if (response.ok) return value;
  throw errorFor(response.status, value, address !== "/signin" && pass);
}

export const get = (address, ...signals) =>
  request("GET", address, { signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...signals]) });

/** Send `file`, or else receive one. Unlike `fetch`, this tells how far either has come. */
export function transfer(address, file, onProgress, signal) {
  const [xhr, pass] = [new XMLHttpRequest(), session()];
  xhr.open(file ? "PUT" : "GET", BASE + address);
  xhr.responseType = "blob";
  if (pass) xhr.setRequestHeader("Authorization", `Bearer ${pass}`);
  // A browser's guess at the type is no word on the format: Windows calls every CSV file Excel's.
  if (file) xhr.setRequestHeader("Content-Type", "application/octet-stream");
  (file ? xhr.upload : xhr).onprogress = onProgress;
  signal.onabort = () => xhr.abort();
  return new Promise((resolve, reject) => {
    xhr.onload = resolve;
    xhr.onerror = xhr.onabort = () => reject(new Error("the transfer broke off"));
    xhr.send(file);
  }).then(async () => {
    if (xhr.status < 300) return xhr.response;
    throw errorFor(xhr.status, parsed(await xhr.response.text(), xhr.response.type), pass);
  });
}
