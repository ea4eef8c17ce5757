// Which points and prices of a snapshot a query means.

import { own, Refusal } from "../app/data.js";

const FILTERS = /** @type {const} */ ([
  "model",
  "hardware",
  "framework",
  "precision",
  "spec_method",
  "disagg",
  "simulated",
]);

/** @param {string} what */
export function absent(what) {
  return new Refusal(`This report does not hold ${what}.`);
}

/**
 * @param {URLSearchParams} query
 * @returns {(result: Deployed & { simulated: boolean }) => boolean}
 */
export function deploymentFilter(query) {
  const wanted = FILTERS.filter((name) => query.has(name)).map((name) => ({ name, any: query.getAll(name) }));
  return (result) => wanted.every(({ name, any }) => any.includes(`${result[name]}`));
}

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 */
export function matching(snapshot, query) {
  const [allows, workload, onlySound] = [deploymentFilter(query), query.get("workload"), query.get("only_sound")];
  return snapshot.points.filter(
    ({ point }) =>
      allows(point) &&
      (workload === null || workload === point.workload) &&
      !(onlySound === "true" && (point.valid === false || point.client_bound === true)),
  );
}

/**
 * @param {Snapshot["points"]} held
 * @param {string} day One of the snapshot's dates.
 */
export function latestOn(held, day) {
  return held.filter(({ point, latest_until }) => point.date <= day && day <= (latest_until ?? "")).map((h) => h.point);
}

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 */
export function pointsOf(snapshot, query) {
  const held = matching(snapshot, query);
  const ofRuns = (/** @type {string[]} */ runs) => {
    const missing = runs.find((run) => !own(snapshot.points_by_run, run));
    if (missing !== undefined) throw absent(`the points of run ${missing}`);
    const ids = new Set(runs.flatMap((run) => snapshot.points_by_run[run]));
    return held.map(({ point }) => point).filter(({ id }) => ids.has(id));
  };
  const asOf = query.get("as_of");
  const day = snapshot.dates.find((date) => asOf === null || date <= asOf);
  const inScope = query.has("run") ? ofRuns(query.getAll("run")) : day ? latestOn(held, day) : [];
  return [...new Set([...inScope, ...ofRuns(query.getAll("overlay"))])];
}

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 */
export function pricingOf({ pricings, overview }, query) {
  const [tier, asOf] = [query.get("tier") ?? overview.prices.tiers[0] ?? null, query.get("as_of")];
  const ofTier = pricings.filter(([, pricing]) => pricing.tier === tier);
  const chosen =
    ofTier.find(([from]) => (asOf === null ? from === null : from !== null && from <= asOf)) ?? ofTier.at(-1);
  if (!chosen) throw absent(`prices for ${tier}`);
  return chosen[1];
}
