// Why a job failed, and the records that it set aside.

import { html } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, failure, listing, quiet, scroller } from "../lib/parts.js";

const { code, div, h3, p, pre } = html;
const BAD_RECORDS_SHOWN = 100;

const hasRecord = ({ record, is_null }) => record != null || is_null;
const placeOf = ({ file, line }) => [file, line != null && `line ${number(line)}`].filter(Boolean).join(", ");

/** Text that is empty or blank is quoted, or nothing would show. */
const recordText = (record, indent) =>
  typeof record === "string" && record.trim() ? record : JSON.stringify(record, null, indent);

const resumeHint = (isMendable) =>
  `Resume runs only what had not finished, with ${isMendable ? "the code as it is now in the form" : "the same code"}.`;

export const failureCard = (status, isMendable) =>
  card(
    "Error",
    null,
    failure(status.error),
    hasRecord(status)
      ? [h3("Failing record ", quiet(placeOf(status))), scroller(pre(recordText(status.record, 2)))]
      : status.file != null && h3("Failing input ", quiet(placeOf(status))),
    status.traceback !== "" && [h3("Traceback"), scroller(pre({ class: "traceback" }, status.traceback))],
    status.resumable && p(quiet(resumeHint(isMendable))),
    status.replayable && p(quiet("To debug it on your machine: "), code(`ringmr replay ${status.id} --pdb`)),
  );

export function badRecordsCard({ bad_records: records, counters }) {
  const count = Math.max(records.length, Number(counters.bad_records) || 0);
  const shown = records.slice(0, BAD_RECORDS_SHOWN);
  const columns = [
    ["Place", placeOf],
    ["Problem", (bad) => bad.message, "prose"],
    ["Record", (bad) => hasRecord(bad) && code(recordText(bad.record)), "prose"],
  ];
  const extent = count > shown.length ? `first ${shown.length} of ${number(count)}` : number(count);
  return (
    shown.length > 0 &&
    card("Records set aside", quiet(extent), div({ class: "set-aside" }, listing(columns, shown)))
  );
}
