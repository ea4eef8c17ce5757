// All runs, and how often jobs succeed on each chip.

import { offset, pager, select } from "../app/controls.js";
import { heading } from "../app/selection.js";
import { ask } from "../app/source.js";
import { linkTo, oneOf } from "../app/state.js";
import { card, el, empty, hint, toolbar } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { table } from "../shared/table.js";
import { jobBadges, runBadges, successRates } from "./jobs.js";

const PAGE = 50;
const DAYS = ["3", "7", "30", "90"];

export async function sweepsView() {
  const days = oneOf("days", DAYS);
  const [runs, reliability] = await Promise.all([
    ask("runs", { offset: offset(), limit: PAGE }),
    ask("reliability", { days }),
  ]);
  /** @type {[string, string][]} */
  const periods = DAYS.map((count) => [count, `Last ${count} days`]);
  return [
    heading("Sweeps", "Every run that was ingested, and what became of its jobs."),
    card(
      "Success rate by hardware",
      toolbar(select("Period", "days", days ?? "", [["", "All time"], ...periods])),
      reliability.items.length > 0 ? successRates(reliability.items) : hint("No jobs ran in this period."),
    ),
    runs.total === 0
      ? empty("No runs yet", "A sweep adds itself to the store.")
      : card(
          counted(runs.total, "run"),
          table("Runs", COLUMNS, runs.items),
          pager(PAGE, runs.items.length, offset() + PAGE < runs.total),
        ),
  ];
}

/** @type {Column<RunSummary>[]} */
const COLUMNS = [
  { title: "Date", value: (run) => run.date },
  {
    title: "Run",
    value: (run) => run.name ?? run.id,
    cell: ({ id, name }) => el("a", { href: linkTo("run", { id }) }, name ?? id),
  },
  { title: "Kind", value: (run) => run.kind },
  { title: "Standing", value: (run) => Number(run.official), cell: runBadges },
  { title: "Points", numeric: true, value: (run) => run.points },
  { title: "Evals", numeric: true, value: (run) => run.evals },
  { title: "Jobs", value: (run) => run.jobs.failed ?? 0, cell: jobBadges },
];
