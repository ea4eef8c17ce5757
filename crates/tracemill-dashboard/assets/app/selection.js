// The sidebar of the views that chart points: a model, a workload, a date and filters.

import { el, empty, hint } from "../shared/dom.js";
import { chips, flag, overlayChoices, select } from "./controls.js";
import { distinct, Refusal } from "./data.js";
import { chipName } from "./series.js";
import { change, isOn, oneOf, pin, state } from "./state.js";

const NO_FILTERS = { hardware: null, framework: null, precision: null, spec_method: null, disagg: null, hide: null };
/** What makes no sense for another model or workload. */
export const FRESH_START = { ...NO_FILTERS, as_of: null, run: null, overlay: null, at: null, eval_model: null };
/** How many unofficial runs are shown at first, where there is no official one. */
const FIRST_OVERLAYS = 3;

let isSidebarOpen = matchMedia("(min-width: 861px)").matches;

/**
 * The state's, or else the one with the most points. Null if there are no points.
 * @param {Overview} overview
 */
export function chosenSubject({ subjects }) {
  if (subjects.length === 0) return null;
  const [model, workload] = [state().get("model"), state().get("workload")];
  const fitting = subjects.filter(
    (each) => (model ?? each.model) === each.model && (workload ?? each.workload) === each.workload,
  );
  const [subject] = fitting.sort((a, b) => b.points - a.points);
  if (!subject) throw new Refusal(`There are no points for ${[model, workload].filter(Boolean).join(" at ")}.`);
  pin({ model: subject.model, workload: subject.workload });
  if (subject.dates.length === 0 && !state().has("run")) overlayFirst(subject.unofficial_runs);
  return subject;
}

/** @param {RunName[]} runs */
export function overlayFirst(runs) {
  // Those that another view chose may have nothing for this one.
  const [chosen, ids] = [state().getAll("overlay"), runs.map(({ id }) => id)];
  if (!ids.some((id) => chosen.includes(id))) pin({ overlay: [...chosen, ...ids.slice(0, FIRST_OVERLAYS)] });
}

/** @returns {Params} */
export function deploymentParams() {
  const lists = ["hardware", "framework", "precision", "spec_method"].map((name) => [name, state().getAll(name)]);
  return { ...Object.fromEntries(lists), disagg: oneOf("disagg", ["true", "false"]) };
}

/**
 * @param {Subject} subject
 * @returns {Params}
 */
export function filterParams({ model, workload }) {
  return { model, workload, ...deploymentParams(), only_sound: isOn("only_sound") };
}

/** @returns {Params} */
export function scopeParams() {
  const [run, overlay] = [state().get("run"), state().getAll("overlay")];
  return { run, as_of: run === null ? state().get("as_of") : null, overlay };
}

/** @param {string} workload */
export function workloadName(workload) {
  const [, input, output] = /^(\d+k)(\d+k)$/.exec(workload) ?? /^(\d+)_(\d+)$/.exec(workload) ?? [];
  return input ? `${input} in, ${output} out` : workload;
}

/** @param {Names[]} all */
export function deploymentFilters(all) {
  const values = (/** @type {"hardware" | "framework" | "precision" | "spec_method"} */ name) =>
    distinct(all.map((each) => each[name]));
  return [
    chips("Hardware", "hardware", values("hardware"), chipName),
    chips("Framework", "framework", values("framework")),
    chips("Precision", "precision", values("precision")),
    chips("Speculative decoding", "spec_method", values("spec_method")),
    select("Deployment", "disagg", state().get("disagg") ?? "", [
      ["", "Any"],
      ["false", "Aggregated"],
      ["true", "Disaggregated"],
    ]),
  ];
}

/**
 * @param {Overview} overview
 * @param {Subject} subject
 * @param {{ hasScope: boolean }} options A view of all dates has no use for a date or a run.
 */
export function pointFilters({ subjects }, subject, { hasScope }) {
  /** @type {[string, string][]} */
  const models = distinct(subjects.map(({ model }) => model)).map((model) => [model, model]);
  /** @type {[string, string][]} */
  const workloads = subjects
    .filter(({ model }) => model === subject.model)
    .map(({ workload }) => [workload, workloadName(workload)]);
  return [
    select("Model", "model", subject.model, models, { ...FRESH_START, workload: null }),
    select("Workload", "workload", subject.workload, workloads, FRESH_START),
    hasScope && [scopeChoice(subject), overlayChoices(subject.unofficial_runs)],
    deploymentFilters(subject.series),
    flag("Hide invalid and client-bound", "only_sound"),
  ];
}

/** @param {Subject} subject */
function scopeChoice({ dates }) {
  const [run, asOf] = [state().get("run"), state().get("as_of")];
  /** @type {[string, string]} */
  const latest = ["", dates[0] ? `Latest, ${dates[0]}` : "No official results"];
  if (run !== null) return select("Results", "run", run, [latest, [run, `Run ${run}`]]);
  /** @type {[string, string][]} */
  const earlier = distinct([...dates.slice(1), ...(asOf ? [asOf] : [])]).map((date) => [date, `As of ${date}`]);
  return select("Results", "as_of", asOf ?? "", [latest, ...earlier.reverse()]);
}

/**
 * @param {Child} filters
 * @param {...Child} content
 */
export function withSidebar(filters, ...content) {
  const isFiltered = Object.keys(NO_FILTERS).some((name) => state().has(name)) || isOn("only_sound");
  const clear = () => change({ ...NO_FILTERS, only_sound: null });
  const sidebar = el(
    "details",
    { class: "sidebar", open: isSidebarOpen, toggle: () => (isSidebarOpen = sidebar.open) },
    el("summary", {}, isFiltered ? "Filters (in use)" : "Filters"),
    el(
      "div",
      { class: "stack" },
      filters,
      el("button", { id: "clear", type: "button", disabled: !isFiltered, click: clear }, "Clear filters"),
    ),
  );
  return el("div", { class: "with-sidebar" }, sidebar, el("div", { class: "stack" }, content));
}

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @param {Child} [badges]
 */
export function heading(title, subtitle, badges) {
  return el("div", { class: "heading" }, el("h1", {}, title), badges, subtitle ? hint(subtitle) : null);
}

/** @param {{ model: string, workload: string }} subject */
export function subjectName({ model, workload }) {
  return `${model}, ${workloadName(workload)}`;
}

export function noPoints() {
  return empty("No points yet", "Add a run or a sweep with ", el("code", {}, "tracemill results ingest PATH"), ".");
}
