// The browser's session. It is kept in storage that only this origin, port included, can read.

const KEY = "ringmr.session";

/** Whether something between the browser and the node adds the token. */
export const admitted = "admitted" in document.body.dataset;

export const session = () => localStorage.getItem(KEY);
export const keepSession = (value) => localStorage.setItem(KEY, value);

export function endSession() {
  localStorage.removeItem(KEY);
  location.reload();
}

// Other tabs follow a sign-in or a sign-out.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === KEY && !(oldValue && newValue)) location.reload();
});
