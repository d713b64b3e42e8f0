// Filling the Submit page from elsewhere. A sample replaces only another sample, and never a user's own text.

import { WORD_COUNT } from "../data/samples.js";
import { draft, keepDraft } from "../lib/draft.js";
import { notify } from "../lib/notices.js";

if (!("source" in draft)) keepDraft({ source: WORD_COUNT, sourceSample: WORD_COUNT });

/** Whether the user has typed something of their own into `source` or `query`. */
export const isEdited = (field) => Boolean(draft[field]?.trim()) && draft[field] !== draft[`${field}Sample`];

export const useSample = (field, text) => keepDraft({ [field]: text, [`${field}Sample`]: text });

/** The output was chosen for the input before, and must not be overwritten from this one unawares. */
export function offerJob(input, source) {
  if (input !== draft.input) keepDraft({ input, out: "", overwrite: false });
  keepDraft({ job: null });
  if (!isEdited("source")) useSample("source", source);
  else notify("notice", "Your job file is kept. “Use a sample” replaces it with one for this input.");
}

export function offerQuery(query) {
  if (isEdited("query") && !confirm("Replace the query that you have typed?")) return;
  keepDraft({ sql: null });
  useSample("query", query);
}
