//! Durations counted per microsecond value: exact to the microsecond, in memory that follows the distinct values.

use crate::figures::Figures;
use crate::stats::interpolate;
use crate::varint;

/// How many durations wait, at least, before they are sorted into the counts.
const MIN_BATCH: usize = 1024;

#[derive(Default)]
pub struct DurationCounts {
    /// Chunks of one read share a time, so this is often the most frequent value. It is not among the others.
    zeros: u64,
    /// For each distinct value in rising order, its distance from the one before and its count. As varints that is
    /// about two bytes a value, which matters because hundreds of time slices can be open at once.
    packed: Vec<u8>,
    waiting_us: Vec<u32>,
    count: u64,
    sum_ns: u128,
}

impl DurationCounts {
    /// A duration of more than 71 minutes ranks as 71 minutes.
    pub fn add(&mut self, duration_ns: u64) {
        self.count += 1;
        self.sum_ns += u128::from(duration_ns);
        match u32::try_from(duration_ns.saturating_add(500) / 1000).unwrap_or(u32::MAX) {
            0 => self.zeros += 1,
            duration_us => self.waiting_us.push(duration_us),
        }
        // A batch that grows with the counts keeps the cost of merging constant for each duration.
        if self.waiting_us.len() >= MIN_BATCH.max(self.packed.len() / 8) {
            self.pack();
        }
    }

    pub fn add_zeros(&mut self, count: u64) {
        self.count += count;
        self.zeros += count;
    }

    fn pack(&mut self) {
        self.waiting_us.sort_unstable();
        let mut known = unpack(&self.packed).peekable();
        let mut merged = Vec::with_capacity(self.packed.len() + 64);
        let mut previous_us = 0;
        let mut put = |(value_us, count): (u64, u64)| {
            varint::put(value_us - std::mem::replace(&mut previous_us, value_us), &mut merged);
            varint::put(count, &mut merged);
        };
        for equal in self.waiting_us.chunk_by(|a, b| a == b) {
            let value_us = u64::from(equal[0]);
            while let Some(smaller) = known.next_if(|&(known_us, _)| known_us < value_us) {
                put(smaller);
            }
            let earlier = known.next_if(|&(known_us, _)| known_us == value_us).map_or(0, |(_, count)| count);
            put((value_us, earlier + equal.len() as u64));
        }
        known.for_each(put);
        merged.shrink_to_fit();
        self.packed = merged;
        self.waiting_us.clear();
    }

    /// `None` if there is no duration.
    pub fn ranked(&mut self) -> Option<RankedDurations<'_>> {
        self.pack();
        (self.count > 0).then_some(RankedDurations(self))
    }

    /// The distribution in milliseconds.
    pub(crate) fn figures(&mut self) -> Option<Figures> {
        let ranked = self.ranked()?;
        Some(Figures::of_ranks(ranked.count(), ranked.sum_ms(), ranked.std_ms(), ranked.by_rank()))
    }
}

/// One duration or more, in rising order.
pub struct RankedDurations<'a>(&'a DurationCounts);

impl RankedDurations<'_> {
    pub fn count(&self) -> u64 {
        self.0.count
    }

    pub fn mean_ms(&self) -> f64 {
        self.sum_ms() / self.count() as f64
    }

    /// The standard deviation that divides by the count.
    pub fn std_ms(&self) -> f64 {
        let mean = self.mean_ms();
        let squares: f64 = self.counts_ms().map(|(value, count)| (value - mean).powi(2) * count as f64).sum();
        (squares / self.count() as f64).sqrt()
    }

    /// Percentile `p`, from 0 to 100.
    pub fn percentile_ms(&self, p: f64) -> f64 {
        interpolate(self.count(), p, self.by_rank())
    }

    fn sum_ms(&self) -> f64 {
        self.0.sum_ns as f64 / 1e6
    }

    fn counts_ms(&self) -> impl Iterator<Item = (f64, u64)> {
        let zeros = Some((0, self.0.zeros)).filter(|&(_, count)| count > 0);
        zeros.into_iter().chain(unpack(&self.0.packed)).map(|(value_us, count)| (value_us as f64 / 1e3, count))
    }

    /// Gives the value of a rank and that of the next, for rising ranks.
    fn by_rank(&self) -> impl FnMut(u64) -> (f64, f64) {
        let (mut rest, mut value, mut reached) = (self.counts_ms().peekable(), 0.0, 0);
        move |rank| {
            while let Some((next, count)) = rest.next_if(|_| reached <= rank) {
                (value, reached) = (next, reached + count);
            }
            (value, rest.peek().filter(|_| reached == rank + 1).map_or(value, |&(next, _)| next))
        }
    }
}

fn unpack(mut packed: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    let mut value_us = 0;
    std::iter::from_fn(move || {
        value_us += varint::take(&mut packed)?;
        Some((value_us, varint::take(&mut packed)?))
    })
}

/// The gaps between neighbouring chunks.
pub(crate) fn gaps_ns(chunks_ns: &[u64]) -> impl Iterator<Item = u64> {
    chunks_ns.windows(2).map(|pair| pair[1].saturating_sub(pair[0]))
}
