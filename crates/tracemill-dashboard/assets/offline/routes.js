// The API, as far as the page uses it, answered from a report's snapshot.

import { own } from "../app/data.js";
import { best, frontier, history } from "./analyses.js";
import { absent, deploymentFilter, pointsOf } from "./scope.js";

/** @type {{ [Route in keyof Answers]: (snapshot: Snapshot, query: URLSearchParams) => Answers[Route] }} */
export const ROUTES = {
  overview: (snapshot) => snapshot.overview,
  frontier,
  history,
  best,
  points: (snapshot, query) => list(pointsOf(snapshot, query), query),
  point({ points, runs, other_runs, details }, query) {
    const held = points.find(({ point }) => point.id === query.get("id"));
    const run = [...runs.map(runOf), ...other_runs].find(({ id }) => id === held?.point.run);
    if (!held || !run) throw absent(`point ${query.get("id")}`);
    return { point: held.point, run, provenance: held.provenance, detail: details[held.point.id] ?? null };
  },
  evals({ evals }, query) {
    const [allows, task, overlay] = [deploymentFilter(query), query.get("task"), query.getAll("overlay")];
    const inScope = evals.filter(({ official, run }) => official || overlay.includes(run));
    return list(
      inScope.filter((each) => allows(each) && (task === null || task === each.task)),
      query,
    );
  },
  samples({ samples }, query) {
    const [first, failed] = own(samples, query.get("eval") ?? "") ?? [[], []];
    return { items: list(query.get("only_failed") === "true" ? failed : first, query).items };
  },
  runs: ({ runs }, query) => list(runs.map(summaryOf), query),
  run({ runs }, query) {
    const sweep = runs.find(({ id }) => id === query.get("id"));
    if (!sweep) throw absent(`run ${query.get("id")}`);
    return sweep;
  },
  reliability({ reliability }, query) {
    const period = reliability.find(([days]) => (days ?? 0) === Number(query.get("days")));
    if (!period) throw absent(`a period of ${query.get("days")} days`);
    return { items: period[1] };
  },
};

/**
 * @template Item
 * @param {Item[]} all
 * @param {URLSearchParams} query
 */
function list(all, query) {
  const offset = Number(query.get("offset"));
  return { total: all.length, items: all.slice(offset, offset + Number(query.get("limit") ?? 100)) };
}

/** @param {Sweep} sweep */
function summaryOf({ planned, job_counts, ...summary }) {
  return summary;
}

/** @param {Sweep} sweep */
function runOf(sweep) {
  const { last_attempt, points, evals, jobs, purge_reason, ...run } = summaryOf(sweep);
  return run;
}
