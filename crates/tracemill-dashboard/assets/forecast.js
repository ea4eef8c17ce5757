// The page of `tracemill forecast --report`.

import { axis, chart, logScale } from "./shared/chart.js";
import { badge, card, el, facts, hint, notice, pageData, tiles } from "./shared/dom.js";
import { counted, figure, percent } from "./shared/format.js";
import { table } from "./shared/table.js";
import { SERIES_COLOURS, colour, seriesColour } from "./shared/theme.js";

/** @typedef {import("./shared/chart.js").Trace} Trace */
/** @typedef {import("./shared/chart.js").Layout} Layout */
/** @typedef {{ requests_per_second: number, output_tokens_per_second: number, total_tokens_per_second: number }} Rates */
/** @typedef {{ p50: number, p90: number } | null} Spread */
/** @typedef {{ intervals: number, median_error: number, p90_error: number } | null} Residuals */
/** @typedef {{ flag: string, source: string, standard_error?: number | null, reason?: string }} Estimate */
/**
 * @typedef {object} Point
 * @property {number} concurrency
 * @property {{ seconds: number }} warmup
 * @property {{ succeeded: number }} requests
 * @property {Rates} offered
 * @property {Rates} throughput
 * @property {{ mean: number }} in_flight
 * @property {{ mean: number }} waiting
 * @property {Spread} ttft_ms
 * @property {Spread} interactivity
 * @property {{ hit_rate: number | null, working_set_tokens: number, curve: [number, number][] }} cache
 * @property {{ cores: number, upload_bytes_per_second: number }} client
 */
/**
 * @typedef {object} Forecast
 * @property {string} producer
 * @property {number} traces
 * @property {number} duration_seconds
 * @property {Record<string, string | number>} deployment
 * @property {{ records: string, speeds: Estimate[], first_token: Residuals, decode: Residuals } | null} fit
 * @property {Point[]} points
 * @property {{ concurrency: number, is_bracketed: boolean, conc_list: number[] }} peak
 * @property {{ message: string }[]} warnings
 */
/** @typedef {(point: Point) => number | null | undefined} Measure */

const HEIGHT = "300px";

const forecast = /** @type {Forecast} */ (pageData());
const { points, peak, deployment, fit } = forecast;
const lanes = points.map((point) => point.concurrency);
/** @type {[string, number][]} */
const allCaches = [
  ["GPU cache", Number(deployment["cache-tokens"])],
  ["Host cache", Number(deployment["host-cache-tokens"])],
];
const caches = allCaches.filter(([, tokens]) => tokens > 0);

/**
 * A dotted line across a chart.
 * @param {"x" | "y"} along The axis that the value is on.
 * @param {string} name
 * @param {number} value
 * @returns {NonNullable<Layout["shapes"]>[number]}
 */
function rule(along, name, value) {
  /** @type {NonNullable<Layout["shapes"]>[number]} */
  const span =
    along === "x"
      ? { yref: "paper", x0: value, x1: value, y0: 0, y1: 1 }
      : { xref: "paper", x0: 0, x1: 1, y0: value, y1: value };
  const font = { size: 11, color: colour("muted") };
  return {
    ...span,
    type: "line",
    line: { color: colour("muted"), width: 1, dash: "dot" },
    label: { text: name, font, textposition: along === "x" ? "middle" : "start", yanchor: "bottom" },
  };
}

/**
 * @param {string} title
 * @param {string} unit
 * @param {Record<string, Measure>} series The first is drawn solid.
 * @param {{ isLog?: boolean, levels?: [string, number][] }} [options]
 */
function byLanes(title, unit, series, { isLog = false, levels = [] } = {}) {
  const build = () => {
    const columns = Object.values(series).map((measure) => points.map((point) => measure(point) ?? null));
    /** @type {Trace[]} */
    const data = Object.keys(series).map((name, index) => ({
      name,
      x: lanes,
      y: columns[index] ?? [],
      mode: "lines+markers",
      line: { color: seriesColour(index), dash: index > 0 ? "dash" : "solid" },
      hovertemplate: "%{x} lanes: %{y:,.3~r}",
    }));
    const values = columns.flat().map((value) => value ?? 0);
    const shapes = levels.map(([name, value]) => rule("y", name, value));
    if (points.length > 1) shapes.push(rule("x", peak.is_bracketed ? "Peak" : "Highest", peak.concurrency));
    const yaxis = axis(unit, isLog ? logScale(values) : { rangemode: "tozero" });
    return { data, layout: { xaxis: axis("Concurrency", logScale(lanes)), yaxis, shapes } };
  };
  return card(title, chart(`${title} by concurrency`, build, { height: HEIGHT }));
}

function frontier() {
  const title = "Throughput against interactivity";
  const labelled = [lanes[0], peak.concurrency, lanes.at(-1)];
  const build = () => {
    /** @type {Trace} */
    const trace = {
      x: points.map((point) => point.interactivity?.p90 ?? null),
      y: points.map((point) => point.throughput.total_tokens_per_second),
      text: lanes.map((count) => (labelled.includes(count) ? String(count) : "")),
      customdata: lanes,
      textposition: "top right",
      cliponaxis: false,
      mode: "text+lines+markers",
      line: { color: seriesColour(0) },
      hovertemplate: "%{customdata} lanes: %{y:,.3~r} tokens/s, %{x:,.3~r} per user<extra></extra>",
    };
    const xaxis = axis("Tokens/s per user, p90", { rangemode: "tozero" });
    return { data: [trace], layout: { xaxis, yaxis: axis("Total tokens/s", { rangemode: "tozero" }) } };
  };
  return card(title, chart(title, build, { height: HEIGHT }));
}

function hitCurves() {
  const title = "Hit rate by size of cache";
  const stride = Math.ceil(points.length / (SERIES_COLOURS - 1));
  const shown = points.filter((point, index) => index % stride === 0 || point.concurrency === peak.concurrency);
  const workingSets = shown.map((point) => point.cache.working_set_tokens).filter((tokens) => tokens > 0);
  const marked = [...workingSets, ...caches.map(([, tokens]) => tokens)];
  const [low, high] = [Math.min(...marked) / 20, 3 * Math.max(...marked)];
  const build = () => {
    /** @type {Trace[]} */
    const data = shown.map(({ concurrency, cache: { curve } }, index) => ({
      name: counted(concurrency, "lane"),
      // Past its last step a curve is level.
      x: [...curve.map(([size]) => size), Math.max(high, curve.at(-1)?.[0] ?? 0)],
      y: [...curve.map(([, rate]) => rate), curve.at(-1)?.[1] ?? null],
      mode: "lines",
      line: { color: seriesColour(index), width: concurrency === peak.concurrency ? 3.5 : 1.5 },
      hovertemplate: "%{x:.3~s} tokens: %{y:.1%}",
    }));
    const xaxis = axis("Tokens of cache per worker", { ...logScale([low, high]), range: [low, high].map(Math.log10) });
    const yaxis = axis("Prompt tokens that hit", { tickformat: ".0%", range: [0, 1] });
    return { data, layout: { xaxis, yaxis, shapes: caches.map(([name, tokens]) => rule("x", name, tokens)) } };
  };
  const caveat = "Each curve keeps the order of its requests. Another cache would also change their timing.";
  return card(title, chart(title, build, { height: "360px" }), hint(caveat));
}

function figures() {
  /** @type {Record<string, Measure>} */
  const measures = {
    Lanes: (point) => point.concurrency,
    Requests: (point) => point.requests.succeeded,
    "Offered req/s": (point) => point.offered.requests_per_second,
    "Req/s": (point) => point.throughput.requests_per_second,
    "Total tokens/s": (point) => point.throughput.total_tokens_per_second,
    "Output tokens/s": (point) => point.throughput.output_tokens_per_second,
    "TTFT p90, ms": (point) => point.ttft_ms?.p90,
    "Per user, p90": (point) => point.interactivity?.p90,
    "Hit rate, %": ({ cache }) => cache.hit_rate && 100 * cache.hit_rate,
    "Working set": (point) => point.cache.working_set_tokens,
    "Warmup, s": (point) => point.warmup.seconds,
    "Client cores": (point) => Math.round(100 * point.client.cores) / 100,
    "Upload, MB/s": (point) => point.client.upload_bytes_per_second / 1e6,
  };
  const columns = Object.entries(measures).map(([title, value]) => ({ title, value, numeric: true }));
  return card("Figures", table("Figures by concurrency", columns, points));
}

/** @param {Estimate} estimate */
function origin({ source, standard_error: error, reason }) {
  if (source === "estimated") return error == null ? "estimated" : `estimated, ± ${percent(error)}`;
  return reason ? `not estimated: ${reason}` : source;
}

function settings() {
  /** @type {[string, Child][]} */
  const pairs = Object.entries(deployment).map(([flag, value]) => {
    const estimate = fit?.speeds.find((speed) => speed.flag === flag);
    return [`--${flag}`, [value, estimate && el("small", {}, ` (${origin(estimate)})`)]];
  });
  const misses = (/** @type {string} */ times, /** @type {Residuals} */ errors) =>
    errors &&
    ` It misses ${times} by ${percent(errors.median_error)} in the median, and ${percent(errors.p90_error)} at p90.`;
  const quality = fit && [misses("its times to first token", fit.first_token), misses("its decode times", fit.decode)];
  return card("Deployment", facts(pairs), fit && hint(`The model is fitted to ${fit.records}.`, quality));
}

function headline() {
  const best = points.find((point) => point.concurrency === peak.concurrency);
  const note = peak.is_bracketed ? null : "The peak may lie beyond these concurrencies";
  return tiles([
    { label: "Most throughput at", value: figure(peak.concurrency), unit: "lanes", note },
    { label: "Throughput there", value: figure(best?.throughput.total_tokens_per_second), unit: "tokens/s" },
    { label: "Hit rate there", value: percent(best?.cache.hit_rate) },
    { label: "Working set there", value: figure(best?.cache.working_set_tokens), unit: "tokens per worker" },
    { label: "Suggested conc-list", value: `[${peak.conc_list.join(", ")}]` },
  ]);
}

function charts() {
  return [
    byLanes("Throughput", "Total tokens/s", {
      Served: (point) => point.throughput.total_tokens_per_second,
      Offered: (point) => point.offered.total_tokens_per_second,
    }),
    byLanes(
      "Time to first token",
      "Milliseconds",
      { p50: (point) => point.ttft_ms?.p50, p90: (point) => point.ttft_ms?.p90 },
      { isLog: true },
    ),
    byLanes("Interactivity", "Tokens/s per user", {
      p50: (point) => point.interactivity?.p50,
      p90: (point) => point.interactivity?.p90,
    }),
    frontier(),
    byLanes("Requests", "Mean count", {
      "In flight": (point) => point.in_flight.mean,
      Waiting: (point) => point.waiting.mean,
    }),
    byLanes(
      "KV working set",
      "Tokens per worker",
      { "Working set": (point) => point.cache.working_set_tokens },
      { levels: caches },
    ),
  ];
}

const scope = `${counted(forecast.traces, "trace")} for ${figure(forecast.duration_seconds)} s`;
document.body.append(
  el(
    "main",
    { class: "stack" },
    el(
      "header",
      { class: "heading" },
      el("h1", {}, "Forecast"),
      badge("Not a measurement", "warn"),
      hint(`A replay of ${scope} against a model of an engine, by ${forecast.producer}.`),
    ),
    headline(),
    forecast.warnings.map(({ message }) => notice("warn", `Warning: ${message}`)),
    el("div", { class: "grid" }, charts()),
    hitCurves(),
    figures(),
    settings(),
  ),
);
