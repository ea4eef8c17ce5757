// Building elements. Strings only ever become text nodes or attribute values, so no data is read as markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

/**
 * An attribute that is a function listens for the event of its name. One that is false or absent is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/**
 * @param {Element} parent
 * @param {Child} child
 */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child !== false && child != null) parent.append(typeof child === "number" ? String(child) : child);
}

/**
 * What the page was written with.
 * @returns {unknown}
 */
export function pageData() {
  return JSON.parse(document.getElementById("data")?.textContent ?? "null");
}

/** @param {...Child} children */
export function panel(...children) {
  return el("section", { class: "card" }, children);
}

/** @param {...Child} controls */
export function toolbar(...controls) {
  return el("div", { class: "row" }, controls);
}

/**
 * A titled panel.
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return panel(el("h2", {}, title), children);
}

/** @param {...Child} children */
export function hint(...children) {
  return el("p", { class: "hint" }, children);
}

/**
 * @param {string} text
 * @param {"good" | "bad" | "warn" | "info" | "plain"} tone
 * @param {string} [explanation]
 */
export function badge(text, tone, explanation) {
  return el("span", { class: `badge ${tone}`, title: explanation }, text);
}

/**
 * @param {"bad" | "warn" | "info"} tone
 * @param {...Child} children
 */
export function notice(tone, ...children) {
  return el("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "note" }, children);
}

/**
 * Stands where there is nothing to show.
 * @param {string} title
 * @param {...Child} advice
 */
export function empty(title, ...advice) {
  return el("div", { class: "empty" }, el("h2", {}, title), el("p", {}, advice));
}

/**
 * A row of headline figures.
 * @param {{ label: string, value: string, unit?: string, note?: Child, wide?: boolean }[]} figures
 */
export function tiles(figures) {
  const tile = (/** @type {(typeof figures)[number]} */ { label, value, unit, note, wide }) =>
    el(
      "div",
      { class: wide && "wide" },
      el("dt", {}, label),
      el("dd", {}, el("b", {}, value), unit ? [" ", el("span", {}, unit)] : null, note ? el("small", {}, note) : null),
    );
  return el("dl", { class: "tiles" }, figures.map(tile));
}

/**
 * Names with their values. Those without a value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return el(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}

/**
 * A link to an address from data. Anything but a web address stays text.
 * @param {string} url
 * @param {string} [text]
 */
export function outsideLink(url, text = url) {
  return /^https?:\/\//i.test(url) ? el("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : url;
}
