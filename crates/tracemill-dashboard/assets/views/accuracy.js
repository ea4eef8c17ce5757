// The latest scores of a model on a task, against their threshold.

import { overlayChoices, select } from "../app/controls.js";
import { distinct, groups } from "../app/data.js";
import { exportButtons } from "../app/export.js";
import { seriesOf } from "../app/metrics.js";
import { deploymentFilters, deploymentParams, heading, overlayFirst, withSidebar } from "../app/selection.js";
import { deploymentName, seriesName } from "../app/series.js";
import { ask } from "../app/source.js";
import { linkTo, oneOf, state } from "../app/state.js";
import { simulationLabel } from "../app/traces.js";
import { axis, chart, hoverText, rowAxis } from "../shared/chart.js";
import { badge, card, el, empty, hint, notice, panel, toolbar } from "../shared/dom.js";
import { counted, figure, percent } from "../shared/format.js";
import { table } from "../shared/table.js";
import { colour, seriesColour } from "../shared/theme.js";

const MAX_EVALS = 2000;

/** @param {Overview} overview */
export async function accuracyView({ evals: subjects }) {
  // The model may be one that has points and no evals. The heading names the one that is shown.
  const models = distinct(subjects.map((subject) => subject.model));
  const ofModel = subjects.filter(
    (subject) => subject.model === (oneOf("eval_model", models) ?? oneOf("model", models) ?? models[0]),
  );
  const subject = ofModel.find(({ task }) => task === state().get("task")) ?? ofModel[0];
  if (!subject)
    return empty("No evals yet", "Run one with ", el("code", {}, "tracemill eval"), " or in a sweep, and ingest it.");
  const { model, task } = subject;
  if (!subject.has_official) overlayFirst(subject.unofficial_runs);
  const params = { model, task, overlay: state().getAll("overlay"), limit: MAX_EVALS };
  const [all, { items: evals, total }] = await Promise.all([
    ask("evals", params),
    ask("evals", { ...params, ...deploymentParams() }),
  ]);

  const failed = evals.filter(({ passed }) => !passed).length;
  const rows = groups(
    evals.filter(({ score }) => score !== null),
    nameOf,
  ).sort((a, b) => nameOf(a[0]).localeCompare(nameOf(b[0])));
  const build = (/** @type {number} */ width) => scoreFigure(rows, width);
  const exported = evals.map(({ topology, metrics, ...flat }) => ({
    ...flat,
    em_flexible: metrics.em_flexible ?? null,
    n_eff: metrics.n_eff ?? null,
  }));
  /** @type {(value: string) => [string, string]} */
  const same = (value) => [value, value];
  return withSidebar(
    [
      select("Model", "eval_model", model, models.map(same), { task: null }),
      select(
        "Task",
        "task",
        task,
        ofModel.map((each) => same(each.task)),
      ),
      overlayChoices(subject.unofficial_runs),
      deploymentFilters(all.items),
    ],
    heading(
      `${model}, ${task}`,
      "The latest scores of each deployment.",
      evals.length > 0 &&
        (failed > 0
          ? badge(`${failed} of ${counted(evals.length, "eval")} failed`, "bad")
          : badge("all passed", "good")),
    ),
    total > evals.length &&
      notice("warn", `Only the newest ${figure(evals.length)} of ${figure(total)} are shown. Narrow the filters.`),
    evals.length === 0 && empty("No evals to show", "Clear a filter, or overlay a run."),
    rows.length > 0 &&
      panel(
        toolbar(
          el("h2", {}, "Scores"),
          exportButtons(`${model}, ${task}`, `accuracy-${model}-${task}`, exported, build),
        ),
        chart("Scores by deployment. The table below has the same.", build, { height: `${110 + 32 * rows.length}px` }),
        hint(
          "Each point is one eval, with its standard error. The dashed line is the threshold, which each of an eval's scores must reach. Crosses failed.",
        ),
      ),
    evals.length > 0 &&
      card(
        counted(evals.length, "eval"),
        table(
          "Evals",
          COLUMNS,
          evals.toSorted((a, b) => Number(a.passed) - Number(b.passed)),
        ),
      ),
  );
}

/** @param {Eval} each */
function nameOf(each) {
  return seriesName(seriesOf(each, ""));
}

/**
 * A score below the threshold must not read as equal to it.
 * @param {number | null | undefined} score
 * @param {number} threshold
 */
function scorePercent(score, threshold) {
  const misleads = score != null && score < threshold && percent(score) === percent(threshold);
  return misleads ? `${(Math.floor(score * 1e4) / 100).toFixed(2)}%` : percent(score);
}

/** @param {Eval} each */
function scoreText({ score, score_se, threshold }) {
  return scorePercent(score, threshold) + (score_se === null ? "" : ` ± ${(100 * score_se).toFixed(1)}`);
}

/**
 * @param {[Eval, ...Eval[]][]} rows
 * @param {number} width
 * @returns {Figure}
 */
function scoreFigure(rows, width) {
  // The evals of one row are spread over its height, so that none hides another.
  const dots = rows.flatMap((evals, row) =>
    evals.map((each, index) => ({ each, y: row + 0.6 * ((index + 0.5) / evals.length - 0.5) })),
  );
  /** @type {(passed: boolean, color: string) => Trace} */
  const trace = (passed, color) => {
    const kept = dots.filter(({ each }) => each.passed === passed);
    return {
      type: "scatter",
      mode: "markers",
      name: passed ? "Passed" : "Failed",
      x: kept.map(({ each }) => each.score),
      y: kept.map(({ y }) => y),
      error_x: { type: "data", array: kept.map(({ each }) => each.score_se ?? 0), color, thickness: 1, width: 0 },
      marker: { color, size: passed ? 7 : 10, symbol: passed ? "circle" : "x" },
      hovertext: kept.map(({ each }) =>
        hoverText(
          nameOf(each),
          `${each.layout}, concurrency ${figure(each.conc)}`,
          `${scoreText(each)} on ${each.date}`,
        ),
      ),
      hoverinfo: "text",
    };
  };
  const thresholds = [...new Set(dots.map(({ each }) => each.threshold))];
  const line = /** @type {const} */ ({ color: colour("muted"), width: 1.5, dash: "dash" });
  return {
    data: [trace(true, seriesColour(0)), trace(false, colour("bad"))],
    layout: {
      xaxis: axis("Score (% correct)", { tickformat: "~%", nticks: Math.floor(width / 110) + 1 }),
      yaxis: rowAxis(
        rows.map(([first]) => nameOf(first)),
        width,
      ),
      shapes: thresholds.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line })),
      showlegend: false,
      margin: { t: 26, r: 16, b: 44, l: 8 },
      annotations: simulationLabel(dots.map(({ each }) => each)),
    },
  };
}

/** @type {Column<Eval>[]} */
const COLUMNS = [
  { title: "Deployment", value: deploymentName },
  { title: "Layout", value: (each) => each.layout },
  { title: "Conc.", numeric: true, value: (each) => each.conc },
  { title: "Score", numeric: true, value: (each) => each.score, cell: scoreText },
  {
    title: "Flexible match",
    numeric: true,
    value: (each) => each.metrics.em_flexible,
    cell: (each) => scorePercent(each.metrics.em_flexible, each.threshold),
  },
  { title: "Threshold", numeric: true, value: (each) => each.threshold, cell: (each) => percent(each.threshold) },
  {
    title: "Verdict",
    value: (each) => Number(each.passed),
    cell: ({ passed, simulated, official }) => [
      passed ? badge("passed", "good") : badge("failed", "bad"),
      simulated && badge("simulated", "warn"),
      !official && badge("unofficial", "info"),
    ],
  },
  { title: "Date", value: (each) => each.date },
  {
    title: "Samples",
    numeric: true,
    value: (each) => each.samples,
    cell: ({ id, samples }) =>
      samples > 0 ? el("a", { href: linkTo("samples", { id }) }, counted(samples, "sample")) : figure(null),
  },
];
