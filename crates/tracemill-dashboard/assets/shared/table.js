// A table that sorts by any column, and shows its rows a hundred at a time.

import { el } from "./dom.js";
import { figure } from "./format.js";

/** @typedef {string | number | null | undefined} Value */
/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Value} value What it is sorted by, and shown as unless there is a `cell`.
 * @property {(row: Row) => Child} [cell]
 * @property {boolean} [numeric]
 */

const ROWS_AT_A_TIME = 100;

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(label, columns, rows) {
  let [sorted, shown] = [rows, ROWS_AT_A_TIME];
  const body = el("tbody");
  const more = el("button", { type: "button", class: "more", click: () => show(shown + ROWS_AT_A_TIME) });

  /** @param {number} count */
  function show(count) {
    shown = count;
    const cells = (/** @type {Row} */ row) =>
      columns.map((column) => el("td", { class: column.numeric && "numeric" }, content(column, row)));
    body.replaceChildren(...sorted.slice(0, shown).map((row) => el("tr", {}, cells(row))));
    more.hidden = shown >= rows.length;
    more.textContent = `Show more (${figure(rows.length - shown)} left)`;
  }

  const headers = columns.map((column) => {
    const sort = () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      sorted = rows.toSorted((a, b) => compare(column.value(a), column.value(b), sign));
      show(shown);
    };
    const button = el("button", { type: "button", click: sort }, column.title);
    const header = el("th", { scope: "col", class: column.numeric && "numeric" }, button);
    return header;
  });
  show(shown);
  const grid = el("table", { "aria-label": label }, el("thead", {}, el("tr", {}, headers)), body);
  return el("div", {}, el("div", { class: "scrolls" }, grid), more);
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} row
 */
function content(column, row) {
  if (column.cell) return column.cell(row);
  const value = column.value(row);
  return typeof value === "string" ? value : figure(value);
}

/**
 * What is missing comes last in either direction.
 * @param {Value} a
 * @param {Value} b
 * @param {number} sign
 */
function compare(a, b, sign) {
  if (a == null || b == null) return Number(a == null) - Number(b == null);
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return sign * String(a).localeCompare(String(b), "en", { numeric: true });
}
