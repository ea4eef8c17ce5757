// Saving what a view shows.

import { plain, themed } from "../shared/chart.js";
import { el } from "../shared/dom.js";

const IMAGE = /** @type {const} */ ({ format: "png", width: 1400, height: 800, scale: 1.5 });

/** @param {Record<string, string | number | boolean | null | undefined>[]} rows */
export function csv(rows) {
  const cell = (/** @type {unknown} */ value) => {
    if (typeof value !== "string") return String(value ?? "");
    // A spreadsheet would run a cell that starts like a formula.
    const text = /^([\t\r]|\s*[=+\-@])/.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)]
    .map((cells) => `${cells.map(cell).join(",")}\n`)
    .join("");
}

/**
 * @param {string} title Of the image.
 * @param {string} name Of the files.
 * @param {Parameters<typeof csv>[0]} rows
 * @param {(width: number) => Figure} build
 */
export function exportButtons(title, name, rows, build) {
  const save = (/** @type {string} */ ending, /** @type {string} */ href) =>
    el("a", { href, download: `${name.replace(/[^\w.-]+/g, "-")}.${ending}` }).click();
  const saveText = (/** @type {string} */ ending, /** @type {string} */ text) => {
    const url = URL.createObjectURL(new Blob([text]));
    save(ending, url);
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  };
  const saveImage = async () => {
    const { data, layout } = build(IMAGE.width);
    const standalone = { title: { text: plain(title) }, margin: { t: 70 }, showlegend: true, legend: {} };
    save("png", await Plotly.toImage({ data, layout: themed({ ...layout, ...standalone }) }, IMAGE));
  };
  const button = (/** @type {string} */ format, /** @type {() => unknown} */ click) =>
    el("button", { id: `export:${format}`, type: "button", "aria-label": `Export as ${format}`, click }, format);
  return el(
    "div",
    { class: "buttons end" },
    button("CSV", () => saveText("csv", csv(rows))),
    button("JSON", () => saveText("json", JSON.stringify(rows, null, 2))),
    button("PNG", saveImage),
  );
}
