// The cheapest deployment that meets latency targets.

import { axisControls, chosenAxes, chosenTier, measuredXs, typicalX, X_TITLES } from "../app/axes.js";
import { numberField } from "../app/controls.js";
import { own } from "../app/data.js";
import { exportButtons } from "../app/export.js";
import { xMetric } from "../app/metrics.js";
import { isUnsound, metricColumn, pointBadges, pointColumns, pointName } from "../app/quality.js";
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
import { chipName, deploymentName, looks, seriesName } from "../app/series.js";
import { ask } from "../app/source.js";
import { linkTo, pin, positiveNumber, state } from "../app/state.js";
import { simulationLabel } from "../app/traces.js";
import { axis, chart, hoverText, rowAxis } from "../shared/chart.js";
import { card, el, empty, hint, notice, panel, tiles, toolbar } from "../shared/dom.js";
import { figure } from "../shared/format.js";
import { table } from "../shared/table.js";
import { colour, seriesColour } from "../shared/theme.js";

/** The table has the rest. */
const MAX_BARS = 20;

/** @param {Overview} overview */
export async function bestView(overview) {
  const subject = chosenSubject(overview);
  if (!subject) return noPoints();
  const [axes, xs, tier] = [chosenAxes(subject), measuredXs(subject), chosenTier(overview)];
  const params = { ...filterParams(subject), ...scopeParams(), stat: axes.stat, tokens: axes.tokens, tier };
  if (!xs.some((x) => state().has(x))) {
    const usual = await ask("frontier", { ...params, x: axes.x, y: subject.axes.y });
    pin({ [axes.x]: typicalX(usual, overview.quantities) });
  }
  const targets = Object.fromEntries(xs.map((x) => [x, positiveNumber(x)]));
  const { choices, out_of_reach } = await ask("best", { ...params, ...targets });

  const bound = (/** @type {XName} */ x) => (overview.quantities[x].higher_is_better ? "at least" : "at most");
  const unit = (/** @type {XName} */ x) => overview.quantities[x].unit;
  const targeted = xs.filter((x) => targets[x]);
  const demands = targeted.map((x) => `${X_TITLES[x].toLowerCase()} of ${bound(x)} ${targets[x]} ${unit(x)}`);
  const title = `The cheapest measured point of each series${demands.length > 0 ? ` with a ${axes.stat} ${demands.join(" and ")}` : ""}`;
  const unmeasured = targeted.find((x) => !subject.stats[x].includes(axes.stat));
  const advice = unmeasured
    ? `No point has a ${axes.stat} ${X_TITLES[unmeasured].toLowerCase()}. Clear that target, or choose another statistic.`
    : "Loosen a target, or clear a filter.";
  const controls = axisControls(overview, subject, axes);
  const priced = choices.filter((choice) => choice.dollars_per_million_tokens !== null).slice(0, MAX_BARS);
  const build = (/** @type {number} */ width) => costFigure(priced, looks(subject.series), width);
  const onClick = (/** @type {unknown} */ id) => (location.hash = linkTo("point", { id: String(id) }));
  const rows = choices.map(({ series, point: { id, layout, conc, valid, client_bound }, ...figures }) => ({
    ...{ id, ...series, layout, conc, valid, client_bound, tier, tokens: axes.tokens, ...figures },
  }));
  return withSidebar(
    pointFilters(overview, subject, { hasScope: true }),
    heading(subjectName(subject), `${title}.`),
    panel(
      toolbar(
        xs.map((x) => numberField(`${X_TITLES[x]} ${bound(x) === "at least" ? "≥" : "≤"} (${unit(x)})`, x)),
        controls.stat,
        controls.tokens,
        controls.tier,
      ),
    ),
    choices[0] ? winner(choices[0]) : empty("No point meets these targets", advice),
    priced.length > 0 &&
      panel(
        toolbar(
          el("h2", {}, "Cost per million tokens"),
          exportButtons(`${subjectName(subject)}: ${title}`, `best-${subject.model}-${subject.workload}`, rows, build),
        ),
        chart("Cost by series. The table below has the same.", build, {
          height: `${90 + 32 * priced.length}px`,
          onClick,
        }),
      ),
    choices.length > 0 &&
      card(
        "Ranking",
        table("Ranking", columns(targeted, axes.stat, unit), choices),
        hint(
          "The cost at the target is interpolated on the frontier, and needs a single target that the frontier spans.",
        ),
      ),
    out_of_reach.length > 0 && card("Out of reach, or not measured", hint(out_of_reach.map(seriesName).join(", "))),
    priceTable(overview.prices),
  );
}

/** @param {Choice} choice */
function winner({ series, point, dollars_per_million_tokens: cost, throughput_per_gpu, throughput_per_megawatt }) {
  const link = el("a", { href: linkTo("point", { id: point.id }) }, pointName(point));
  return [
    tiles([
      {
        label: cost === null ? "Fastest" : "Cheapest",
        value: deploymentName(series),
        note: [link, " ", pointBadges(point)],
        wide: true,
      },
      { label: "Cost", value: figure(cost), unit: "$/M tok" },
      { label: "Throughput", value: figure(throughput_per_gpu), unit: "tok/s/GPU" },
      { label: "Per megawatt", value: figure(throughput_per_megawatt), unit: "tok/s/MW" },
    ]),
    isUnsound(point) && notice("bad", "The leading point is invalid or client-bound. A filter hides such points."),
    cost === null && notice("info", "A cost needs the number of GPUs, and a price for the chip in the table below."),
  ];
}

/**
 * @param {Choice[]} choices
 * @param {(series: Series) => import("../app/series.js").Look} lookOf
 * @param {number} width
 * @returns {Figure}
 */
function costFigure(choices, lookOf, width) {
  const costs = choices.map((choice) => choice.dollars_per_million_tokens ?? 0);
  /** @type {Trace} */
  const bars = {
    type: "bar",
    orientation: "h",
    showlegend: false,
    x: costs,
    y: choices.map((_, row) => row),
    text: costs.map((cost) => `$${figure(cost)}`),
    textposition: "outside",
    cliponaxis: false,
    textfont: { color: colour("text") },
    customdata: choices.map(({ point }) => point.id),
    hovertext: choices.map(({ series, point }) => hoverText(seriesName(series), pointName(point))),
    hoverinfo: "text",
    marker: { color: choices.map(({ series }) => seriesColour(lookOf(series).colour)) },
  };
  return {
    data: [bars],
    layout: {
      xaxis: axis("Cost ($/M tok)", { range: [0, Math.max(...costs) * (1 + 160 / width)] }),
      yaxis: {
        ...rowAxis(
          choices.map(({ series }) => seriesName(series)),
          width,
        ),
        showgrid: false,
      },
      bargap: 0.35,
      margin: { t: 26, r: 16, b: 44, l: 8 },
      annotations: simulationLabel(choices.map(({ series }) => series)),
    },
  };
}

/**
 * @param {XName[]} xs
 * @param {string} stat
 * @param {(x: XName) => string} unit
 * @returns {Column<Choice>[]}
 */
function columns(xs, stat, unit) {
  const achieved = (/** @type {XName} */ x) => metricColumn(`${X_TITLES[x]} (${unit(x)})`, xMetric(x, stat));
  /** @type {Column<Choice>[]} */
  const figures = [
    { title: "$/M tok", numeric: true, value: (choice) => choice.dollars_per_million_tokens },
    {
      title: "$/M tok at the target",
      numeric: true,
      value: (choice) => choice.interpolated_dollars_per_million_tokens,
    },
    { title: "tok/s/GPU", numeric: true, value: (choice) => choice.throughput_per_gpu },
  ];
  return [
    { title: "Series", value: ({ series }) => deploymentName(series) },
    ...pointColumns(...figures, ...xs.map(achieved)),
  ];
}

/** @param {Overview["prices"]} prices */
function priceTable({ tiers, rows }) {
  /** @type {(tier: string) => Column<PriceRow>} */
  const ofTier = (tier) => ({
    title: `${tier} ($/GPU-hour)`,
    numeric: true,
    value: (row) => own(row.dollars_per_gpu_hour, tier),
    cell: (row) =>
      own(row.dollars_per_gpu_hour, tier)?.toLocaleString("en-US", { minimumFractionDigits: 2 }) ?? figure(null),
  });
  /** @type {Column<PriceRow>[]} */
  const columns = [
    { title: "Hardware", value: (row) => chipName(row.hardware) },
    { title: "From", value: (row) => row.date },
    { title: "TDP (W)", numeric: true, value: (row) => row.tdp_w },
    { title: "All-in power (kW)", numeric: true, value: (row) => row.all_in_kw },
    ...tiers.map(ofTier),
  ];
  return card(
    "Prices and power",
    table("Prices and power", columns, rows),
    hint(
      "Unless it was replaced, this is InferenceX's table, which credits SemiAnalysis. To use your own, edit the output of ",
      el("code", {}, "tracemill results prices --csv"),
      " and give it as ",
      el("code", {}, "--prices"),
      ".",
    ),
  );
}
