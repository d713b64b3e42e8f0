// The browser's session. It is kept in storage that only this origin, port included, can read.

const KEY = "ringmr.session";

/** Whether something between the browser and the node adds the token. */
export const admitted = "admitted" in document.body.dataset;

export const session = () => localStorage.getItem(KEY);
export const keepSession = (value) => localStorage.setItem(KEY, value);

export function signOut() {
  localStorage.removeItem(KEY);
  location.reload();
}

/** The ticket of a sign-in link, which this takes out of the address bar. */
export function takeTicket() {
  const ticket = location.hash.slice(1);
  if (!ticket.startsWith("ticket.")) return null;
  history.replaceState(null, "", "/");
  return ticket;
}

// Other tabs follow a sign-in or a sign-out.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === KEY && !(oldValue && newValue)) location.reload();
});
