//! Keeps a shrunk trace's streams apart.
//!
//! Chain detection tells a worker from a continuation by which shares more, often by a few old blocks. Coarser blocks
//! turn that into a tie, as shorter times can close a gap, and two streams would run together. The later one then gives
//! up the end of what it shares with the others, a little more in each round, until detection finds the recorded streams.

use std::collections::BTreeMap;

use crate::ids::Run;
use crate::weka::{Fault, MAX_IDS, Recording};
use crate::{Source, Trace};

/// Each round builds the trace once. Real traces need up to a few dozen.
const MAX_ROUNDS: usize = 500;

/// For each request, its stream and the request before it there.
type Places = BTreeMap<Source, (usize, Option<Source>)>;

fn places(trace: &Trace) -> Places {
    let mut places = Places::new();
    for (number, stream) in trace.streams.iter().enumerate() {
        let mut previous = None;
        places.extend(stream.turns.iter().map(|turn| (turn.source, (number, previous.replace(turn.source)))));
    }
    places
}

pub(super) fn have_same_streams(a: &Trace, b: &Trace) -> bool {
    places(a) == places(b)
}

/// Changes the ids of `shrunk` until it builds to the streams of `original`, as far as that can be done.
pub(super) fn separate(
    shrunk: &mut Recording,
    original: &Trace,
    build: impl Fn(&Recording) -> Result<Trace, Fault>,
) -> Result<Trace, Fault> {
    let wanted = places(original);
    let mut steps = vec![1u32; original.streams.len()];
    for _ in 0..MAX_ROUNDS {
        shrunk.renumber();
        let built = build(shrunk);
        let suspects = match &built {
            Ok(trace) => suspects(original, &wanted, &places(trace)),
            // Streams that ran together can put a join before its spawn.
            Err(_) => (0..original.streams.len()).rev().collect(),
        };
        let with_shared = |stream| (stream, shared_blocks(shrunk, &wanted, stream));
        let Some((stream, shared)) = suspects.into_iter().map(with_shared).find(|&(_, shared)| shared > 0) else {
            return built;
        };
        make_private(shrunk, &wanted, stream, shared.saturating_sub(steps[stream]));
        steps[stream] = steps[stream].saturating_mul(2);
    }
    build(shrunk)
}

/// The streams that have a part in a misplaced request: by the request's time, and then the later stream first.
fn suspects(original: &Trace, wanted: &Places, found: &Places) -> Vec<usize> {
    let successors: BTreeMap<Source, Source> =
        found.iter().filter_map(|(&source, &(_, previous))| Some((previous?, source))).collect();
    let found_previous = |source| found.get(&source).and_then(|&(_, previous)| previous);
    let mut misplaced: Vec<_> =
        original.turns().filter(|turn| wanted[&turn.source].1 != found_previous(turn.source)).collect();
    misplaced.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms));
    let involved = misplaced.into_iter().flat_map(|turn| {
        let usurper = wanted[&turn.source].1.and_then(|previous| successors.get(&previous).copied());
        let sources = [Some(turn.source), found_previous(turn.source), usurper].into_iter().flatten();
        let mut streams: Vec<usize> = sources.filter_map(|source| Some(wanted.get(&source)?.0)).collect();
        streams.sort_by(|a, b| b.cmp(a));
        streams
    });
    involved.collect()
}

/// The most blocks that a request of the stream has in common with one of another stream from the same list.
fn shared_blocks(recording: &mut Recording, places: &Places, stream: usize) -> u32 {
    let list_of = |source: Source| source.inner.map(|_| source.outer);
    let list = places.iter().find(|(_, place)| place.0 == stream).map(|(&source, _)| list_of(source));
    let mut prompts: Vec<_> = (recording.placed_requests_mut())
        .filter(|&(source, _)| Some(list_of(source)) == list)
        .filter_map(|(source, request)| Some((&request.ids, places.get(&source)?.0 == stream)))
        .collect();
    // In lexical order, the two prompts of different sides that share most stand next to each other.
    prompts.sort_by(|(a, _), (b, _)| a.iter().cmp(b.iter()));
    let across = prompts.windows(2).filter(|pair| pair[0].1 != pair[1].1);
    across.map(|pair| pair[0].0.common_prefix(pair[1].0)).max().unwrap_or(0)
}

/// Gives the stream ids of its own from the block at position `from`. All ids must be below `MAX_IDS`.
fn make_private(recording: &mut Recording, places: &Places, stream: usize, from: u32) {
    let own = |run: Run| Run { first: run.first + u64::from(MAX_IDS), ..run };
    for (source, request) in recording.placed_requests_mut() {
        if places.get(&source).is_some_and(|place| place.0 == stream) {
            let mut ids = request.ids.prefix(from);
            request.ids.slice(from..request.ids.len()).for_each(|run| ids.push(own(run)));
            request.ids = ids;
        }
    }
}
