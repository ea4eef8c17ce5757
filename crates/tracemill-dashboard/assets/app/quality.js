// How far a point can be believed, and the columns that every table of points has.

import { badge, el } from "../shared/dom.js";
import { counted, figure, percent, range } from "../shared/format.js";
import { usualStat, xMetric } from "./metrics.js";
import { linkTo } from "./state.js";

/**
 * The messages of those warnings that do not only repeat a badge.
 * @param {Point} point
 */
export function cautions({ warnings, simulated, client_bound }) {
  const repeats = [simulated && "simulated", client_bound && "client_bound"];
  return warnings.filter(({ code }) => !repeats.includes(code)).map(({ message }) => message);
}

/** @param {Point} point */
export function isUnsound(point) {
  return point.valid === false || point.client_bound === true;
}

/**
 * @param {Point} point
 * @returns {Parameters<typeof badge>[]}
 */
function verdicts(point) {
  const messages = cautions(point);
  /** @type {(Parameters<typeof badge> | false)[]} */
  const all = [
    point.simulated && ["simulated", "warn", "From a model of an engine, not from hardware"],
    !point.official && ["unofficial", "info"],
    point.purged && ["purged", "bad"],
    point.valid === null && ["unchecked", "plain", "Its source does not say whether the run was valid"],
    point.valid === true && ["valid", "good"],
    point.valid === false && ["invalid", "bad", point.invalid_reasons.join("\n")],
    point.client_bound === true && ["client-bound", "bad", "The client was too slow for these figures to hold"],
    messages.length > 0 && [counted(messages.length, "warning"), "warn", messages.join("\n")],
  ];
  return all.filter((verdict) => verdict !== false);
}

/** @param {Point} point */
export function pointBadges(point) {
  return verdicts(point).map((verdict) => badge(...verdict));
}

/** @param {Point} point */
export function verdictText(point) {
  return verdicts(point)
    .map(([text]) => text)
    .join(", ");
}

/** @param {Point} point */
export function pointName({ layout, conc }) {
  return `${layout === "unknown" ? "" : `${layout}, `}concurrency ${figure(conc)}`;
}

/**
 * @param {number | undefined} value
 * @param {Interval | null | undefined} interval
 */
export function withInterval(value, interval) {
  return [figure(value), interval && el("small", { title: "95% interval" }, range(interval))];
}

/**
 * @template {{ point: Point }} Row
 * @param {...Column<Row>} figures
 * @returns {Column<Row>[]}
 */
export function pointColumns(...figures) {
  /** @param {Row} row */
  const link = ({ point }) =>
    el(
      "a",
      { href: linkTo("point", { id: point.id }), "aria-label": pointName(point) },
      point.layout === "unknown" ? "details" : point.layout,
    );
  return [
    { title: "Layout", value: ({ point }) => point.layout, cell: link },
    { title: "Conc.", numeric: true, value: ({ point }) => point.conc },
    ...figures,
    {
      title: "Errors",
      numeric: true,
      value: ({ point }) => point.error_rate,
      cell: ({ point }) => percent(point.error_rate),
    },
    { title: "Validity", value: ({ point }) => verdictText(point), cell: ({ point }) => pointBadges(point) },
  ];
}

/**
 * @param {string} title
 * @param {string} metric
 * @returns {Column<{ point: Point }>}
 */
export function metricColumn(title, metric) {
  return {
    title,
    numeric: true,
    value: ({ point }) => point.metrics[metric],
    cell: ({ point }) => withInterval(point.metrics[metric], point.intervals[metric]),
  };
}

/**
 * The main figures of points like this one.
 * @param {Point} example
 */
export function summaryColumns({ workload, metrics }) {
  const stat = usualStat(workload);
  return pointColumns(
    "tput_per_gpu" in metrics
      ? metricColumn("Throughput (tok/s/GPU)", "tput_per_gpu")
      : metricColumn("Throughput (tok/s)", "total_tput_tps"),
    metricColumn(`Interactivity, ${stat} (tok/s/user)`, xMetric("interactivity", stat)),
    metricColumn(`Time to first token, ${stat} (s)`, xMetric("ttft", stat)),
  );
}
