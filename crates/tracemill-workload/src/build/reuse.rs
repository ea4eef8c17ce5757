//! The prefix-cache hits that a trace allows, given a cache without limit and the recorded order.

use crate::Stream;

/// Sets `hit_blocks` of every turn. Ids must be numbered below `distinct_ids`.
pub(super) fn count_hits(streams: &mut [Stream], distinct_ids: usize) {
    let mut order: Vec<_> = streams.iter_mut().flat_map(|stream| &mut stream.turns).collect();
    // The sort is stable, so ties within a subagent entry fall to stream order, then turn order.
    order.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms).then(a.source.outer.cmp(&b.source.outer)));
    let mut seen = vec![0u8; distinct_ids];
    for turn in order {
        for run in turn.ids.runs() {
            let unseen = memchr::memchr(0, &seen[run.indices()]);
            turn.hit_blocks += unseen.map_or(run.len, |hits| hits as u32);
            if unseen.is_some() {
                break;
            }
        }
        turn.ids.runs().iter().for_each(|run| seen[run.indices()].fill(1));
    }
}
