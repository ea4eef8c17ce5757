// Inputs that show and change the state. Each has an id, by which it keeps the focus when the view is drawn again.

import { el } from "../shared/dom.js";
import { figure } from "../shared/format.js";
import { change, isOn, positiveNumber, state, toggle } from "./state.js";

/**
 * @param {string} label
 * @param {string} name
 * @param {string} value
 * @param {[value: string, text: string][]} options An empty value takes the name out of the state.
 * @param {Params} [resets] What else changes with it.
 */
export function select(label, name, value, options, resets = {}) {
  const input = el(
    "select",
    { id: name, change: () => change({ ...resets, [name]: input.value || null }) },
    options.map(([each, text]) => el("option", { value: each, selected: each === value }, text)),
  );
  return el("label", { class: "field" }, el("span", {}, label), input);
}

/**
 * An emptied field stays in the state, so that it does not get its default back.
 * @param {string} label
 * @param {string} name
 */
export function numberField(label, name) {
  const attributes = { id: name, type: "number", min: 0, step: "any", value: positiveNumber(name) };
  const input = el("input", { ...attributes, change: () => change({ [name]: input.value }) });
  return el("label", { class: "field" }, el("span", {}, label), input);
}

/**
 * @param {string} label
 * @param {string} name
 */
export function flag(label, name, checked = isOn(name)) {
  return checkbox(label, name, checked, () => change({ [name]: String(!checked), offset: null }));
}

/**
 * @param {string} label
 * @param {string} id
 * @param {boolean} checked
 * @param {() => void} onChange
 */
function checkbox(label, id, checked, onChange) {
  return el("label", { class: "check" }, el("input", { id, type: "checkbox", checked, change: onChange }), label);
}

/**
 * Narrows to any of several values. With none pressed, all are shown.
 * @param {string} label
 * @param {string} name
 * @param {string[]} values
 * @param {(value: string) => string} [text]
 */
export function chips(label, name, values, text = (value) => value) {
  const chosen = state().getAll(name);
  if (values.length < 2 && chosen.length === 0) return null;
  const chip = (/** @type {string} */ value) => {
    const attributes = { id: `${name}:${value}`, type: "button", "aria-pressed": String(chosen.includes(value)) };
    return el("button", { ...attributes, click: () => toggle(name, value) }, text(value));
  };
  const all = [...new Set([...values, ...chosen])];
  return el("fieldset", {}, el("legend", {}, label), el("div", { class: "chips" }, all.map(chip)));
}

/** @param {RunName[]} runs */
export function overlayChoices(runs) {
  const chosen = state().getAll("overlay");
  const labels = new Map(chosen.map((id) => [id, id]));
  runs.forEach(({ id, name, date }) => labels.set(id, `${name ?? id}, ${date}`));
  if (labels.size === 0) return null;
  const boxes = [...new Set([...runs.map(({ id }) => id), ...chosen])].map((id) =>
    checkbox(labels.get(id) ?? id, `overlay:${id}`, chosen.includes(id), () => toggle("overlay", id)),
  );
  return el("fieldset", {}, el("legend", {}, "Overlay unofficial runs"), el("div", { class: "choices" }, boxes));
}

export function offset() {
  return Math.floor(positiveNumber("offset") ?? 0);
}

/**
 * @param {number} size Of a page.
 * @param {number} shown
 * @param {boolean} hasMore
 */
export function pager(size, shown, hasMore) {
  const first = offset();
  if (first === 0 && !hasMore) return null;
  const step = (/** @type {string} */ text, /** @type {number} */ to, /** @type {boolean} */ disabled) =>
    el("button", { id: `page:${text}`, type: "button", disabled, click: () => change({ offset: to }) }, text);
  return el(
    "div",
    { class: "row more" },
    step("Previous", Math.max(0, first - size), first === 0),
    step("Next", first + size, !hasMore),
    shown > 0 && el("span", { class: "hint" }, `${figure(first + 1)} to ${figure(first + shown)}`),
  );
}
