// What was typed into Submit, and what that started. It outlasts a reload and a new sign-in, but not the tab.

const KEY = "ringmr.draft";

export const draft = JSON.parse(sessionStorage.getItem(KEY)) ?? {};

export function keepDraft(changes) {
  Object.assign(draft, changes);
  try {
    sessionStorage.setItem(KEY, JSON.stringify(draft));
  } catch {
    forgetDraft(); // It is past the browser's quota, and an older one must not come back in its place.
  }
}

export const forgetDraft = () => sessionStorage.removeItem(KEY);
