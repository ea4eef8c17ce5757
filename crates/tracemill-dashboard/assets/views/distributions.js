// The shapes of a point's latencies and lengths.

import { axis, chart, logScale } from "../shared/chart.js";
import { card, el, hint } from "../shared/dom.js";
import { counted, figure } from "../shared/format.js";
import { colour, seriesColour } from "../shared/theme.js";

/** @type {[keyof Detail["distributions"], string, string][]} */
const KINDS = [
  ["ttft_seconds", "Time to first token", "s"],
  ["latency_seconds", "End-to-end latency", "s"],
  ["itl_seconds", "Time per output token", "s"],
  ["input_tokens", "Input length", "tokens"],
  ["output_tokens", "Output length", "tokens"],
];
const MARKED = [50, 90, 99];

/** @param {Detail} detail */
export function distributions(detail) {
  const panels = KINDS.flatMap(([key, title, unit]) => {
    const distribution = detail.distributions[key];
    if (!distribution) return [];
    const marked = distribution.percentiles.filter(([percentile]) => MARKED.includes(percentile));
    const summary = marked.map(([percentile, value]) => `p${percentile} ${figure(value)} ${unit}`).join(" · ");
    const plot = chart(`Histogram of ${title}`, () => histogram(distribution, marked, `${title} (${unit})`), {
      height: "220px",
    });
    return [
      el("div", {}, el("h3", {}, title), el("small", {}, `${summary} · n = ${figure(distribution.count)}`), plot),
    ];
  });
  return (
    panels.length > 0 &&
    card(
      "Distributions",
      el("div", { class: "grid" }, panels),
      hint("Over the successful requests of the profiling phase. Dotted lines are p50, p90 and p99."),
    )
  );
}

/**
 * An outline, as bars of plotly.js cannot have equal widths on a logarithmic axis.
 * @param {Distribution} distribution
 * @param {[number, number][]} marked
 * @param {string} title
 * @returns {Figure}
 */
function histogram({ bins }, marked, title) {
  const corners = bins.flatMap(({ low, high, count }) => {
    const text = `${figure(low)} to ${figure(high)}: ${counted(count, "request")}`;
    // If all values are equal, their one bin has no width.
    return (low === high ? [low * 0.99, high * 1.01] : [low, high]).map((x) => ({ x, count, text }));
  });
  const xs = corners.map(({ x }) => x);
  /** @type {Trace} */
  const outline = {
    type: "scatter",
    mode: "lines",
    fill: "tozeroy",
    x: xs,
    y: corners.map(({ count }) => count),
    hovertext: corners.map(({ text }) => text),
    hoverinfo: "text",
    line: { color: seriesColour(0), width: 1 },
  };
  const line = /** @type {const} */ ({ color: colour("text"), width: 1, dash: "dot" });
  return {
    data: [outline],
    layout: {
      xaxis: axis(title, { ...logScale(xs), nticks: 5 }),
      yaxis: axis("Requests", { rangemode: "tozero" }),
      shapes: marked.map(([, x]) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line })),
    },
  };
}
