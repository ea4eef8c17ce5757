// Where answers come from: the snapshot inside a report, or else the server.

import { ROUTES } from "../offline/routes.js";
import { pageData } from "../shared/dom.js";
import { Refusal } from "./data.js";
import { queryOf } from "./state.js";

export const snapshot = /** @type {Snapshot | null} */ (pageData());

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Params} [params]
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, params = {}) {
  const query = queryOf(params);
  if (snapshot) return ROUTES[route](snapshot, query);
  const response = await fetch(`api/v1/${route}?${query}`).catch(() => {
    throw new Refusal("The server does not answer. Start tracemill serve again, and reload this page.");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Refusal(body?.error ?? `The server answered with status ${response.status}.`);
  return body;
}

/**
 * Gives null where a report had no room for the answer.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Params} params
 */
export function askIfHeld(route, params) {
  return ask(route, params).catch((error) => (snapshot && error instanceof Refusal ? null : Promise.reject(error)));
}
