// When each lane, and each subagent in it, had a request open.

import { axis, chart, hoverText } from "../shared/chart.js";
import { card, hint } from "../shared/dom.js";
import { counted, figure } from "../shared/format.js";
import { colour, seriesColour } from "../shared/theme.js";
import { warmupShade } from "./over-time.js";

/** The room between two lanes, in rows. */
const GAP = 0.7;
const MAX_ROW_PX = 14;
const MIN_ROW_PX = 3;
/** Rows shrink to fit this. */
const HEIGHT_PX = 760;

/** @param {Detail} detail */
export function timeline({ timeline, over_time }) {
  if (!timeline) return null;
  let rows = 0;
  const lanes = timeline.lanes.map((lane) => {
    const top = rows;
    rows += lane.tracks.length + GAP;
    return { ...lane, top };
  });
  const rowHeight = Math.max(MIN_ROW_PX, Math.min(MAX_ROW_PX, HEIGHT_PX / rows));
  const labelled = lanes.filter((_, index) => index % Math.ceil((14 * lanes.length) / (rows * rowHeight)) === 0);
  const build = () => ({
    data: traces(lanes, timeline.conversations, 0.75 * rowHeight),
    layout: {
      xaxis: axis("Time (s)", { rangemode: "tozero" }),
      yaxis: axis("Lane", {
        range: [rows - GAP, -1],
        tickvals: labelled.map(({ top }) => top),
        ticktext: labelled.map(({ number }) => String(number)),
        fixedrange: true,
      }),
      shapes: warmupShade(over_time),
      showlegend: true,
      margin: { t: 34, r: 16, b: 44, l: 56 },
    },
  });
  return card(
    "Lanes and subagents",
    chart("Timeline of the requests of each lane", build, { height: `${Math.round(rows * rowHeight) + 110}px` }),
    hint(
      lanes.length < timeline.lanes_in_run &&
        `${lanes.length} of ${counted(timeline.lanes_in_run, "lane")}, spread evenly. `,
      timeline.merged_seconds > 0 &&
        `Requests that start within one stretch of ${figure(timeline.merged_seconds)} s share a bar. `,
      timeline.lanes_inferred && "The records name no lanes, so conversations are packed into rows. ",
      "Drag to zoom, and double-click to zoom out.",
    ),
  );
}

/**
 * Each kind of bar is one thick, broken line, which draws far faster than thousands of bars.
 * @param {(Timeline["lanes"][number] & { top: number })[]} lanes
 * @param {string[]} conversations
 * @param {number} width
 * @returns {Trace[]}
 */
function traces(lanes, conversations, width) {
  const kind = (/** @type {string} */ name, /** @type {string} */ color) => ({
    name,
    line: { color, width, simplify: false },
    x: /** @type {Steps} */ ([]),
    y: /** @type {Steps} */ ([]),
    hovertext: /** @type {string[]} */ ([]),
  });
  const [waiting, main] = [kind("Awaiting the first token", seriesColour(1)), kind("Main agent", seriesColour(0))];
  const [subagent, failed] = [kind("Subagent", seriesColour(2)), kind("With a failure", colour("bad"))];
  for (const { tracks, top } of lanes) {
    tracks.forEach(({ is_subagent, spans }, row) => {
      for (const span of spans) {
        const text = description(span, conversations[span.conversation] ?? "");
        const bar = (/** @type {typeof main} */ trace, /** @type {number} */ from, /** @type {number} */ to) => {
          trace.x.push(from, to, null);
          trace.y.push(top + row, top + row, null);
          trace.hovertext.push(text, text, "");
        };
        if (span.first_token !== null) bar(waiting, span.start, span.first_token);
        bar(span.failed > 0 ? failed : is_subagent ? subagent : main, span.first_token ?? span.start, span.end);
      }
    });
  }
  const used = [waiting, main, subagent, failed].filter(({ x }) => x.length > 0);
  return used.map((trace) => ({ type: "scatter", mode: "lines", hoverinfo: "text", ...trace }));
}

/**
 * @param {Span} span
 * @param {string} conversation
 */
function description({ start, first_token, end, requests, failed, input_tokens, output_tokens }, conversation) {
  return hoverText(
    conversation,
    `${counted(requests, "request")} at ${figure(start)} s, for ${figure(end - start)} s`,
    first_token !== null && `First token after ${figure(first_token - start)} s`,
    `${figure(input_tokens)} tokens in, ${figure(output_tokens)} out`,
    failed > 0 && `${figure(failed)} failed`,
  );
}
