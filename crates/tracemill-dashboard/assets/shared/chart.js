// Charts, drawn by plotly.js in the page's colours.

import { el } from "./dom.js";
import { colour, darkScheme } from "./theme.js";

/** @typedef {Partial<import("plotly.js").PlotData>} Trace */
/** @typedef {Partial<import("plotly.js").Layout>} Layout */
/** @typedef {{ data: Trace[], layout: Layout }} Figure */

/** @type {Partial<import("plotly.js").Config>} */
const CONFIG = { displayModeBar: false, showTips: false };

/**
 * plotly.js reads tags and entities in names, labels and hover text. Every string from data must pass through this,
 * and must not be put into a `hovertemplate`, only into the `text` that one names.
 * @param {string} text
 */
export function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/**
 * Hover text with a bold first line. The lines may come from data.
 * @param {string} title
 * @param {...(string | false | null | undefined)} lines
 */
export function hoverText(title, ...lines) {
  return [`<b>${clipped(title, 90)}</b>`, ...lines.flatMap((line) => (line ? [clipped(line, 90)] : []))].join("<br>");
}

/**
 * @param {string} text
 * @param {number} length
 */
function clipped(text, length) {
  return plain(text.length > length ? `${text.slice(0, length - 1)}…` : text);
}

/**
 * @param {string} title With its unit.
 * @param {Partial<import("plotly.js").LayoutAxis>} [options]
 * @returns {Partial<import("plotly.js").LayoutAxis>}
 */
export function axis(title, options = {}) {
  return {
    title: { text: plain(title), standoff: 10, font: { size: 12 } },
    gridcolor: colour("grid"),
    linecolor: colour("line"),
    showline: true,
    zeroline: false,
    automargin: true,
    separatethousands: true,
    // Spread, because plotly.js's published types lack it.
    ...{ ticklabelstandoff: 4 },
    ...options,
  };
}

/**
 * A y axis whose values 0, 1, 2 and so on are named rows, from the top.
 * @param {string[]} names
 * @param {number} width Of the chart, of which the names may take less than half.
 */
export function rowAxis(names, width) {
  const room = Math.floor(width / 17);
  const ticktext = names.map((name) => {
    const space = name.length > room ? name.lastIndexOf(" ", room) : -1;
    const lines = space > 0 ? [name.slice(0, space), name.slice(space + 1)] : [name];
    return lines.map((line) => clipped(line, room)).join("<br>");
  });
  return axis("", { range: [names.length - 0.5, -0.5], tickvals: [...names.keys()], ticktext, fixedrange: true });
}

/**
 * Ticks in plain numbers for a logarithmic axis, on which plotly.js would write a lone 2 or 5 between the powers.
 * @param {number[]} values What the axis must span.
 * @returns {Partial<import("plotly.js").LayoutAxis>}
 */
export function logScale(values) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  if (!(high - low >= 0.7)) return { type: "log" };
  const digits = high - low > 4 ? [1] : high - low > 2.5 ? [1, 3] : [1, 2, 5];
  const powers = Array.from({ length: Math.ceil(high - low) + 3 }, (_, step) => Math.floor(low) - 1 + step);
  const tickvals = powers.flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`)));
  const text = (/** @type {number} */ value) =>
    value.toLocaleString("en-US", { notation: value >= 1e4 ? "compact" : "standard", maximumSignificantDigits: 2 });
  return { type: "log", tickvals, ticktext: tickvals.map(text) };
}

/**
 * @param {Layout} layout
 * @returns {Layout}
 */
export function themed(layout) {
  return {
    paper_bgcolor: colour("surface"),
    plot_bgcolor: colour("surface"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    margin: { t: 12, r: 16, b: 44, l: 56 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: {
      align: "left",
      namelength: -1,
      bgcolor: colour("surface"),
      bordercolor: colour("line"),
      font: { color: colour("text") },
    },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    ...layout,
  };
}

/**
 * An element that draws itself once it is in the page, and again when its width or the colour scheme changes.
 * @param {string} label What it shows, for those who cannot see it.
 * @param {(width: number) => Figure} build
 * @param {{ height?: string, onClick?: (customdata: unknown) => void }} [options] The height is in CSS.
 */
export function chart(label, build, { height = "260px", onClick } = {}) {
  const element = el("div", { class: "chart", role: "img", "aria-label": label, "aria-busy": "true" });
  element.style.height = height;
  let drawnWidth = 0;
  const draw = async () => {
    if (!element.isConnected) return;
    const isFirst = drawnWidth === 0;
    drawnWidth = element.clientWidth;
    const { data, layout } = build(drawnWidth);
    const sized = themed({ ...layout, width: drawnWidth, height: element.clientHeight });
    const plot = await Plotly.react(element, data, sized, CONFIG);
    if (isFirst && onClick) plot.on("plotly_click", ({ points }) => onClick(points[0]?.customdata));
    element.removeAttribute("aria-busy");
  };
  const observer = new ResizeObserver(() => {
    if (!element.isConnected) {
      observer.disconnect();
      darkScheme.removeEventListener("change", draw);
      Plotly.purge(element);
    } else if (element.clientWidth > 0 && element.clientWidth !== drawnWidth) {
      darkScheme.addEventListener("change", draw);
      // One chart a turn, so that a page with many shows and scrolls at once.
      setTimeout(draw);
    }
  });
  observer.observe(element);
  return element;
}
