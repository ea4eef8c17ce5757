// How runs and their jobs are shown.

import { chipName } from "../app/series.js";
import { badge, el, hint } from "../shared/dom.js";
import { percent } from "../shared/format.js";
import { table } from "../shared/table.js";

/** @type {Record<JobState, Parameters<typeof badge>[1]>} */
export const JOB_TONES = {
  pending: "plain",
  running: "info",
  succeeded: "good",
  failed: "bad",
  cancelled: "warn",
  skipped: "plain",
};

/** @param {RunSummary} run */
export function runBadges({ official, append_only, purge_reason }) {
  return [
    official ? badge("official", "plain") : badge("unofficial", "info"),
    append_only && badge("append-only", "plain"),
    purge_reason !== null && badge("purged", "bad", purge_reason),
  ];
}

/** @param {RunSummary} run */
export function jobBadges({ jobs }) {
  return Object.entries(jobs).map(([state, count]) =>
    badge(`${count} ${state}`, JOB_TONES[/** @type {JobState} */ (state)]),
  );
}

/** @param {JobCount[]} counts */
export function successRates(counts) {
  const rate = (/** @type {JobCount} */ { succeeded, total }) => (total > 0 ? succeeded / total : null);
  const meter = (/** @type {JobCount} */ count) =>
    el(
      "div",
      { class: "meter" },
      el("span", {}, percent(rate(count))),
      el("div", {}, el("div", { style: `width: ${100 * (rate(count) ?? 0)}%` })),
    );
  /** @type {Column<JobCount>[]} */
  const columns = [
    { title: "Hardware", value: ({ hardware }) => chipName(hardware) },
    { title: "Success rate", value: rate, cell: meter },
    { title: "Succeeded", numeric: true, value: ({ succeeded }) => succeeded },
    { title: "Jobs", numeric: true, value: ({ total }) => total },
  ];
  const ranked = counts.toSorted((a, b) => (rate(b) ?? 0) - (rate(a) ?? 0));
  return [table("Success rate by hardware", columns, ranked), hint("Every try counts, and skipped jobs do not.")];
}
