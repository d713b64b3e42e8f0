// Requests to the node that served the page, and to no other.

import { admitted, session, signOut } from "./session.js";

/** The node answered, with an error. Anything else that is thrown means that it did not. */
export class Refusal extends Error {}

/** A template tag that keeps each inserted name within its part of the address. */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

// A double cannot hold every integer. Large ones stay as they were written.
const exactly = (_, value, context) =>
  context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;

export async function request(method, address, { body, json, signal } = {}) {
  const response = await fetch(location.origin + address, {
    method,
    signal,
    body: json ? JSON.stringify(json) : body,
    headers: {
      ...(session() && { Authorization: `Bearer ${session()}` }),
      ...(json && { "Content-Type": "application/json" }),
    },
    // With none, a refusal does not make the browser ask for a password of its own.
    credentials: admitted ? "same-origin" : "omit",
    cache: "no-store",
  });
  const text = await response.text();
  const value = response.headers.get("Content-Type")?.startsWith("application/json")
    ? JSON.parse(text, exactly)
    : text;
  if (response.ok) return value;
  if (response.status === 401 && address !== "/signin" && session()) signOut();
  throw new Refusal(value.error ?? `the node answered ${response.status}`);
}

export const get = (address, signal) => request("GET", address, { signal });

export const messageOf = (error) => (error instanceof Refusal ? error.message : "the node does not answer");
