//! How much of a prompt a server with a cache without limit would already hold.
//!
//! Each request marks its path in its trace's tree of messages, once for its play and once for its trace. Up to the
//! marker it can hit what any play sent; past it, only what its own did.

use rustc_hash::FxHashMap;
use tracemill_schedule::{Dispatch, Phase};

use super::choices::CacheBust;
use super::requests::Requests;
use super::tree::{Marks, Tree};

/// What the servers have been sent. Each server is taken to have a cache of its own.
#[derive(Default)]
pub(super) struct SentPrefixes {
    trees: FxHashMap<u32, Tree>,
    /// By trace, server, and whether the prompts begin with the warmup line.
    by_trace: FxHashMap<(u32, usize, bool), Marks>,
    /// By lane and server, for the play that is named.
    by_play: FxHashMap<(u32, usize), (u64, Marks)>,
}

impl SentPrefixes {
    /// Notes a request, and gives the leading tokens of it that were sent before.
    pub(super) fn send(&mut self, requests: &Requests, dispatch: &Dispatch) -> u32 {
        let (messages, _, place) = requests.messages(dispatch);
        let trace = requests.locate(dispatch).0;
        let (tree, leaf, [of_trace, of_play]) = self.find(requests, dispatch);
        let mut held = tree.held_tokens(trace, of_trace, leaf);
        if let Some(before_marker) = place.shared_tokens(&messages, trace.block_size) {
            held = held.min(before_marker).max(tree.held_tokens(trace, of_play, leaf));
        }
        of_trace.add(tree, leaf);
        of_play.add(tree, leaf);
        held
    }

    /// Takes back a request that the server never began to answer.
    pub(super) fn retract(&mut self, requests: &Requests, dispatch: &Dispatch) {
        let (tree, leaf, marks) = self.find(requests, dispatch);
        marks.into_iter().for_each(|marks| marks.remove(tree, leaf));
    }

    fn find(&mut self, requests: &Requests, dispatch: &Dispatch) -> (&Tree, u32, [&mut Marks; 2]) {
        let new_tree = || Tree::new(requests.locate(dispatch).0, |turn| requests.model(turn));
        let tree = self.trees.entry(dispatch.trace).or_insert_with(new_tree);
        let server = requests.server(dispatch);
        let has_warmup_line = requests.shape.cache_bust == CacheBust::None && dispatch.phase == Phase::Warmup;
        let of_trace = self.by_trace.entry((dispatch.trace, server, has_warmup_line)).or_default();
        let (play, of_play) = self.by_play.entry((dispatch.slot.lane, server)).or_default();
        if std::mem::replace(play, dispatch.play) != dispatch.play {
            *of_play = Marks::default();
        }
        (tree, tree.leaves[dispatch.slot.stream as usize][dispatch.turn as usize], [of_trace, of_play])
    }
}
