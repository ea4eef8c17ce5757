use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Two monotonic readings further apart than this had a preemption between them.
const MAX_READING_SPREAD_NS: u64 = 20_000;

/// Unix nanoseconds that never jump: one wall-clock reading plus monotonic time.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    origin: Instant,
    origin_ns: u64,
}

fn wall_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

impl Clock {
    pub fn start() -> Self {
        Self { origin: Instant::now(), origin_ns: wall_ns() }
    }

    pub fn now_ns(&self) -> u64 {
        self.origin_ns + self.origin.elapsed().as_nanos() as u64
    }

    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.now_ns())
    }

    /// What to add to a wall-clock time to get this clock's. `None` if the readings were disturbed.
    pub(crate) fn offset_from_wall_ns(&self) -> Option<i64> {
        let (before, wall, after) = (self.now_ns(), wall_ns(), self.now_ns());
        (after - before <= MAX_READING_SPREAD_NS).then(|| before.midpoint(after) as i64 - wall as i64)
    }
}
