//! Monotone cubic interpolation (Steffen, 1990), which never leaves the range of two neighbouring knots.

/// The knots must rise strictly in x, and `x` must lie among them.
pub(super) fn interpolate(knots: &[(f64, f64)], x: f64) -> f64 {
    if let [(_, only)] = knots {
        return *only;
    }
    let left = knots.partition_point(|knot| knot.0 <= x).clamp(1, knots.len() - 1) - 1;
    let ((x0, y0), (width, secant)) = (knots[left], piece(knots, left));
    let (start, end, t) = (slope(knots, left), slope(knots, left + 1), (x - x0) / width);
    let (cubic, square) = (start + end - 2.0 * secant, 3.0 * secant - 2.0 * start - end);
    (y0 + width * t * (start + t * (square + t * cubic))).max(0.0)
}

/// The width and the secant's slope between a knot and the next.
fn piece(knots: &[(f64, f64)], left: usize) -> (f64, f64) {
    let width = knots[left + 1].0 - knots[left].0;
    (width, (knots[left + 1].1 - knots[left].1) / width)
}

fn slope(knots: &[(f64, f64)], index: usize) -> f64 {
    let last = knots.len() - 1;
    let at_end = |(near_width, near): (f64, f64), (far_width, far): (f64, f64)| {
        let parabola = near + (near - far) * near_width / (near_width + far_width);
        if parabola * near <= 0.0 { 0.0 } else { parabola.abs().min(2.0 * near.abs()).copysign(near) }
    };
    match index {
        _ if last == 1 => piece(knots, 0).1,
        0 => at_end(piece(knots, 0), piece(knots, 1)),
        _ if index == last => at_end(piece(knots, last - 1), piece(knots, last - 2)),
        _ => {
            let ((left_width, left), (right_width, right)) = (piece(knots, index - 1), piece(knots, index));
            let parabola = (left * right_width + right * left_width) / (left_width + right_width);
            (left.signum() + right.signum()) * left.abs().min(right.abs()).min(0.5 * parabola.abs())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::interpolate;

    #[test]
    fn a_monotone_parabola_is_reproduced() {
        let knots = [2.0, 3.0, 5.0, 6.0].map(|x: f64| (x, x * x));
        for x in [2.0, 2.4, 3.0, 4.1, 5.5, 6.0] {
            assert!((interpolate(&knots, x) - x * x).abs() < 1e-9, "at {x}");
        }
    }

    #[test]
    fn a_cliff_makes_no_overshoot() {
        let knots = [(1.0, 1000.0), (2.0, 999.0), (2.1, 10.0), (50.0, 9.0)];
        let values: Vec<f64> = (10..=500).map(|step| interpolate(&knots, f64::from(step) / 10.0)).collect();
        assert!(values.is_sorted_by(|a, b| a + 1e-9 >= *b), "{values:?}");
        assert!((values[490] - 9.0).abs() < 1e-9);
    }
}
