//! How much of a prompt a server with a cache without limit would already hold.
//!
//! A trace's prompts form a tree of messages, since a chat template ends the common prefix at the first message whose
//! role or extent differs. Each request marks its path in that tree, once for its play and once for its trace. Up to
//! the marker it can hit what any play sent; past it, only what its own did.

use rustc_hash::FxHashMap;
use tracemill_schedule::{Dispatch, Phase};
use tracemill_workload::{Message, Role};

use super::requests::Requests;
use super::values::CacheBust;

struct Node {
    /// `None` at a root, of which each model has one.
    parent: Option<u32>,
    children: Vec<u32>,
    /// The tokens of the path, up to and including this message.
    tokens: u32,
    /// The stream in which the message was first seen. `None` at a root.
    message: Option<(usize, Message)>,
}

struct Tree {
    nodes: Vec<Node>,
    /// The last message of each turn of each stream.
    leaves: Vec<Vec<u32>>,
}

impl Tree {
    fn new(requests: &Requests, trace_index: usize) -> Self {
        let trace = &requests.prompts.traces()[trace_index];
        let models = trace.turns().map(|turn| requests.model(turn) + 1).max().unwrap_or(1);
        let root = || Node { parent: None, children: Vec::new(), tokens: 0, message: None };
        let mut nodes: Vec<_> = std::iter::repeat_with(root).take(models).collect();
        let mut by_content = FxHashMap::default();
        let mut leaves = Vec::new();
        for (stream_index, stream) in trace.streams.iter().enumerate() {
            // Most of a turn's path is that of the turn before.
            let mut path: Vec<(&Message, u32)> = Vec::new();
            let mut path_root = 0;
            let mut leaf_of = |turn: usize| {
                let (messages, root) = (stream.messages(turn), requests.model(&stream.turns[turn]) as u32);
                let kept = path.iter().zip(&messages).take_while(|((old, _), new)| std::ptr::eq(*old, **new)).count();
                path.truncate(if std::mem::replace(&mut path_root, root) == root { kept } else { 0 });
                for &message in &messages[path.len()..] {
                    let parent = path.last().map_or(root, |&(_, node)| node);
                    let mut slices = Vec::new();
                    requests.prompts.slices(trace_index, stream_index, message, |range| slices.push(range));
                    let node = *by_content.entry((parent, kind(message), slices)).or_insert_with(|| {
                        let index = nodes.len() as u32;
                        nodes[parent as usize].children.push(index);
                        let tokens = nodes[parent as usize].tokens + message.tokens(trace.block_size);
                        let message = Some((stream_index, message.clone()));
                        nodes.push(Node { parent: Some(parent), children: Vec::new(), tokens, message });
                        index
                    });
                    path.push((message, node));
                }
                path.last().map_or(root, |&(_, node)| node)
            };
            leaves.push((0..stream.turns.len()).map(&mut leaf_of).collect());
        }
        Self { nodes, leaves }
    }

    /// The leading tokens of the path to `leaf` that some marked path shares.
    fn held_tokens(&self, trace: &tracemill_workload::Trace, marks: &Marks, leaf: u32) -> u32 {
        let (mut node, mut first_new) = (leaf, None);
        while let Some(parent) = self.nodes[node as usize].parent.filter(|_| !marks.has(node)) {
            (node, first_new) = (parent, Some(node));
        }
        let common_blocks = |sibling: &u32| {
            let (new_stream, new) = self.nodes[first_new? as usize].message.as_ref()?;
            let (old_stream, old) = self.nodes[*sibling as usize].message.as_ref()?;
            let ids = |stream: usize, message: &Message| &trace.streams[stream].turns[message.turn as usize].ids;
            let end =
                ids(*new_stream, new).common_prefix(ids(*old_stream, old)).min(new.blocks.end).min(old.blocks.end);
            (kind(new) == kind(old) && new.blocks.start == old.blocks.start)
                .then(|| end.saturating_sub(new.blocks.start))
        };
        let held = &self.nodes[node as usize];
        let blocks = held.children.iter().filter(|&&child| marks.has(child)).filter_map(common_blocks).max();
        held.tokens + blocks.unwrap_or(0) * trace.block_size
    }
}

fn kind(message: &Message) -> (u8, bool) {
    (
        match message.role {
            Role::System => 0,
            Role::User => 1,
            Role::Assistant => 2,
        },
        message.answers_tool_call,
    )
}

/// For each node, the requests that end there plus its marked children.
#[derive(Default)]
struct Marks(Vec<u32>);

impl Marks {
    fn has(&self, node: u32) -> bool {
        self.0.get(node as usize).is_some_and(|&count| count > 0)
    }

    fn add(&mut self, tree: &Tree, leaf: u32) {
        self.0.resize(tree.nodes.len(), 0);
        let mut next = Some(leaf);
        while let Some(node) = next {
            self.0[node as usize] += 1;
            next = tree.nodes[node as usize].parent.filter(|_| self.0[node as usize] == 1);
        }
    }

    fn remove(&mut self, tree: &Tree, leaf: u32) {
        let mut next = Some(leaf);
        while let Some(node) = next.filter(|&node| self.has(node)) {
            self.0[node as usize] -= 1;
            next = tree.nodes[node as usize].parent.filter(|_| !self.has(node));
        }
    }
}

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
        if let Some(shared) = place.shared_messages() {
            let before_marker = messages[..shared].iter().map(|message| message.tokens(trace.block_size)).sum();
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
        let tree = self.trees.entry(dispatch.trace).or_insert_with(|| Tree::new(requests, dispatch.trace as usize));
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
