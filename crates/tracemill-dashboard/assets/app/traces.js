// What the charts of series have in common.

import { plain } from "../shared/chart.js";
import { colour, seriesColour } from "../shared/theme.js";
import { seriesName } from "./series.js";

/**
 * @param {Series} series
 * @param {import("./series.js").Look} look
 */
export function seriesTrace(series, look) {
  const [color, name] = [seriesColour(look.colour), seriesName(series)];
  const dash = /** @type {import("plotly.js").Dash} */ (look.dash === "none" ? "solid" : look.dash);
  return /** @satisfies {Trace} */ ({
    type: "scatter",
    mode: "lines+markers",
    name: plain(name),
    legendgroup: name,
    hoverinfo: "text",
    cliponaxis: false,
    line: { color, width: 1.8, dash },
    marker: {
      symbol: look.symbol,
      size: look.symbol === "star" ? 13 : 9,
      color: look.hollow ? colour("surface") : color,
      line: { color, width: look.hollow ? 2 : 0 },
    },
  });
}

/**
 * Inside the chart, so that an exported image says it too.
 * @param {{ simulated: boolean }[]} shown
 * @returns {Partial<import("plotly.js").Annotations>[]}
 */
export function simulationLabel(shown) {
  if (!shown.some(({ simulated }) => simulated)) return [];
  const text = shown.every(({ simulated }) => simulated) ? "Simulated, not measured" : "Includes simulated results";
  const place = /** @type {const} */ ({
    xref: "paper",
    yref: "paper",
    x: 1,
    y: 1,
    xanchor: "right",
    yanchor: "bottom",
  });
  return [
    { ...place, text, showarrow: false, font: { color: colour("warn") }, bgcolor: colour("warn-soft"), borderpad: 3 },
  ];
}
