//! When each lane, and each subagent in it, had a request open.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::requests::{Request, Requests};
use crate::text;

const MAX_LANES: usize = 48;
/// Further subagents of a lane share its last track.
const MAX_SUBAGENT_TRACKS: usize = 8;
const MAX_SPANS: usize = 8000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// At most 48, spread evenly over all.
    pub lanes: Vec<Lane>,
    pub lanes_in_run: usize,
    /// Upstream's records name no lane, so their plays were packed into as few rows as hold them.
    pub lanes_inferred: bool,
    /// Above 0 if there were too many requests: those that start in one stretch of this length then share a span.
    pub merged_seconds: f32,
    pub conversations: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub number: u32,
    /// The main agent's comes first.
    pub tracks: Vec<Track>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub is_subagent: bool,
    pub spans: Vec<Span>,
}

/// One request, or several that were merged. Times are as in [`OverTime`](crate::OverTime).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub start: f32,
    /// Only for a single request.
    pub first_token: Option<f32>,
    pub end: f32,
    pub requests: u32,
    pub failed: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// An index of the timeline's conversations: that of the first request.
    pub conversation: u32,
}

impl Timeline {
    pub(super) fn of(requests: &Requests) -> Option<Self> {
        let lanes_inferred = requests.all.first()?.lane.is_none();
        let rows_of_plays = pack(requests.all.iter().filter(|_| lanes_inferred), |request| request.play);
        let mut by_lane: BTreeMap<u32, Vec<&Request>> = BTreeMap::new();
        for request in &requests.all {
            by_lane.entry(request.lane.unwrap_or_else(|| rows_of_plays[&request.play])).or_default().push(request);
        }
        let lanes_in_run = by_lane.len();
        let shown = by_lane.into_iter().step_by(lanes_in_run.div_ceil(MAX_LANES));
        let shown: Vec<(u32, Vec<Vec<&Request>>)> =
            shown.map(|(number, requests)| (number, tracks(&requests))).collect();

        let all_tracks = || shown.iter().flat_map(|(_, tracks)| tracks);
        let mut stretch = 0.0;
        while all_tracks().map(|track| groups(track, stretch).count()).sum::<usize>() > MAX_SPANS {
            stretch = (stretch * 1.5).max(0.01);
        }
        let mut indices: FxHashMap<u32, u32> = FxHashMap::default();
        let mut track = |(row, requests): (usize, &Vec<&Request>)| {
            let spans = groups(requests, stretch).map(|group| {
                let next = indices.len() as u32;
                span(group, *indices.entry(group[0].conversation).or_insert(next))
            });
            Track { is_subagent: row > 0, spans: spans.collect() }
        };
        let lanes = shown
            .iter()
            .map(|(number, all)| Lane { number: *number, tracks: all.iter().enumerate().map(&mut track).collect() });
        let lanes = lanes.collect();
        let mut conversations = vec![String::new(); indices.len()];
        for (name, index) in &requests.names {
            indices.get(index).iter().for_each(|&&at| conversations[at as usize] = text::clipped(name, 120));
        }
        Some(Self { lanes, lanes_in_run, lanes_inferred, merged_seconds: stretch as f32, conversations })
    }
}

fn tracks<'a>(lane: &[&'a Request]) -> Vec<Vec<&'a Request>> {
    let subagent = |request: &Request| (request.play, request.conversation);
    let rows = pack(lane.iter().copied().filter(|request| request.is_subagent), subagent);
    let mut tracks = vec![Vec::new()];
    for &request in lane {
        let row =
            if request.is_subagent { (rows[&subagent(request)] as usize + 1).min(MAX_SUBAGENT_TRACKS) } else { 0 };
        tracks.resize(tracks.len().max(row + 1), Vec::new());
        tracks[row].push(request);
    }
    tracks
}

/// Gives each group of requests a row that no other group uses from its first start to its last end.
fn pack<'a, Key: Copy + Eq + std::hash::Hash>(
    requests: impl Iterator<Item = &'a Request> + Clone,
    key: impl Fn(&Request) -> Key,
) -> FxHashMap<Key, u32> {
    let microseconds = |seconds: f64| (seconds * 1e6) as u64;
    let mut ends: FxHashMap<Key, u64> = FxHashMap::default();
    for request in requests.clone() {
        let end = ends.entry(key(request)).or_default();
        *end = microseconds(request.end).max(*end);
    }
    let (mut rows, mut busy) = (FxHashMap::default(), BinaryHeap::new());
    for request in requests {
        rows.entry(key(request)).or_insert_with(|| {
            let has_free_row = busy.peek().is_some_and(|&Reverse((end, _))| end <= microseconds(request.start));
            let free_row = if has_free_row { busy.pop().map(|Reverse((_, row))| row) } else { None };
            let row = free_row.unwrap_or(busy.len() as u32);
            busy.push(Reverse((ends[&key(request)], row)));
            row
        });
    }
    rows
}

fn groups<'a, 'b>(track: &'a [&'b Request], stretch: f64) -> impl Iterator<Item = &'a [&'b Request]> {
    track.chunk_by(move |a, b| stretch > 0.0 && (a.start / stretch).floor() == (b.start / stretch).floor())
}

fn span(group: &[&Request], conversation: u32) -> Span {
    let first = group[0];
    Span {
        start: first.start as f32,
        first_token: (group.len() == 1 && first.ttft >= 0.0).then_some(first.start as f32 + first.ttft),
        end: group.iter().map(|request| request.end).fold(0.0, f64::max) as f32,
        requests: group.len() as u32,
        failed: group.iter().filter(|request| !request.succeeded).count() as u32,
        input_tokens: group.iter().map(|request| request.input_tokens as u64).sum(),
        output_tokens: group.iter().map(|request| request.output_tokens as u64).sum(),
        conversation,
    }
}
