// Throughput, cost or energy against what a user feels.

import {
  axisControls,
  axisTitles,
  chosenAxes,
  chosenTier,
  needsPower,
  needsPrice,
  X_TITLES,
  Y_TITLES,
} from "../app/axes.js";
import { flag } from "../app/controls.js";
import { distinct } from "../app/data.js";
import { exportButtons } from "../app/export.js";
import { dominatedArea, leaders } from "../app/leaders.js";
import { isUnsound, pointColumns, withInterval } from "../app/quality.js";
import {
  chosenSubject,
  filterParams,
  heading,
  noPoints,
  pointFilters,
  scopeParams,
  subjectName,
  withSidebar,
} from "../app/selection.js";
import { chipName, deploymentName, isShown, legend, looks, seriesName, swatch } from "../app/series.js";
import { ask } from "../app/source.js";
import { isOn, linkTo, state } from "../app/state.js";
import { chart } from "../shared/chart.js";
import { badge, card, el, empty, hint, notice, panel, toolbar } from "../shared/dom.js";
import { counted, figure } from "../shared/format.js";
import { table } from "../shared/table.js";
import { frontierFigure, PEAK_TEXTS } from "./frontier-chart.js";

/** @param {Overview} overview */
export async function frontierView(overview) {
  const subject = chosenSubject(overview);
  if (!subject) return noPoints();
  const [axes, { quantities }, lookOf] = [chosenAxes(subject), overview, looks(subject.series)];
  const answer = await ask("frontier", {
    ...filterParams(subject),
    ...scopeParams(),
    ...axes,
    tier: chosenTier(overview),
  });
  const { kept, control } = leaders(
    answer.frontiers.filter(({ marks }) => marks.length > 0),
    "Best series per chip",
    (frontier) => dominatedArea(frontier, quantities),
  );
  const placed = placedOf(kept, answer.points).filter(
    ({ series, mark }) => isShown(series) && (mark.optimal || !isOn("only_optimal")),
  );
  const peaks = state().get("peaks") !== "false";
  const options = { axes, quantities, lookOf, logX: isOn("log_x"), logY: isOn("log_y"), peaks, labels: isOn("labels") };

  const title = `${Y_TITLES[axes.y]} against ${X_TITLES[axes.x].toLowerCase()}`;
  const build = () => frontierFigure(placed, options);
  const onClick = (/** @type {unknown} */ id) => (location.hash = linkTo("point", { id: String(id) }));
  const plot = chart(`${title}. The table below has the same points.`, build, {
    height: "clamp(340px, 58vh, 640px)",
    onClick,
  });
  const controls = axisControls(overview, subject, axes);
  const rows = placed.map((each) => exported(each, answer));
  return withSidebar(
    pointFilters(overview, subject, { hasScope: true }),
    heading(subjectName(subject), `${title}. ${direction(axes, quantities)}`),
    gaps(answer),
    panel(
      toolbar(
        controls.y,
        controls.tokens,
        controls.x,
        controls.stat,
        needsPrice(axes.y) && controls.tier,
        placed.length > 0 &&
          exportButtons(
            `${subjectName(subject)}: ${title}`,
            `frontier-${subject.model}-${subject.workload}`,
            rows,
            build,
          ),
      ),
      toolbar(
        flag("Log x", "log_x"),
        flag("Log y", "log_y"),
        flag("Optimal points only", "only_optimal"),
        flag("Peaks", "peaks", peaks),
        flag("Concurrency labels", "labels"),
        control,
      ),
      kept.length === 0
        ? empty("No points to show", "Clear a filter, or choose another date or other axes.")
        : [
            plot,
            legend(
              kept.map(({ series }) => series),
              lookOf,
              plot,
            ),
            hint(key(placed, peaks), priceDates(kept)),
          ],
    ),
    placed.length > 0 && card(counted(placed.length, "point"), table("Points", columns(options), placed)),
  );
}

/**
 * @param {Frontier[]} frontiers
 * @param {Point[]} points
 * @returns {Placed[]}
 */
function placedOf(frontiers, points) {
  const byId = new Map(points.map((point) => [point.id, point]));
  return frontiers.flatMap(({ series, marks }) =>
    marks.map((mark) => ({ series, mark, point: /** @type {Point} */ (byId.get(mark.point)) })),
  );
}

/**
 * @param {Axes} axes
 * @param {Quantities} quantities
 */
function direction({ x, y }, quantities) {
  const [up, right] = [quantities[y].higher_is_better, quantities[x].higher_is_better];
  return `Better is ${up ? "up" : "down"} and to the ${right ? "right" : "left"}.`;
}

/**
 * Explains the signs that the chart has.
 * @param {Placed[]} placed
 * @param {boolean} peaks
 */
function key(placed, peaks) {
  /** @type {[(each: Placed) => unknown, string][]} */
  const signs = [
    [() => true, "Click a point for its page."],
    [({ mark }) => !mark.optimal, "Faint points are beaten by others of their series."],
    [
      ({ mark }) => peaks && mark.peak,
      "A ring marks a topology's highest throughput, and is thin if no higher concurrency was tried.",
    ],
    [({ mark }) => mark.x_interval ?? mark.y_interval, "Bars are 95% intervals."],
    [({ point }) => isUnsound(point), "Crossed-out points are invalid or client-bound."],
    [({ series }) => series.simulated, "Hollow points are simulated."],
    [({ series }) => series.unofficial_run !== null, "Stars are unofficial."],
  ];
  return signs.filter(([applies]) => placed.some(applies)).map(([, text]) => `${text} `);
}

/** @param {Frontier[]} frontiers */
function priceDates(frontiers) {
  const dates = distinct(
    frontiers.flatMap(({ axes, price }) => ((needsPrice(axes.y) || needsPower(axes.y)) && price.date) || []),
  );
  return dates.length > 0 && `Prices and power are those of ${dates.join(", ")}.`;
}

/**
 * Says what the chart lacks, and why.
 * @param {Answers["frontier"]} answer
 */
function gaps({ axes, frontiers, omitted }) {
  const unplaced = frontiers.reduce((sum, frontier) => sum + frontier.unplaced, 0);

  const lacks = (/** @type {Frontier} */ { price }) =>
    needsPrice(axes.y) ? price.dollars_per_gpu_hour === null : needsPower(axes.y) && price.all_in_kw === null;
  const chips = distinct(frontiers.filter(lacks).map(({ series }) => chipName(series.hardware)));
  const advice = [
    ` The table of prices and power lacks ${chips.join(", ")}; replace it with `,
    el("code", {}, "--prices"),
    ".",
  ];
  return [
    unplaced > 0 &&
      notice(
        "info",
        `Not shown for want of a figure on these axes: ${counted(unplaced, "point")}.`,
        chips.length > 0 && advice,
      ),
    omitted > 0 &&
      notice(
        "warn",
        `There are too many points to draw. Left out, beaten ones first: ${figure(omitted)}. Narrow the filters to see all.`,
      ),
  ];
}

/**
 * @param {import("./frontier-chart.js").Options} options
 * @returns {Column<Placed>[]}
 */
function columns({ axes, quantities, lookOf }) {
  const titles = axisTitles(axes, quantities);
  /** @type {(name: "x" | "y") => Column<Placed>} */
  const onAxis = (name) => ({
    title: titles[name],
    numeric: true,
    value: ({ mark }) => mark[name],
    cell: ({ mark }) => withInterval(mark[name], mark[`${name}_interval`]),
  });
  return [
    {
      title: "Series",
      value: ({ series }) => seriesName(series),
      cell: ({ series }) => [swatch(lookOf(series)), deploymentName(series)],
    },
    ...pointColumns(onAxis("y"), onAxis("x"), {
      title: "Standing",
      value: ({ mark }) => -2 * Number(mark.optimal) - Number(mark.peak !== null),
      cell: ({ mark }) => [
        mark.optimal && badge("optimal", "info"),
        mark.peak && badge("peak", "plain", PEAK_TEXTS[mark.peak]),
      ],
    }),
  ];
}

/**
 * @param {Placed} placed
 * @param {Answers["frontier"]} answer
 */
function exported({ mark, point }, { axes, tier }) {
  const { id, run, date, official, simulated, model, workload, hardware, framework, precision, spec_method } = point;
  const { layout, gpus, conc, error_rate, valid, client_bound } = point;
  const onAxis = (/** @type {"x" | "y"} */ name, /** @type {string} */ column) => ({
    [column]: mark[name],
    [`${column}_low`]: mark[`${name}_interval`]?.low ?? null,
    [`${column}_high`]: mark[`${name}_interval`]?.high ?? null,
  });
  return {
    ...{ id, run, date, official, simulated, model, workload, hardware, framework, precision, spec_method },
    ...{ layout, gpus, conc, ...onAxis("x", `${axes.stat}_${axes.x}`), ...onAxis("y", axes.y), tokens: axes.tokens },
    ...{
      tier: needsPrice(axes.y) ? tier : null,
      optimal: mark.optimal,
      peak: mark.peak,
      error_rate,
      valid,
      client_bound,
    },
    warnings: [...point.invalid_reasons, ...point.warnings.map(({ message }) => message)].join(" | "),
  };
}
