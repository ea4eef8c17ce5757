// Small operations on plain data.

/** An answer that could not be given. Its message is for the reader. */
export const Refusal = class extends Error {};

/**
 * In the order in which the keys first appear.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
export function groups(items, keyOf) {
  /** @type {Map<string, [Item, ...Item[]]>} */
  const byKey = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!byKey.get(key)?.push(item)) byKey.set(key, [item]);
  }
  return [...byKey.values()];
}

/**
 * Each string once, sorted.
 * @param {string[]} texts
 */
export function distinct(texts) {
  return [...new Set(texts)].sort();
}

/**
 * Looks up a name from data, which could be `constructor`.
 * @template Value
 * @param {Record<string, Value>} record
 * @param {string} name
 */
export function own(record, name) {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/**
 * Compares two lists by their first difference.
 * @param {(string | number | boolean)[]} a
 * @param {(string | number | boolean)[]} b
 */
export function compareLists(a, b) {
  const at = a.findIndex((value, index) => value !== b[index]);
  return at < 0 ? 0 : (a[at] ?? 0) < (b[at] ?? 0) ? -1 : 1;
}
