//! Repeats a simulated run with many seeds, and counts how often each interval holds the mean of all the estimates.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::*;
use crate::record::{Exchange, Phase, Request, SourceKind, Usage};
use crate::stats::{mean, population_std};

struct Load {
    lanes: u32,
    seconds: f64,
    /// How long the server stays slow or fast, as a share of the run.
    memory: f64,
}

fn sample(lane: u32, play: u64, [start, first, last]: [f64; 3], [prompt, completion]: [f64; 2]) -> Sample {
    let ns = |seconds: f64| (seconds * 1e9) as u64;
    let (id, name) = (uuid::Uuid::nil(), std::sync::Arc::<str>::default());
    let request = Request {
        phase: Phase::Profiling,
        number: 0,
        lane,
        play,
        worker: 0,
        request_id: id,
        correlation_id: id,
        root_correlation_id: id,
        trace_id: name.clone(),
        conversation_id: name,
        turn: 0,
        source_kind: SourceKind::WekaMain,
        source_outer: 0,
        source_inner: None,
        issued_ns: ns(start),
        max_tokens: None,
        built_tokens: 0,
        cacheable_tokens: 0,
        hit_blocks: 0,
        total_blocks: 0,
    };
    let usage = Some(Usage { prompt: Some(prompt as u32), completion: Some(completion as u32), ..Usage::default() });
    let chunks_ns = vec![ns(first), ns(last)];
    Sample::new(&request, &Exchange { start_ns: ns(start), chunks_ns, usage, ..Exchange::default() }, true)
}

fn spread(rng: &mut Pcg64, sigma: f64) -> f64 {
    (sigma * rng.sample::<f64, _>(StandardNormal)).exp()
}

/// Plays of 40 turns on average, each with its own prompt size, output size and pace, on a server whose speed drifts.
fn simulate(load: &Load, seed: u64) -> Vec<Sample> {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let kept = (-1.0 / (load.memory * load.seconds)).exp();
    let mut slowness = vec![spread(rng, 0.2)];
    for second in 0..load.seconds as usize {
        slowness.push(slowness[second].powf(kept) * spread(rng, 0.2 * (1.0 - kept * kept).sqrt()));
    }
    let (mut samples, mut play) = (Vec::new(), 0);
    for lane in 0..load.lanes {
        let mut now = rng.random_range(0.0..10.0);
        while now < load.seconds {
            play += 1;
            let (prompt, output, think) = (1e5 * spread(rng, 0.6), 250.0 * spread(rng, 0.4), 8.0 * spread(rng, 0.4));
            while now < load.seconds {
                let (slowness, output) = (slowness[now as usize], 2.0 + output * spread(rng, 0.7));
                let first = now + prompt / 2e5 * slowness * spread(rng, 0.5);
                let last = first + output * 0.015 * slowness * (prompt / 1e5).powf(0.2) * spread(rng, 0.1);
                samples.push(sample(lane, play, [now, first, last], [prompt, output]));
                now = last + think * spread(rng, 0.7);
                if rng.random_ratio(1, 40) {
                    break;
                }
            }
        }
    }
    samples.sort_unstable_by_key(|sample| sample.start_ns);
    samples
}

/// For each figure, by its name, the share of the intervals that held the truth and their median width, as a
/// multiple of the width that the true spread calls for.
fn coverage(load: &Load, runs: u64) -> BTreeMap<String, (f64, f64)> {
    let mut figures: BTreeMap<String, Vec<(f64, Option<Interval>)>> = BTreeMap::new();
    for seed in 0..runs {
        let samples = simulate(load, seed);
        let intervals = Intervals::of(&samples, (0, (load.seconds * 1e9) as u64));
        let mut add = |name: String, estimate, interval| figures.entry(name).or_default().push((estimate, interval));
        for (tag, amount) in RATES {
            let rate = samples.iter().filter_map(amount).sum::<f64>() / load.seconds;
            add(tag.to_owned(), rate, intervals.get(tag, Stat::Avg));
        }
        for (tag, value) in LATENCIES {
            let values = sorted(samples.iter().filter_map(value));
            for (stat, share) in PERCENTILES {
                add(format!("{tag} {}", stat.name()), percentile(&values, share * 100.0), intervals.get(tag, stat));
            }
            // The textbook interval of a median, which takes the requests to be independent.
            let [low, high] = [-Z, Z].map(|z| percentile(&values, 50.0 + 50.0 * z / (values.len() as f64).sqrt()));
            add(format!("naive {tag} p50"), percentile(&values, 50.0), Some(Interval { low, high }));
        }
    }
    let judge = |(name, runs): (String, Vec<(f64, Option<Interval>)>)| {
        let estimates: Vec<f64> = runs.iter().map(|&(estimate, _)| estimate).collect();
        let (truth, ideal_width) = (mean(&estimates), 2.0 * Z * population_std(&estimates));
        let given = || runs.iter().filter_map(|&(_, interval)| interval);
        let held: Vec<_> = given().map(|Interval { low, high }| f64::from((low..=high).contains(&truth))).collect();
        let widths = sorted(given().map(|Interval { low, high }| (high - low) / ideal_width));
        (held.len() * 2 > runs.len()).then(|| (name, (mean(&held), percentile(&widths, 50.0))))
    };
    figures.into_iter().filter_map(judge).collect()
}

#[test]
fn intervals_hold_the_truth_where_naive_ones_do_not() {
    let figures = coverage(&Load { lanes: 12, seconds: 1800.0, memory: 1.0 / 60.0 }, 150);
    assert_eq!(figures.len(), 16, "too few requests for a p99, and enough for the rest");
    for (name, (held, width)) in figures {
        let expected = if name.starts_with("naive") { 0.0..=0.6 } else { 0.9..=1.0 };
        assert!(expected.contains(&held) && width < 1.6, "{name}: held {held}, with a width of {width}");
    }
}

#[test]
#[ignore = "takes a minute; prints the coverage that the manual gives"]
fn coverage_under_several_loads() {
    for (lanes, memory, least) in [(8, 1.0 / 60.0, 0.93), (32, 1.0 / 60.0, 0.93), (32, 1.0 / 10.0, 0.8)] {
        println!("{lanes} lanes, drift over {:.0} s", memory * 3600.0);
        for (name, (held, width)) in coverage(&Load { lanes, seconds: 3600.0, memory }, 400) {
            println!("  {name:32} held {:5.1}%, width {width:.2} of the ideal", held * 100.0);
            assert!(held >= least || name.starts_with("naive"), "{name}");
        }
    }
}

#[test]
fn a_few_plays_give_no_interval() {
    let of_plays = |plays: u64| {
        let request = |n: u64| sample(0, n % plays, [n as f64, n as f64 + 0.1, n as f64 + 0.5], [100.0, 10.0]);
        Intervals::of(&(0..600).map(request).collect::<Vec<_>>(), (0, 600_000_000_000))
    };
    assert_eq!(of_plays(3), Intervals::default());
    let steady = of_plays(5).get("output_token_throughput", Stat::Avg).unwrap();
    assert!((steady.low - 10.0).abs() < 1e-6 && (steady.high - 10.0).abs() < 1e-6, "{steady:?}");
}

#[test]
fn students_factor_matches_the_table() {
    for (freedom, tabled) in [(3.0, 3.182), (4.0, 2.776), (9.0, 2.262), (30.0, 2.042), (1e6, 1.960)] {
        assert!((student_factor(freedom) / tabled - 1.0).abs() < 0.002, "{freedom} degrees of freedom");
    }
}
