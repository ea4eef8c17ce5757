// Numbers as people read them.

const MISSING = "–";
const THREE_DIGITS = new Intl.NumberFormat("en-US", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/**
 * With three significant digits, or whole if it has more.
 * @param {number | null | undefined} value
 */
export function figure(value) {
  if (value == null || !Number.isFinite(value)) return MISSING;
  return (Math.abs(value) >= 100 || Number.isInteger(value) ? WHOLE : THREE_DIGITS).format(value);
}

/** @param {number | null | undefined} share From 0 to 1. */
export function percent(share) {
  if (share == null) return MISSING;
  // A few failures must not read as none.
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/** @param {{ low: number, high: number }} interval */
export function range({ low, high }) {
  return `${figure(low)} to ${figure(high)}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string | null} time In ISO 8601 and UTC. */
export function moment(time) {
  return time && `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;
}
