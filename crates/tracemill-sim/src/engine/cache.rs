//! A finite prefix cache: a radix tree whose nodes are runs of block keys.
//!
//! A running request pins its whole path. Unpinned blocks leave in the order of their last release, and the end of a
//! prompt before its start, as in vLLM.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use slab::Slab;

/// `len` blocks whose keys count up from `first`. Two prompts share a block if all their keys up to it are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockRun {
    pub first: u64,
    pub len: u32,
}

impl BlockRun {
    fn skip(self, blocks: u32) -> Self {
        Self { first: self.first.wrapping_add(u64::from(blocks)), len: self.len - blocks }
    }

    fn next_key(self) -> u64 {
        self.skip(self.len).first
    }
}

pub(super) fn count(prompt: &[BlockRun]) -> u64 {
    prompt.iter().map(|run| u64::from(run.len)).sum()
}

/// Keeps the first `blocks` of a prompt.
pub(super) fn truncate(prompt: &mut [BlockRun], mut blocks: u64) {
    for run in prompt {
        run.len = u64::from(run.len).min(blocks) as u32;
        blocks -= u64::from(run.len);
    }
}

const ROOT: usize = 0;

#[derive(Clone, Copy)]
struct Node {
    parent: usize,
    run: BlockRun,
    children: u32,
    pins: u32,
    /// The number of the last release whose path held this node.
    released: u64,
}

/// A request's hold on its blocks.
pub(super) struct Lease {
    /// The last node of the path. Splits and merges keep the lower node's index, so this stays valid.
    tip: usize,
    /// Blocks that have no key, and are freed on release: the output and the prompt's ragged end.
    private_blocks: u64,
    pub(super) hit_blocks: u64,
}

pub(super) struct PrefixCache {
    capacity: u64,
    nodes: Slab<Node>,
    /// Each node, by its parent and its first key.
    edges: FxHashMap<(usize, u64), usize>,
    /// The unpinned leaves, oldest release first.
    evictable: BTreeSet<(u64, usize)>,
    used: u64,
    pinned: u64,
    releases: u64,
}

impl PrefixCache {
    pub(super) fn new(capacity: u64) -> Self {
        let mut nodes = Slab::new();
        nodes.insert(Node { parent: ROOT, run: BlockRun { first: 0, len: 0 }, children: 0, pins: 1, released: 0 });
        Self {
            capacity,
            nodes,
            edges: FxHashMap::default(),
            evictable: BTreeSet::new(),
            used: 0,
            pinned: 0,
            releases: 0,
        }
    }

    pub(super) fn pinned_blocks(&self) -> u64 {
        self.pinned
    }

    /// Pins a prompt's blocks and `private_blocks` more, or changes nothing if pinned blocks leave no room for them.
    pub(super) fn acquire(&mut self, prompt: &[BlockRun], private_blocks: u64) -> Option<Lease> {
        let keyed = count(prompt);
        let room = self.capacity - self.pinned;
        if keyed + private_blocks > room && keyed + private_blocks - self.prefix(prompt, 1) > room {
            return None;
        }
        let (mut tip, mut hit_blocks) = (ROOT, 0);
        for &(mut rest) in prompt {
            while rest.len > 0 {
                tip = match self.edges.get(&(tip, rest.first)) {
                    Some(&child) => {
                        let shared = self.split(child, rest.len);
                        hit_blocks += u64::from(self.nodes[shared].run.len);
                        shared
                    }
                    None => self.append(tip, rest),
                };
                self.pin(tip);
                rest = rest.skip(self.nodes[tip].run.len);
            }
        }
        self.used += private_blocks;
        self.pinned += private_blocks;
        while self.used > self.capacity
            && let Some(&(_, leaf)) = self.evictable.first()
        {
            self.trim(leaf, self.used - self.capacity);
        }
        Some(Lease { tip, private_blocks, hit_blocks })
    }

    /// Unpins a request's blocks, and drops the last `uncomputed_blocks` of its prompt, which nothing else may hold.
    pub(super) fn release(&mut self, lease: Lease, mut uncomputed_blocks: u64) {
        self.used -= lease.private_blocks;
        self.pinned -= lease.private_blocks;
        self.releases += 1;
        let mut at = lease.tip;
        while at != ROOT {
            if uncomputed_blocks == 0 {
                self.absorb_parents(at);
            }
            let node = &mut self.nodes[at];
            node.pins -= 1;
            node.released = self.releases;
            let node = *node;
            if node.pins == 0 {
                self.pinned -= u64::from(node.run.len);
                if node.children == 0 {
                    self.evictable.insert((node.released, at));
                    uncomputed_blocks -= self.trim(at, uncomputed_blocks);
                }
            }
            at = node.parent;
        }
    }

    /// Makes the first `blocks` of a prompt the most recently used, or as many of them as fit.
    pub(super) fn store(&mut self, mut prompt: Vec<BlockRun>, blocks: u64) {
        truncate(&mut prompt, blocks.min(self.capacity));
        if let Some(lease) = self.acquire(&prompt, 0) {
            self.release(lease, 0);
        }
    }

    /// How many leading blocks of a prompt are in the cache.
    pub(super) fn held_prefix(&self, prompt: &[BlockRun]) -> u64 {
        self.prefix(prompt, 0)
    }

    /// How many leading blocks of a prompt are in the cache with at least so many pins.
    fn prefix(&self, prompt: &[BlockRun], least_pins: u32) -> u64 {
        let (mut at, mut blocks) = (ROOT, 0);
        let mut unmatched = BlockRun { first: 0, len: 0 };
        for &(mut rest) in prompt {
            while rest.len > 0 {
                if unmatched.len == 0 {
                    match self.edges.get(&(at, rest.first)) {
                        Some(&child) if self.nodes[child].pins >= least_pins => {
                            (at, unmatched) = (child, self.nodes[child].run)
                        }
                        _ => return blocks,
                    }
                }
                if unmatched.first != rest.first {
                    return blocks;
                }
                let shared = unmatched.len.min(rest.len);
                (unmatched, rest) = (unmatched.skip(shared), rest.skip(shared));
                blocks += u64::from(shared);
            }
        }
        blocks
    }

    /// The node that holds at most the first `len` blocks of this one, which is cut in two if it is longer.
    fn split(&mut self, lower: usize, len: u32) -> usize {
        let node = self.nodes[lower];
        if node.run.len <= len {
            return lower;
        }
        let upper = self.nodes.insert(Node { run: BlockRun { len, ..node.run }, children: 1, ..node });
        self.nodes[lower] = Node { parent: upper, run: node.run.skip(len), ..node };
        self.edges.insert((node.parent, node.run.first), upper);
        self.edges.insert((upper, self.nodes[lower].run.first), lower);
        upper
    }

    fn append(&mut self, parent: usize, run: BlockRun) -> usize {
        let child = self.nodes.insert(Node { parent, run, children: 0, pins: 0, released: 0 });
        self.nodes[parent].children += 1;
        self.edges.insert((parent, run.first), child);
        self.used += u64::from(run.len);
        child
    }

    fn pin(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        node.pins += 1;
        if node.pins == 1 {
            self.pinned += u64::from(node.run.len);
            if node.children == 0 {
                self.evictable.remove(&(node.released, at));
            }
        }
    }

    /// Joins a node that is about to be released with the parents that it continues. Without this, every turn of a
    /// conversation would make its path one node longer.
    fn absorb_parents(&mut self, at: usize) {
        loop {
            let node = self.nodes[at];
            let parent = self.nodes[node.parent];
            let continues = parent.children == 1 && parent.pins == node.pins && parent.run.next_key() == node.run.first;
            let Some(len) = parent.run.len.checked_add(node.run.len).filter(|_| continues && node.parent != ROOT)
            else {
                return;
            };
            self.nodes.remove(node.parent);
            self.edges.remove(&(node.parent, node.run.first));
            self.edges.insert((parent.parent, parent.run.first), at);
            self.nodes[at] = Node { parent: parent.parent, run: BlockRun { len, ..parent.run }, ..node };
        }
    }

    /// Drops up to `blocks` from the end of an evictable leaf, and returns how many that was.
    fn trim(&mut self, leaf: usize, blocks: u64) -> u64 {
        let node = self.nodes[leaf];
        let dropped = blocks.min(u64::from(node.run.len));
        self.used -= dropped;
        self.nodes[leaf].run.len -= dropped as u32;
        if self.nodes[leaf].run.len == 0 {
            self.nodes.remove(leaf);
            self.edges.remove(&(node.parent, node.run.first));
            self.evictable.remove(&(node.released, leaf));
            let parent = &mut self.nodes[node.parent];
            parent.children -= 1;
            if parent.children == 0 && parent.pins == 0 {
                self.evictable.insert((parent.released, node.parent));
            }
        }
        dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_conversation_stays_one_node() {
        let mut cache = PrefixCache::new(10_000);
        for len in 1..500 {
            let lease = cache.acquire(&[BlockRun { first: 7, len }], 1).unwrap();
            assert_eq!(lease.hit_blocks, u64::from(len - 1));
            cache.release(lease, 0);
        }
        assert_eq!((cache.nodes.len(), cache.edges.len(), cache.used, cache.pinned), (2, 1, 499, 0));
    }
}
