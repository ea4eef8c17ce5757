// A point's series over time, and its cache hits.

import { axis, chart, plain } from "../shared/chart.js";
import { card, el, hint, tiles } from "../shared/dom.js";
import { percent } from "../shared/format.js";
import { colour, seriesColour } from "../shared/theme.js";

/** @typedef {[name: string, values: Steps | undefined]} Line */

/** As a share of the run. */
const LONGEST_BRIDGE = 0.05;
const DASHES = /** @type {const} */ (["solid", "dash", "dot", "dashdot"]);

/** @param {Detail} detail */
export function cacheHits({ cache, over_time: grid }) {
  if (!cache || Object.values(cache).every((share) => share === null)) return null;
  const lines =
    grid &&
    lineChart(
      grid,
      "Prefix cache hits",
      "Prompt tokens (%)",
      true,
      ["Achieved", grid.achieved_cache_hits],
      ["Possible", grid.possible_cache_hits],
    );
  const shares = tiles([
    {
      label: "Achieved",
      value: percent(cache.achieved),
      note: cache.achieved === null ? "the server reported none" : "as the server reported",
      wide: true,
    },
    {
      label: "Possible",
      value: percent(cache.possible),
      note: "with a cache without limit, given what this run sent",
      wide: true,
    },
    {
      label: "In the traces",
      value: percent(cache.theoretical),
      note: "which also counts prefixes that this run never sent",
      wide: true,
    },
  ]);
  return card("Prefix cache hits, as a share of prompt tokens", el("div", { class: "beside" }, shares, lines));
}

/** @param {Detail} detail */
export function overTime({ over_time: grid, server }) {
  if (!grid) return null;
  /** @type {(title: string, unit: string, isShare: boolean, ...lines: Line[]) => Child} */
  const panel = (title, unit, isShare, ...lines) => {
    const plot = lineChart(grid, title, unit, isShare, ...lines);
    return plot && el("div", {}, el("h3", {}, title), plot);
  };
  /** @type {Line[]} */
  const workers = server?.kv_use_by_worker.map(({ worker, values }) => [worker, values]) ?? [];
  return card(
    "Over time",
    el(
      "div",
      { class: "grid" },
      panel("Output throughput", "tok/s", false, ["Output", grid.output_tokens_per_second]),
      panel("Input throughput", "tok/s", false, ["Input", grid.input_tokens_per_second]),
      panel(
        "Open requests, at the client",
        "Requests",
        false,
        ["Open", grid.in_flight],
        ["Without a token yet", grid.awaiting_first_token],
      ),
      panel("Queue, at the server", "Requests", false, ["Running", server?.running], ["Waiting", server?.waiting]),
      panel(
        "KV cache use",
        "Of capacity (%)",
        true,
        ["Mean", server?.kv_use],
        ["Fullest worker", workers.length > 0 ? server?.kv_use_max : []],
      ),
      panel("KV cache use by worker", "Of capacity (%)", true, ...workers),
      panel("Time to first token", "Seconds", false, ["p50", grid.ttft_p50_seconds], ["p90", grid.ttft_p90_seconds]),
      panel("Interactivity, p50", "tok/s/user", false, ["p50", grid.interactivity_p50]),
      panel("Requests that ended", "Requests per step", false, ["Succeeded", grid.succeeded], ["Failed", grid.failed]),
    ),
    hint(
      `In steps of ${grid.step_seconds.toLocaleString("en-US", { maximumSignificantDigits: 3 })} s. `,
      Boolean(grid.profiling_start_seconds) && "The warmup is shaded. ",
      !server && "The run has no metrics of the server, so its queue and KV cache are not shown.",
    ),
  );
}

/**
 * @param {OverTime | null} grid
 * @returns {Partial<import("plotly.js").Shape>[]}
 */
export function warmupShade(grid) {
  const x1 = grid?.profiling_start_seconds;
  const style = /** @type {const} */ ({ fillcolor: colour("raised"), line: { width: 0 }, layer: "below" });
  return x1 ? [{ type: "rect", x0: 0, x1, yref: "paper", y0: 0, y1: 1, ...style }] : [];
}

/**
 * Null if no line has a value.
 * @param {OverTime} grid
 * @param {string} title
 * @param {string} unit
 * @param {boolean} isShare
 * @param {...Line} lines
 */
function lineChart(grid, title, unit, isShare, ...lines) {
  const known = lines.filter(([, values]) => values?.some((value) => value !== null));
  if (known.length === 0) return null;
  /** @type {(line: Line, index: number) => Trace} */
  const trace = ([name, values = []], index) => {
    const stretches = stretchesOf(values, grid.step_seconds);
    const corners = stretches.flatMap((stretch) => [...stretch, null]);
    return {
      type: "scatter",
      mode: stretches.some(({ length }) => length === 1) ? "lines+markers" : "lines",
      name: plain(name),
      x: corners.map((corner) => corner?.x ?? null),
      y: corners.map((corner) => corner?.y ?? null),
      // A value between two gaps has no line.
      marker: { size: stretches.flatMap((stretch) => [...stretch.map(() => (stretch.length === 1 ? 5 : 0)), 0]) },
      line: { color: seriesColour(index), width: 1.5, dash: DASHES[index % DASHES.length] },
    };
  };
  return chart(`${title} over time`, () => ({
    data: known.map(trace),
    layout: {
      xaxis: axis("Time (s)", { range: [0, grid.in_flight.length * grid.step_seconds] }),
      yaxis: axis(
        unit,
        isShare
          ? { range: [0, 1.03], tickformat: ".0%", hoverformat: ".1%" }
          : { rangemode: "tozero", hoverformat: ",.3~r" },
      ),
      shapes: warmupShade(grid),
      hovermode: "x unified",
      // The names of many workers would crowd out the chart, and show on hover.
      showlegend: lines.filter(([, values]) => values?.length).length > 1 && known.length <= 3,
      margin: { t: 26, r: 16, b: 44, l: 56 },
    },
  }));
}

/**
 * Steps without a value are bridged, unless there are so many in a row that a line would mislead.
 * @param {Steps} values
 * @param {number} stepSeconds
 */
function stretchesOf(values, stepSeconds) {
  /** @type {{ x: number, y: number }[][]} */
  const stretches = [];
  let last = -Infinity;
  values.forEach((y, step) => {
    if (y === null) return;
    if (step - last > 1 + LONGEST_BRIDGE * values.length) stretches.push([]);
    stretches.at(-1)?.push({ x: (step + 0.5) * stepSeconds, y });
    last = step;
  });
  return stretches;
}
