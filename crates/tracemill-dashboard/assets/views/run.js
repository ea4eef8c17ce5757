// One run or sweep: the state of each job, and its points.

import { changeList } from "../app/changelog.js";
import { groups } from "../app/data.js";
import { summaryColumns } from "../app/quality.js";
import { FRESH_START, heading, subjectName } from "../app/selection.js";
import { chipName, deploymentName } from "../app/series.js";
import { ask, askIfHeld } from "../app/source.js";
import { linkTo, state } from "../app/state.js";
import { badge, card, el, facts, hint, notice, outsideLink, toolbar } from "../shared/dom.js";
import { counted, figure, moment } from "../shared/format.js";
import { table } from "../shared/table.js";
import { JOB_TONES, jobBadges, runBadges, successRates } from "./jobs.js";

const MAX_POINTS = 2000;

export async function runView() {
  const run = await ask("run", { id: state().get("id") });
  return [
    heading(run.name ?? `Run ${run.id}`, null, [runBadges(run), jobBadges(run)]),
    run.purge_reason !== null && notice("bad", `This run is purged: ${run.purge_reason}`),
    el(
      "div",
      { class: "grid" },
      card(
        "Run",
        facts([
          ["Id", run.id],
          ["Kind", run.kind],
          ["Date", run.date],
          ["Started", moment(run.started_at)],
          ["Attempt", run.last_attempt],
          ["Branch", run.branch],
          ["Commit", run.commit],
          ["Link", run.url && outsideLink(run.url)],
          ["Holds", `${counted(run.points, "point")}, ${counted(run.evals, "eval")}`],
        ]),
      ),
      run.job_counts.length > 0 && card("Success rate by hardware", successRates(run.job_counts)),
      run.changelog.length > 0 && card("Changelog", changeList(run.changelog)),
    ),
    run.planned.length > 0 && card(counted(run.planned.length, "job"), table("Jobs", JOB_COLUMNS, run.planned)),
    await points(run),
  ];
}

/** @type {Column<Job>[]} */
const JOB_COLUMNS = [
  { title: "Job", value: (job) => job.name, cell: (job) => el("div", { class: "wraps" }, job.name) },
  { title: "State", value: (job) => job.state, cell: (job) => badge(job.state, JOB_TONES[job.state]) },
  { title: "Kind", value: (job) => (job.is_eval ? "eval" : "point") },
  { title: "Hardware", value: (job) => chipName(job.hardware) },
  { title: "Conc.", numeric: true, value: (job) => job.concurrency },

  { title: "Retries", numeric: true, value: (job) => job.retries },
  {
    title: "Outcome",
    value: (job) => job.reason,
    cell: ({ points, reason, log_excerpt }) =>
      el(
        "div",
        { class: "wraps" },
        points.map((id) => [el("a", { href: linkTo("point", { id }) }, "Point"), " "]),
        reason,
        log_excerpt.length > 0 && el("details", {}, el("summary", {}, "Log"), el("pre", {}, log_excerpt.join("\n"))),
      ),
  },
];

/**
 * A card for each model and workload.
 * @param {Sweep} run
 */
async function points(run) {
  const answer = await askIfHeld("points", { run: run.id, limit: MAX_POINTS });
  if (!answer) return notice("info", "This report had no room for the points of this run.");
  const cards = groups(answer.items, subjectName).map((points) => {
    const { model, workload } = points[0];
    /** @type {Column<{ point: Point }>[]} */
    const columns = [
      { title: "Deployment", value: ({ point }) => deploymentName(point) },
      ...summaryColumns(points[0]),
    ];
    const link = (/** @type {Params} */ scope, /** @type {string} */ text) =>
      el("a", { href: linkTo("frontier", { ...FRESH_START, model, workload, ...scope }) }, text);
    return card(
      subjectName(points[0]),
      toolbar(
        link({ run: run.id }, "Show its frontier"),
        !run.official && link({ overlay: run.id }, "Lay it over the latest"),
      ),
      table(
        "Points",
        columns,
        points.map((point) => ({ point })),
      ),
    );
  });
  return [
    cards,
    answer.total > MAX_POINTS &&
      hint(`These are the first ${figure(MAX_POINTS)} of ${counted(answer.total, "point")}.`),
  ];
}
