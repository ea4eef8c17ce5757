// The names of the stored figures behind the axes.

/** @type {Record<XName, string>} */
const X_METRICS = {
  "normalised-interactivity": "e2e_norm_intvty",
  interactivity: "intvty",
  ttft: "ttft",
  latency: "e2el",
};

export const X_NAMES = /** @type {XName[]} */ (Object.keys(X_METRICS));

/**
 * @param {XName} x
 * @param {string} stat
 */
export function xMetric(x, stat) {
  return `${stat}_${X_METRICS[x]}`;
}

/**
 * @param {YName} y
 * @param {Tokens} tokens
 */
export function yMetric(y, tokens) {
  if (y === "measured-energy") return `joules_per_${tokens}_token`;
  if (y === "total-throughput") return `${tokens}_tput_tps`;
  return tokens === "total" ? "tput_per_gpu" : `${tokens}_tput_per_gpu`;
}

/**
 * @param {Deployed} result
 * @param {string} workload
 * @returns {Series}
 */
export function seriesOf({ model, hardware, framework, precision, spec_method, simulated, official, run }, workload) {
  return {
    model,
    workload,
    hardware,
    framework,
    precision,
    spec_method,
    simulated,
    unofficial_run: official ? null : run,
  };
}

/** @param {string} workload */
export function usualStat(workload) {
  return workload === "agentic" ? "p90" : "median";
}
