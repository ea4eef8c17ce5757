//! Which prefixes the prompts of a trace share.
//!
//! They form a tree of messages, since a chat template ends the common prefix at the first message whose role or extent
//! differs. Two such messages can still open with the same blocks.

use tracemill_workload::{Message, Trace, Turn};

/// A message, and the stream in which it was first seen.
type Seen = (usize, Message);

struct Node {
    /// `None` at a root, of which each model has one.
    parent: Option<u32>,
    children: Vec<u32>,
    /// The tokens of the path, up to and including this message.
    tokens: u32,
    /// `None` at a root.
    message: Option<Seen>,
}

pub(super) struct Tree {
    nodes: Vec<Node>,
    /// The last message of each turn of each stream.
    pub(super) leaves: Vec<Vec<u32>>,
}

/// The part of a prompt that lies on one line, up to a position in tokens. Two prompts of a trace are the same for as
/// long as they are on the same lines, and a line has one way into it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Leg {
    pub(super) line: u32,
    pub(super) end: u32,
}

impl Tree {
    /// `model_of` maps a turn's model to one of the run's.
    pub(super) fn new(trace: &Trace, model_of: impl Fn(&Turn) -> usize) -> Self {
        let models = trace.turns().map(|turn| model_of(turn) + 1).max().unwrap_or(1);
        let root = || Node { parent: None, children: Vec::new(), tokens: 0, message: None };
        let mut tree = Self { nodes: std::iter::repeat_with(root).take(models).collect(), leaves: Vec::new() };
        for (stream_index, stream) in trace.streams.iter().enumerate() {
            // Most of a turn's path is that of the turn before.
            let mut path: Vec<(&Message, u32)> = Vec::new();
            let mut path_root = 0;
            let mut leaf_of = |turn: usize| {
                let (messages, root) = (stream.messages(turn), model_of(&stream.turns[turn]) as u32);
                let kept = path.iter().zip(&messages).take_while(|((old, _), new)| std::ptr::eq(*old, **new)).count();
                path.truncate(if std::mem::replace(&mut path_root, root) == root { kept } else { 0 });
                for &message in &messages[path.len()..] {
                    let parent = path.last().map_or(root, |&(_, node)| node);
                    path.push((message, tree.child(trace, parent, (stream_index, message.clone()))));
                }
                path.last().map_or(root, |&(_, node)| node)
            };
            let leaves = (0..stream.turns.len()).map(&mut leaf_of).collect();
            tree.leaves.push(leaves);
        }
        tree
    }

    /// The node of a message below `parent`, which is added if it is new.
    fn child(&mut self, trace: &Trace, parent: u32, new: Seen) -> u32 {
        let Node { children, tokens, .. } = &self.nodes[parent as usize];
        let is_same = |&child: &u32| self.message(child).is_some_and(|old| is_same_text(trace, old, &new));
        if let Some(child) = children.iter().copied().rfind(is_same) {
            return child;
        }
        let (index, tokens) = (self.nodes.len() as u32, tokens + new.1.tokens(trace.block_size));
        self.nodes[parent as usize].children.push(index);
        self.nodes.push(Node { parent: Some(parent), children: Vec::new(), tokens, message: Some(new) });
        index
    }

    fn message(&self, node: u32) -> Option<&Seen> {
        self.nodes[node as usize].message.as_ref()
    }

    /// The leading tokens of the path to `leaf` that some marked path shares.
    pub(super) fn held_tokens(&self, trace: &Trace, marks: &Marks, leaf: u32) -> u32 {
        self.closest_marked(trace, marks, leaf).0
    }

    /// Those tokens, and a marked node or a root whose path has them.
    fn closest_marked(&self, trace: &Trace, marks: &Marks, leaf: u32) -> (u32, u32) {
        let (mut node, mut first_new) = (leaf, None);
        while let Some(parent) = self.nodes[node as usize].parent.filter(|_| !marks.has(node)) {
            (node, first_new) = (parent, self.message(node));
        }
        let shared = |&sibling: &u32| Some((common_blocks(trace, self.message(sibling)?, first_new?)?, sibling));
        let held = &self.nodes[node as usize];
        let closest = held.children.iter().filter(|&&child| marks.has(child)).filter_map(shared).max();
        let (blocks, node) = closest.unwrap_or((0, node));
        (held.tokens + blocks * trace.block_size, node)
    }

    /// The legs of each turn of each stream. Later turns are laid out first, so that a growing conversation is one line.
    pub(super) fn legs(&self, trace: &Trace) -> Vec<Vec<Vec<Leg>>> {
        let mut legs: Vec<Vec<Vec<Leg>>> = self.leaves.iter().map(|turns| vec![Vec::new(); turns.len()]).collect();
        let (mut marks, mut lines) = (Marks::default(), 0..);
        // For each marked node, a turn whose path holds it.
        let mut holders: Vec<Option<(usize, usize)>> = vec![None; self.nodes.len()];
        for (stream, leaves) in self.leaves.iter().enumerate() {
            for (turn, &leaf) in leaves.iter().enumerate().rev() {
                let (held, node) = self.closest_marked(trace, &marks, leaf);
                let known = holders[node as usize].map_or(&[][..], |(stream, turn)| &legs[stream][turn]);
                let mut own: Vec<Leg> = known.iter().copied().take_while(|leg| leg.end < held).collect();
                own.extend(known.get(own.len()).filter(|_| held > 0).map(|&leg| Leg { end: held, ..leg }));
                let end = self.nodes[leaf as usize].tokens;
                own.extend(lines.next().filter(|_| end > held).map(|line| Leg { line, end }));
                legs[stream][turn] = own;
                marks.add(self, leaf);
                let mut next = Some(leaf);
                while let Some(node) = next.filter(|&node| holders[node as usize].is_none()) {
                    (holders[node as usize], next) = (Some((stream, turn)), self.nodes[node as usize].parent);
                }
            }
        }
        legs
    }
}

/// The blocks with which two messages that have one parent both open. `None` if they differ in kind or position.
fn common_blocks(trace: &Trace, (old_stream, old): &Seen, (new_stream, new): &Seen) -> Option<u32> {
    let outline = |message: &Message| (message.role, message.answers_tool_call, message.blocks.start);
    let ids = |stream: usize, message: &Message| &trace.streams[stream].turns[message.turn as usize].ids;
    (outline(old) == outline(new)).then(|| {
        let end = ids(*new_stream, new).common_prefix(ids(*old_stream, old)).min(new.blocks.end).min(old.blocks.end);
        end.saturating_sub(new.blocks.start)
    })
}

fn is_same_text(trace: &Trace, old: &Seen, new: &Seen) -> bool {
    // Each turn has filler of its own.
    let filler = |(stream, own): &Seen| (own.filler_tokens > 0).then_some((*stream, own.turn, own.filler_tokens));
    old.1.blocks == new.1.blocks
        && filler(old) == filler(new)
        && common_blocks(trace, old, new) == Some(new.1.blocks.len() as u32)
}

/// For each node, the requests that end there plus its marked children.
#[derive(Default)]
pub(super) struct Marks(Vec<u32>);

impl Marks {
    fn has(&self, node: u32) -> bool {
        self.0.get(node as usize).is_some_and(|&count| count > 0)
    }

    pub(super) fn add(&mut self, tree: &Tree, leaf: u32) {
        self.0.resize(tree.nodes.len(), 0);
        let mut next = Some(leaf);
        while let Some(node) = next {
            self.0[node as usize] += 1;
            next = tree.nodes[node as usize].parent.filter(|_| self.0[node as usize] == 1);
        }
    }

    pub(super) fn remove(&mut self, tree: &Tree, leaf: u32) {
        let mut next = Some(leaf);
        while let Some(node) = next.filter(|&node| self.has(node)) {
            self.0[node as usize] -= 1;
            next = tree.nodes[node as usize].parent.filter(|_| !self.has(node));
        }
    }
}

#[cfg(test)]
mod tests {
    use tracemill_workload::corpus::{self, Filter};
    use tracemill_workload::{build, synth, weka};

    use super::*;

    #[test]
    fn legs_share_what_the_tree_says_that_each_two_turns_share() {
        let (folder, options) = (concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/traces"), Default::default());
        let files = weka::trace_files(folder.as_ref()).unwrap();
        let mut traces = corpus::load(&files, &options, Filter::default(), &|_| ()).unwrap();
        traces.extend((0..6).map(|index| build::build(synth::recording(1, index), &options).unwrap().unwrap()));
        for trace in &traces {
            let tree = Tree::new(trace, |turn| turn.model as usize % 2);
            let legs = tree.legs(trace);
            let turns: Vec<_> = tree.leaves.iter().flatten().zip(legs.iter().flatten()).collect();
            for (turn, (_, legs)) in trace.turns().zip(&turns) {
                assert_eq!(legs.last().map_or(0, |leg| leg.end), turn.prompt_tokens);
            }
            for &(&sent, ours) in &turns {
                let mut marks = Marks::default();
                marks.add(&tree, sent);
                for &(&leaf, theirs) in &turns {
                    let together = ours.iter().zip(theirs).filter(|(ours, theirs)| ours.line == theirs.line);
                    let shared = together.map(|(ours, theirs)| ours.end.min(theirs.end)).max();
                    assert_eq!(shared.unwrap_or(0), tree.held_tokens(trace, &marks, leaf), "{}", trace.id);
                }
            }
        }
    }
}
