use std::ops::{Add, AddAssign, Neg, Sub};

/// A rate or an amount in fixed point. Unlike a float, it returns to exactly 0 when all that was added is taken away.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fixed(i64);

const SCALE: f64 = (1 << 20) as f64;
/// The most that one request can add. It leaves room for hundreds of such requests at once, and none is real.
const MAX_CONTRIBUTION: f64 = 1e10;

impl Fixed {
    pub(super) fn new(value: f64) -> Self {
        Self((value.min(MAX_CONTRIBUTION) * SCALE + 0.5) as i64)
    }

    pub(super) fn per_second(amount: f64, during_ns: u64) -> Self {
        if during_ns == 0 { Self(0) } else { Self::new(amount * 1e9 / during_ns as f64) }
    }

    pub(super) fn times(self, share: f64) -> Self {
        Self((self.0 as f64 * share) as i64)
    }

    /// No curve is negative, though rounding on the grid can leave a sum a hair below 0.
    pub(super) fn float(self) -> f64 {
        self.0.max(0) as f64 / SCALE
    }
}

impl Add for Fixed {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Neg for Fixed {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.wrapping_neg())
    }
}

impl Sub for Fixed {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl AddAssign for Fixed {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
