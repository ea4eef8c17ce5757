//! Ties child streams to the root turns that spawn them and wait for them.

use std::ops::Range;

use crate::weka::{EPSILON, Fault, Request};
use crate::{Anchor, Branch, Source, Stream, StreamKind, Trigger};

/// Streams that are anchored as one: a subagent entry with its workers, or one flat worker.
pub(super) struct Unit {
    pub kind: StreamKind,
    /// The id of a branch that this unit opens.
    pub branch_id: String,
    /// Position among the trace's top-level entries.
    pub outer: u32,
    pub start: f64,
    pub end: f64,
    pub streams: Range<usize>,
}

/// Groups units into branches and gives each of their streams its anchor. `root` has the root's requests.
pub(super) fn anchor(units: Vec<Unit>, root: &[&Request], streams: &mut [Stream]) -> Result<Vec<Branch>, Fault> {
    let outers: Vec<u32> = streams[0].turns.iter().map(|turn| turn.source.outer).collect();
    let mut branches: Vec<Branch> = Vec::new();
    for unit in units {
        let spawn_turn = outers.iter().rposition(|&outer| outer < unit.outer).unwrap_or(0) as u32;
        let join_turn = (0..root.len())
            .filter(|&turn| outers[turn] > unit.outer && root[turn].start + EPSILON >= unit.end)
            .min_by_key(|&turn| outers[turn])
            .map(|turn| turn as u32);
        if let Some(join_turn) = join_turn.filter(|&join_turn| join_turn <= spawn_turn) {
            return Err(Fault::at(
                Source { outer: unit.outer, inner: None },
                format!(
                    "{} would be joined by root turn {join_turn} but only spawned by turn {spawn_turn}; \
                     list the requests in the order of their times, each with its hash ids",
                    streams[unit.streams.start].id
                ),
            ));
        }
        let existing = branches.iter().rposition(|branch| {
            (branch.spawn_turn, branch.join_turn) == (spawn_turn, join_turn)
                && streams[branch.streams[0] as usize].kind == unit.kind
        });
        let at = existing.unwrap_or_else(|| {
            let (id, trigger) = (unit.branch_id, Trigger::Return);
            branches.push(Branch { id, start_ms: f64::MAX, spawn_turn, trigger, join_turn, streams: Vec::new() });
            branches.len() - 1
        });
        branches[at].start_ms = branches[at].start_ms.min(unit.start * 1000.0);
        branches[at].streams.extend(unit.streams.map(|stream| stream as u32));
    }

    for (number, branch) in (0..).zip(&mut branches) {
        let spawn = &streams[0].turns[branch.spawn_turn as usize];
        let mut origin_ms = branch.start_ms;
        if spawn.api_ms.is_some_and(|api_ms| api_ms > 0.0 && branch.start_ms < spawn.start_ms + api_ms) {
            (branch.trigger, origin_ms) = (Trigger::Send, spawn.start_ms);
        }
        for &stream in &branch.streams {
            let stream = &mut streams[stream as usize];
            let offset_ms = stream.turns.first().map_or(0.0, |turn| (turn.start_ms - origin_ms).max(0.0));
            stream.anchor = Some(Anchor { branch: number, offset_ms });
        }
    }
    Ok(branches)
}
