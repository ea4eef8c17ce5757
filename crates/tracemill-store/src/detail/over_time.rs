//! What the client saw, on a grid of equal steps.

use serde::{Deserialize, Serialize};
use tracemill_measure::stats::percentile;

use super::requests::{Request, share_of_prompts};

const MAX_STEPS: f64 = 600.0;

/// Each list has one value for each step. Times are in seconds from the start of the run's first request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OverTime {
    pub step_seconds: f64,
    /// What lies before is warmup.
    pub profiling_start_seconds: Option<f32>,
    /// A prompt is spread over the wait for its first token, and an answer over the time after it.
    pub input_tokens_per_second: Vec<f32>,
    pub output_tokens_per_second: Vec<f32>,
    /// The mean number of open requests, and of those among them that have no token yet.
    pub in_flight: Vec<f32>,
    pub awaiting_first_token: Vec<f32>,
    /// Requests that ended in the step.
    pub succeeded: Vec<u32>,
    pub failed: Vec<u32>,
    /// The rest are over the successful requests that started in the step.
    pub ttft_p50_seconds: Vec<Option<f32>>,
    pub ttft_p90_seconds: Vec<Option<f32>>,
    pub interactivity_p50: Vec<Option<f32>>,
    pub possible_cache_hits: Vec<Option<f32>>,
    pub achieved_cache_hits: Vec<Option<f32>>,
}

impl OverTime {
    pub fn steps(&self) -> usize {
        self.in_flight.len()
    }

    pub(super) fn of(requests: &[Request]) -> Option<Self> {
        let end = requests.iter().map(|request| request.end).max_by(f64::total_cmp).filter(|&end| end > 0.0)?;
        // A step that is shorter than the pause between requests would show only noise.
        let step = round_step(end / MAX_STEPS.min(requests.len() as f64));
        let grid = Grid { step, steps: (end / step) as usize + 1 };
        let first_token = |r: &Request| if r.ttft >= 0.0 { (r.start + f64::from(r.ttft)).min(r.end) } else { r.end };
        let decode_start = |r: &Request| if r.ttft >= 0.0 { first_token(r) } else { r.start };
        let successes = || requests.iter().filter(|request| request.succeeded);
        let endings = |succeeded: bool| {
            let mut counts = vec![0; grid.steps];
            requests.iter().filter(|r| r.succeeded == succeeded).for_each(|r| counts[grid.index(r.end)] += 1);
            counts
        };
        let mut started: Vec<Vec<&Request>> = vec![Vec::new(); grid.steps];
        successes().for_each(|request| started[grid.index(request.start)].push(request));
        let each = |figure: &dyn Fn(&[&Request]) -> Option<f64>| {
            started.iter().map(|requests| figure(requests).map(|value| value as f32)).collect()
        };
        Some(Self {
            step_seconds: step,
            profiling_start_seconds: requests.iter().find(|r| !r.is_warmup).map(|r| r.start as f32),
            input_tokens_per_second: grid.rate(successes().map(|r| (r.start, first_token(r), r.input_tokens.into()))),
            output_tokens_per_second: grid.rate(successes().map(|r| (decode_start(r), r.end, r.output_tokens.into()))),
            in_flight: grid.rate(requests.iter().map(|r| (r.start, r.end, r.end - r.start))),
            awaiting_first_token: grid
                .rate(requests.iter().map(|r| (r.start, first_token(r), first_token(r) - r.start))),
            succeeded: endings(true),
            failed: endings(false),
            ttft_p50_seconds: each(&|requests| percentile_of(requests, |r| r.ttft, 50.0)),
            ttft_p90_seconds: each(&|requests| percentile_of(requests, |r| r.ttft, 90.0)),
            interactivity_p50: each(&|requests| percentile_of(requests, |r| r.itl, 50.0).map(f64::recip)),
            possible_cache_hits: each(&|requests| share_of_prompts(requests.iter().copied(), |r| r.cacheable_tokens)),
            achieved_cache_hits: each(&|requests| share_of_prompts(requests.iter().copied(), |r| r.cached_tokens)),
        })
    }
}

/// The next of 1, 2 and 5 times a power of ten.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powi(least.log10().floor() as i32);
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step > least).unwrap_or(10.0 * power)
}

fn percentile_of(requests: &[&Request], value: fn(&Request) -> f32, p: f64) -> Option<f64> {
    let mut values: Vec<f64> = requests.iter().map(|r| f64::from(value(r))).filter(|&value| value > 0.0).collect();
    values.sort_unstable_by(f64::total_cmp);
    (!values.is_empty()).then(|| percentile(&values, p))
}

#[derive(Clone, Copy)]
struct Grid {
    step: f64,
    steps: usize,
}

impl Grid {
    fn index(self, at: f64) -> usize {
        ((at / self.step) as usize).min(self.steps - 1)
    }

    /// Spreads each amount evenly from its start to its end, and returns the amount per second in each step.
    fn rate(self, amounts: impl Iterator<Item = (f64, f64, f64)>) -> Vec<f32> {
        let mut sums = vec![0.0; self.steps];
        for (start, end, amount) in amounts.filter(|&(.., amount)| amount > 0.0) {
            let (first, last) = (self.index(start), self.index(end));
            for (index, sum) in sums.iter_mut().enumerate().take(last + 1).skip(first) {
                let overlap = end.min((index + 1) as f64 * self.step) - start.max(index as f64 * self.step);
                *sum += if first == last { amount } else { amount * overlap.max(0.0) / (end - start) };
            }
        }
        sums.into_iter().map(|sum| (sum / self.step) as f32).collect()
    }
}
