// The state of the page, which lives in its address as `#view?name=value`, so that any view can be shared.

/** These belong to one view, and do not follow a link to another. */
const LOCAL = { id: null, offset: null, only_failed: null };

/** @param {Params} params */
export function queryOf(params, query = new URLSearchParams()) {
  for (const [name, value] of Object.entries(params)) {
    query.delete(name);
    if (value != null && value !== false) [value].flat().forEach((each) => query.append(name, String(each)));
  }
  return query;
}

export function currentView() {
  return location.hash.slice(1).split("?", 1)[0] || "frontier";
}

export function state() {
  return new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
}

/**
 * @param {string} view
 * @param {Params} changes
 */
function address(view, changes) {
  const query = queryOf(changes, state()).toString();
  return `#${view}${query && "?"}${query}`;
}

/**
 * The address of another view, which keeps the choices made so far.
 * @param {string} view
 * @param {Params} [changes]
 */
export function linkTo(view, changes = {}) {
  return address(view, { ...LOCAL, ...changes });
}

/**
 * Changes the present view, which is then drawn again.
 * @param {Params} changes
 */
export function change(changes) {
  location.hash = address(currentView(), changes);
}

/**
 * Writes defaults into the address, so that a shared link shows the same after the store has grown.
 * @param {Params} changes
 */
export function pin(changes) {
  history.replaceState(null, "", address(currentView(), changes));
}

/**
 * Adds a value to a list in the state, or takes it out.
 * @param {string} name
 * @param {string} value
 */
export function toggle(name, value) {
  const values = state().getAll(name);
  change({ [name]: values.includes(value) ? values.filter((other) => other !== value) : [...values, value] });
}

/** @param {string} name */
export function isOn(name) {
  return state().get(name) === "true";
}

/**
 * The state's value if it is one of `allowed`.
 * @template {string} Value
 * @param {string} name
 * @param {readonly Value[]} allowed
 */
export function oneOf(name, allowed) {
  return allowed.find((value) => value === state().get(name));
}

/** @param {string} name */
export function positiveNumber(name) {
  const number = Number(state().get(name));
  return Number.isFinite(number) && number > 0 ? number : null;
}
