//! Where in its trace a lane's first play starts. For a given seed this is exactly where upstream starts it.

use rand::Rng;
use rand_pcg::Pcg64;
use sha2::{Digest, Sha256};
use tracemill_workload::Trace;

/// The instant of the trace, in milliseconds, at which a lane's first play starts.
pub fn start_instant_ms(trace: &Trace, seed: u64, lane: u32, (min_ratio, max_ratio): (f64, f64)) -> f64 {
    let (first, last) = trace.span_ms();
    let [low, high] = [min_ratio, max_ratio].map(|ratio| first + ratio * (last - first));
    low + (high - low) * numpy_double(&mut numpy_rng(lane_seed(seed, &trace.id, lane)))
}

/// For a trace without times, the root turn that serves as primer. A single turn leaves none to measure after it.
pub(crate) fn primer_turn(trace: &Trace, seed: u64, lane: u32, (min_ratio, max_ratio): (f64, f64)) -> Option<u32> {
    let turns = trace.streams[0].turns.len() as u32;
    let latest = turns.checked_sub(2)?;
    let [low, high] = [min_ratio, max_ratio].map(|ratio| ((ratio * f64::from(turns)) as u32).min(latest));
    Some(low + numpy_below(&mut numpy_rng(lane_seed(seed, &trace.id, lane)), high.saturating_sub(low) + 1))
}

fn lane_seed(seed: u64, trace: &str, lane: u32) -> u64 {
    Sha256::digest(format!("{seed}:{trace}:{lane}"))[..8].iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn numpy_double(rng: &mut Pcg64) -> f64 {
    (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// NumPy's `choice(count)`: Lemire's method, on the low and then the high half of each draw.
fn numpy_below(rng: &mut Pcg64, count: u32) -> u32 {
    let biased_below = count.wrapping_neg() % count;
    loop {
        let draw = rng.next_u64();
        let products = [draw as u32, (draw >> 32) as u32].map(|half| u64::from(half) * u64::from(count));
        if let Some(product) = products.into_iter().find(|&product| product as u32 >= biased_below) {
            return (product >> 32) as u32;
        }
    }
}

/// NumPy's `default_rng(seed)`: PCG64, seeded through O'Neill's `seed_seq_fe` hash.
fn numpy_rng(seed: u64) -> Pcg64 {
    fn hasher(mut constant: u32, multiplier: u32) -> impl FnMut(u32) -> u32 {
        move |value| {
            let mixed = value ^ constant;
            constant = constant.wrapping_mul(multiplier);
            fold(mixed.wrapping_mul(constant))
        }
    }
    fn fold(value: u32) -> u32 {
        value ^ value >> 16
    }

    let mut absorb = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut absorb);
    for (from, to) in (0..4).flat_map(|from| (0..4).map(move |to| (from, to))).filter(|(from, to)| from != to) {
        pool[to] = fold(pool[to].wrapping_mul(0xca01_f9dd).wrapping_sub(absorb(pool[from]).wrapping_mul(0x4973_f715)));
    }
    let mut squeeze = hasher(0x8b51_f9dd, 0x58f3_8ded);
    let [state, stream] = [(); 2].map(|()| {
        let [a, b, c, d] = pool.map(&mut squeeze).map(u128::from);
        b << 96 | a << 64 | d << 32 | c
    });
    Pcg64::new(state, stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_equal_those_of_numpy() {
        for (trace, lane, seed, draw, of_41) in [
            ("trace_0291", 0, 9498404945125676575, 0.9021088424105904, 24),
            ("trace_0277", 1, 2008786018912519716, 0.12461339112189762, 21),
            ("made_workers", 2, 13047507131792204376, 0.6473899307732962, 17),
        ] {
            assert_eq!(lane_seed(42, trace, lane), seed);
            assert_eq!(numpy_double(&mut numpy_rng(seed)), draw);
            assert_eq!(numpy_below(&mut numpy_rng(seed), 41), of_41);
        }
        // At this count, half of all draws are rejected.
        let choices = [0, 1, 2, 3, 4, 5].map(|seed| numpy_below(&mut numpy_rng(seed), (1 << 31) + 1));
        assert_eq!(choices, [87989972, 1016164991, 641004849, 1742692732, 1560023975, 1440510676]);
    }
}
