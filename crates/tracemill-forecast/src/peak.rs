//! Where throughput peaks, and the concurrencies that are worth running around it.

use rayon::prelude::*;
use serde::Serialize;

use crate::{Error, Point};

/// More lanes must add this much to count as better, so that the peak of a plateau is its start.
const NOTABLE_GAIN: f64 = 1.02;
/// With few lanes, throughput depends on which traces they drew. It is past its peak only if the server also holds
/// the lanes back to this share of the requests that they offer.
const SATURATED_SHARE: f64 = 0.7;
/// A peak is only taken for one if more lanes are held back to this share.
const STRAINED_SHARE: f64 = 0.9;
/// With fewer requests for each lane, or in all, throughput is that of the lanes' first draws.
const LEAST_REQUESTS_PER_LANE: u64 = 3;
const LEAST_REQUESTS: u64 = 50;
/// Eighths of the peak.
const SUGGESTED: [u64; 6] = [2, 4, 6, 8, 10, 12];

#[derive(Debug, Clone, Serialize)]
pub struct Peak {
    pub concurrency: u32,
    pub total_tokens_per_second: f64,
    /// False if no larger concurrency strains the server, if it is the smallest tried and not 1, or if it rests on
    /// too few requests. The true peak may then lie beyond.
    pub is_bracketed: bool,
    pub conc_list: Vec<u32>,
}

fn throughput(point: &Point) -> f64 {
    point.throughput.total_tokens_per_second
}

fn is_held_back(point: &Point, share: f64) -> bool {
    point.requests.offered >= LEAST_REQUESTS && (point.requests.sent as f64) < point.requests.offered as f64 * share
}

pub(crate) fn has_few_requests(point: &Point) -> bool {
    point.requests.succeeded < LEAST_REQUESTS.max(u64::from(point.concurrency) * LEAST_REQUESTS_PER_LANE)
}

/// The position of the peak among points in rising order.
fn position(points: &[Point]) -> usize {
    let best = points.iter().map(throughput).fold(0.0, f64::max);
    points.iter().position(|point| throughput(point) * NOTABLE_GAIN >= best).unwrap_or(0)
}

impl Peak {
    /// `points` is in rising order, and not empty.
    pub(crate) fn of(points: &[Point], max_lanes: u32) -> Self {
        let at = position(points);
        let concurrency = points[at].concurrency;
        Self {
            concurrency,
            total_tokens_per_second: throughput(&points[at]),
            is_bracketed: points[at + 1..].iter().any(|point| is_held_back(point, STRAINED_SHARE))
                && (at > 0 || concurrency == 1)
                && !has_few_requests(&points[at]),
            conc_list: around(concurrency, max_lanes),
        }
    }
}

fn around(peak: u32, max_lanes: u32) -> Vec<u32> {
    let scaled = SUGGESTED.map(|eighths| (u64::from(peak) * eighths).div_ceil(8).min(max_lanes.into()) as u32);
    let mut list = scaled.to_vec();
    list.dedup();
    list
}

/// Doubles the lanes until throughput is past its peak, and then tries the quarters on both sides of the best.
pub(crate) fn search(
    max_lanes: u32,
    forecast: impl Fn(u32) -> Result<Point, Error> + Sync,
) -> Result<Vec<Point>, Error> {
    let mut points = vec![forecast(1)?];
    while let Some(last) = points.last().filter(|last| last.concurrency < max_lanes) {
        let is_past_peak = is_held_back(last, SATURATED_SHARE) && position(&points) + 1 < points.len();
        // A run that is too short to load the server would have the lanes double for ever.
        if is_past_peak || (last.warmup.exceeds_grace_period && has_few_requests(last)) {
            break;
        }
        points.push(forecast((last.concurrency * 2).min(max_lanes))?);
    }
    let at = position(&points);
    let gaps = points[at.saturating_sub(1)..].windows(2).take(if at == 0 { 1 } else { 2 });
    let mut between: Vec<u32> = gaps
        .map(|gap| (gap[0].concurrency, gap[1].concurrency))
        .flat_map(|(low, high)| (1..4).map(move |part| low + (high - low) * part / 4).filter(move |&lanes| lanes > low))
        .collect();
    between.dedup();
    let refined: Vec<_> = between.into_par_iter().map(&forecast).collect();
    points.extend(refined.into_iter().collect::<Result<Vec<_>, _>>()?);
    points.sort_by_key(|point| point.concurrency);
    Ok(points)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suggested_list_holds_the_peak_and_only_what_can_run() {
        assert_eq!(around(64, u32::MAX), [16, 32, 48, 64, 80, 96]);
        assert_eq!(around(1, u32::MAX), [1, 2]);
        assert_eq!(around(10, 12), [3, 5, 8, 10, 12]);
    }
}
