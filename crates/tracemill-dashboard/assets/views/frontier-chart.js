// The chart of the frontier view.

import { axisTitles } from "../app/axes.js";
import { groups } from "../app/data.js";
import { cautions, isUnsound, pointName, verdictText } from "../app/quality.js";
import { seriesName } from "../app/series.js";
import { seriesTrace, simulationLabel } from "../app/traces.js";
import { axis, hoverText, logScale } from "../shared/chart.js";
import { figure, percent, range } from "../shared/format.js";
import { colour } from "../shared/theme.js";

/**
 * @typedef {object} Options
 * @property {Axes} axes
 * @property {Quantities} quantities
 * @property {(series: Series) => import("../app/series.js").Look} lookOf
 * @property {boolean} logX
 * @property {boolean} logY
 * @property {boolean} peaks
 * @property {boolean} labels
 */

export const PEAK_TEXTS = { reached: "peak", at_last_point: "peak, still rising" };

/**
 * @param {Placed[]} placed
 * @param {Options} options
 * @returns {Figure}
 */
export function frontierFigure(placed, options) {
  const titles = axisTitles(options.axes, options.quantities);
  const scale = (/** @type {"x" | "y"} */ name, /** @type {boolean} */ isLog) =>
    axis(titles[name], isLog ? logScale(placed.map(({ mark }) => mark[name])) : { rangemode: "tozero" });
  return {
    data: groups(placed, ({ series }) => seriesName(series)).flatMap((group) => traces(group, options)),
    layout: {
      xaxis: scale("x", options.logX),
      yaxis: scale("y", options.logY),
      showlegend: false,
      margin: { t: 26, r: 16, b: 44, l: 56 },
      annotations: simulationLabel(placed.map(({ series }) => series)),
    },
  };
}

/**
 * @param {[Placed, ...Placed[]]} placed Of one series.
 * @param {Options} options
 * @returns {Trace[]}
 */
function traces(placed, options) {
  const base = seriesTrace(placed[0].series, options.lookOf(placed[0].series));
  const color = base.line.color;
  /** @type {(keep: (each: Placed) => unknown, style: (kept: Placed[]) => Trace) => Trace[]} */
  const layer = (keep, style) => {
    const kept = placed.filter(keep);
    const position = { x: kept.map(({ mark }) => mark.x), y: kept.map(({ mark }) => mark.y) };
    return kept.length > 0 ? [{ ...base, mode: "markers", showlegend: false, ...position, ...style(kept) }] : [];
  };
  /** @type {(kept: Placed[]) => Trace} */
  const described = (kept) => ({
    customdata: kept.map(({ point }) => point.id),
    hovertext: kept.map((each) => description(each, options)),
    error_x: errorBars(kept, "x", color),
    error_y: errorBars(kept, "y", color),
  });
  /** @type {(symbol: string, color: string, size: number, width: number) => () => Trace} */
  const sign = (symbol, color, size, width) => () => ({
    hoverinfo: "skip",
    marker: { symbol, color, size, line: { color, width } },
  });
  return [
    layer(
      ({ mark }) => !mark.optimal,
      (kept) => ({ ...described(kept), marker: { ...base.marker, size: base.marker.size - 2, opacity: 0.4 } }),
    ),
    layer(
      ({ mark }) => mark.optimal,
      (kept) => ({ ...described(kept), mode: "lines+markers", showlegend: true }),
    ),
    layer(({ mark }) => options.peaks && mark.peak === "reached", sign("circle-open", color, 18, 2.2)),
    layer(({ mark }) => options.peaks && mark.peak === "at_last_point", sign("circle-open", color, 18, 0.7)),
    layer(({ point }) => isUnsound(point), sign("x-thin", colour("bad"), 13, 2)),
    layer(
      () => options.labels,
      (kept) => ({
        mode: "text",
        hoverinfo: "skip",
        text: kept.map(({ point }) => `  ${point.conc}`),
        textposition: "top right",
        textfont: { size: 11, color: colour("text") },
      }),
    ),
  ].flat();
}

/**
 * @param {Placed[]} placed
 * @param {"x" | "y"} name
 * @param {string} color
 * @returns {import("plotly.js").ErrorBar}
 */
function errorBars(placed, name, color) {
  const distances = (/** @type {"low" | "high"} */ end) =>
    placed.map(({ mark }) => Math.abs((mark[`${name}_interval`]?.[end] ?? NaN) - mark[name]));
  const visible = placed.some(({ mark }) => mark[`${name}_interval`]);
  const style = { visible, color, thickness: 1, width: 0, symmetric: false };
  return { type: "data", array: distances("high"), arrayminus: distances("low"), ...style };
}

/**
 * @param {Placed} placed
 * @param {Options} options
 */
function description({ series, mark, point }, { axes, quantities }) {
  const value = (/** @type {"x" | "y"} */ name) => {
    const interval = mark[`${name}_interval`];
    return `${figure(mark[name])} ${quantities[axes[name]].unit} (${interval ? `95%: ${range(interval)}` : "no interval"})`;
  };
  return hoverText(
    seriesName(series),
    pointName(point) + (mark.peak ? `, ${PEAK_TEXTS[mark.peak]}` : ""),
    value("y"),
    value("x"),
    `Errors: ${point.error_rate === null ? "not reported" : percent(point.error_rate)}`,
    `${point.date}, ${verdictText(point)}`,
    ...[...point.invalid_reasons, ...cautions(point)].slice(0, 3),
  );
}
