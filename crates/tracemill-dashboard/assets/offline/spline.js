// Monotone cubic interpolation (Steffen, 1990).

/** @typedef {{ x: number, y: number }} Knot */
/** @typedef {{ start: Knot, width: number, secant: number }} Piece */

/**
 * @param {Knot[]} knots Rising strictly in x.
 * @param {number} x
 * @returns {number | null} Null outside the knots.
 */
export function interpolate(knots, x) {
  const pieces = knots.flatMap((start, index) => {
    const end = knots[index + 1];
    return end ? [{ start, width: end.x - start.x, secant: (end.y - start.y) / (end.x - start.x) }] : [];
  });
  const last = knots.at(-1);
  if (!last || x >= last.x) return last?.x === x ? last.y : null;
  const at = pieces.findLastIndex(({ start }) => start.x <= x);
  const [before, piece, after] = [pieces[at - 1], pieces[at], pieces[at + 1]];
  if (!piece) return null;
  const start = before ? slopeBetween(before, piece) : slopeAtEnd(piece, after);
  const end = after ? slopeBetween(piece, after) : slopeAtEnd(piece, before);
  const t = (x - piece.start.x) / piece.width;
  const [cubic, square] = [start + end - 2 * piece.secant, 3 * piece.secant - 2 * start - end];
  return Math.max(0, piece.start.y + piece.width * t * (start + t * (square + t * cubic)));
}

/**
 * @param {Piece} left
 * @param {Piece} right
 */
function slopeBetween(left, right) {
  const parabola = (left.secant * right.width + right.secant * left.width) / (left.width + right.width);
  const least = Math.min(Math.abs(left.secant), Math.abs(right.secant), 0.5 * Math.abs(parabola));
  return (Math.sign(left.secant) + Math.sign(right.secant)) * least;
}

/**
 * @param {Piece} near
 * @param {Piece | undefined} far
 */
function slopeAtEnd(near, far) {
  if (!far) return near.secant;
  const parabola = near.secant + ((near.secant - far.secant) * near.width) / (near.width + far.width);
  if (parabola * near.secant <= 0) return 0;
  return Math.sign(near.secant) * Math.min(Math.abs(parabola), 2 * Math.abs(near.secant));
}
