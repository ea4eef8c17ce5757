// How each series changed over time at one interactivity, or at another x.

import {
  axisControls,
  axisTitles,
  chosenAxes,
  chosenTier,
  needsPrice,
  typicalX,
  X_TITLES,
  Y_TITLES,
} from "../app/axes.js";
import { changeList } from "../app/changelog.js";
import { flag, numberField } from "../app/controls.js";
import { exportButtons } from "../app/export.js";
import { leaders } from "../app/leaders.js";
import {
  chosenSubject,
  filterParams,
  heading,
  noPoints,
  pointFilters,
  subjectName,
  withSidebar,
} from "../app/selection.js";
import { isShown, legend, looks, seriesName, swatch } from "../app/series.js";
import { ask } from "../app/source.js";
import { isOn, linkTo, pin, positiveNumber } from "../app/state.js";
import { seriesTrace, simulationLabel } from "../app/traces.js";
import { axis, chart, hoverText, logScale } from "../shared/chart.js";
import { card, el, empty, hint, notice, panel, toolbar } from "../shared/dom.js";
import { figure } from "../shared/format.js";
import { table } from "../shared/table.js";
import { colour } from "../shared/theme.js";

/** @typedef {{ series: Series, step: Step, change: number | null }} Row */
/** @typedef {(series: Series) => import("../app/series.js").Look} LookOf */

const DAY_MS = 86_400_000;

/** @param {Overview} overview */
export async function historyView(overview) {
  const subject = chosenSubject(overview);
  if (!subject) return noPoints();
  const [axes, { quantities }, lookOf] = [chosenAxes(subject), overview, looks(subject.series)];
  const params = { ...filterParams(subject), ...axes, tier: chosenTier(overview) };
  const at = positiveNumber("at") ?? typicalX(await ask("frontier", params), quantities);
  pin({ at });
  const { histories, omitted } = at === null ? { histories: [], omitted: 0 } : await ask("history", { ...params, at });
  const reaching = histories.filter(({ steps }) => steps.some(({ y }) => y !== null));
  const length = (/** @type {SeriesHistory} */ { steps }) => steps.filter(({ y }) => y !== null).length;
  const { kept, control } = leaders(reaching, "Longest history per chip", length);
  const shown = kept.filter(({ series }) => isShown(series));
  const rows = rowsOf((kept === reaching ? histories : kept).filter(({ series }) => isShown(series)));

  const [xUnit, yUnit] = [quantities[axes.x].unit, quantities[axes.y].unit];
  const title = `${Y_TITLES[axes.y]} at a ${axes.stat} ${X_TITLES[axes.x].toLowerCase()} of ${figure(at)} ${xUnit}`;
  const yTitle = axisTitles(axes, quantities).y;
  const build = () => historyFigure(shown, lookOf, yTitle, yUnit, subject.dates[0] ?? "");
  const onClick = (/** @type {unknown} */ date) =>
    (location.hash = linkTo("frontier", { as_of: String(date), run: null }));
  const plot = chart(`${title}, by date. The table below has the same.`, build, {
    height: "clamp(320px, 52vh, 560px)",
    onClick,
  });
  const controls = axisControls(overview, subject, axes);
  const exported = rows.map(({ series: { unofficial_run, ...series }, step }) => ({
    ...{ date: step.date, ...series, [`${axes.stat}_${axes.x}`]: at, [axes.y]: step.y, tokens: axes.tokens },
    ...{ runs: step.runs.join(" | "), images: step.images.join(" | "), changes: descriptions(step).join(" | ") },
  }));
  return withSidebar(
    pointFilters(overview, subject, { hasScope: false }),
    heading(subjectName(subject), at !== null && `${title}, over time.`),
    subject.dates.length === 1 &&
      notice("info", "There are results of only one day so far. Each later sweep adds a step."),
    omitted > 0 &&
      notice(
        "warn",
        `There are too many steps to draw. Left out, oldest first: ${figure(omitted)}. Narrow the filters to see all.`,
      ),
    panel(
      toolbar(
        controls.y,
        controls.tokens,
        controls.x,
        controls.stat,
        numberField(`At (${xUnit})`, "at"),
        needsPrice(axes.y) && controls.tier,
        shown.length > 0 &&
          exportButtons(
            `${subjectName(subject)}: ${title}`,
            `history-${subject.model}-${subject.workload}`,
            exported,
            build,
          ),
      ),
      toolbar(flag("Log y", "log_y"), control),
      reaching.length === 0
        ? empty("No history to show", "It needs official results whose frontier spans the chosen value.")
        : [
            plot,
            legend(
              kept.map(({ series }) => series),
              lookOf,
              plot,
            ),
            hint(
              "Values are interpolated on each day's frontier, at today's prices. A line breaks " +
                "where the frontier did not span the chosen value, and ends where a newer run replaced it. " +
                "Outlined points have an entry in the changelog. Click a point for that day's frontier.",
            ),
          ],
    ),
    rows.length > 0 && card("What changed", table("Changes", columns(lookOf, yUnit, xUnit), rows)),
  );
}

/** @param {Step} step */
function descriptions({ changes }) {
  return changes.flatMap(({ description }) => description);
}

/**
 * From the newest, each with its change from the series' last value.
 * @param {SeriesHistory[]} histories
 * @returns {Row[]}
 */
function rowsOf(histories) {
  const rows = histories.flatMap(({ series, steps }) => {
    /** @type {number | null} */
    let before = null;
    return steps.map((step) => {
      const change = before && step.y !== null ? step.y / before - 1 : null;
      before = step.y ?? before;
      return { series, step, change };
    });
  });
  return rows.sort((a, b) => b.step.date.localeCompare(a.step.date));
}

/**
 * @param {SeriesHistory[]} histories
 * @param {LookOf} lookOf
 * @param {string} yTitle
 * @param {string} unit
 * @param {string} lastDate A value holds until the next, or until this date.
 * @returns {Figure}
 */
function historyFigure(histories, lookOf, yTitle, unit, lastDate) {
  const data = histories.flatMap(({ series, steps }) => {
    const base = seriesTrace(series, lookOf(series));
    const { color, width } = base.marker.line;
    const outline = {
      color: steps.map(({ changes }) => (changes.length > 0 ? colour("text") : color)),
      width: steps.map(({ changes }) => (changes.length > 0 ? 2 : width)),
    };
    const describe = (/** @type {Step} */ step) =>
      hoverText(
        seriesName(series),
        `${step.date}: ${figure(step.y)} ${unit}`,
        ...step.images.slice(0, 2),
        ...descriptions(step).slice(0, 4),
      );
    /** @type {Trace} */
    const held = {
      ...base,
      mode: "lines",
      x: steps.flatMap(({ date }, index) => [date, steps[index + 1]?.date ?? lastDate]),
      y: steps.flatMap(({ y }) => [y, y]),
      hoverinfo: "skip",
      showlegend: false,
    };
    /** @type {Trace} */
    const changed = {
      ...base,
      x: steps.map(({ date }) => date),
      y: steps.map(({ y }) => y),
      customdata: steps.map(({ date }) => date),
      hovertext: steps.map(describe),
      mode: "markers",
      marker: { ...base.marker, line: outline },
    };
    return [held, changed];
  });
  const steps = histories.flatMap((history) => history.steps);
  const times = [...new Set([lastDate, ...steps.map(({ date }) => date)])].map(Date.parse);
  // Left alone, plotly.js divides a few days into hours.
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const byDay =
    last - first < 6 * DAY_MS
      ? { dtick: DAY_MS, range: [first - DAY_MS, last + DAY_MS].map((time) => new Date(time).toISOString()) }
      : {};
  return {
    data,
    layout: {
      xaxis: axis("Date", { type: "date", ...byDay }),
      yaxis: axis(yTitle, isOn("log_y") ? logScale(steps.flatMap(({ y }) => y ?? [])) : { rangemode: "tozero" }),
      showlegend: false,
      margin: { t: 26, r: 16, b: 44, l: 56 },
      annotations: simulationLabel(histories.map(({ series }) => series)),
    },
  };
}

/**
 * @param {LookOf} lookOf
 * @param {string} yUnit
 * @param {string} xUnit
 * @returns {Column<Row>[]}
 */
function columns(lookOf, yUnit, xUnit) {
  const signed = new Intl.NumberFormat("en-US", {
    style: "percent",
    signDisplay: "exceptZero",
    minimumFractionDigits: 1,
  });
  const value = (/** @type {Row} */ { step: { y, x_range } }) => {
    if (y !== null) return figure(y);
    return el("small", {}, x_range ? `only at ${[...new Set(x_range.map(figure))].join(" to ")} ${xUnit}` : "replaced");
  };
  const runLink = (/** @type {string} */ id) => el("div", {}, el("a", { href: linkTo("run", { id }) }, id));
  return [
    { title: "Date", value: ({ step }) => step.date },
    {
      title: "Series",
      value: ({ series }) => seriesName(series),
      cell: ({ series }) => [swatch(lookOf(series)), seriesName(series)],
    },
    { title: yUnit, numeric: true, value: ({ step }) => step.y, cell: value },
    {
      title: "Change",
      numeric: true,
      value: ({ change }) => change,
      cell: ({ change }) => (change === null ? figure(null) : signed.format(change)),
    },
    { title: "Run", value: ({ step }) => step.runs[0], cell: ({ step }) => step.runs.map(runLink) },
    {
      title: "Changelog and image",
      value: ({ step }) => descriptions(step)[0],
      cell: ({ step }) =>
        el("div", { class: "wraps" }, changeList(step.changes), el("small", {}, step.images.join(", "))),
    },
  ];
}
