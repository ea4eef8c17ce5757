//! Lays each turn of a stream out as messages, so that its history repeats the turn before as far as the ids agree.

use std::ops::Range;

use crate::weka::Request;
use crate::{Message, Role};

/// Builds a stream's messages, one turn after another.
pub(super) struct Layout<'a> {
    requests: &'a [&'a Request],
    block_size: u32,
    prefix_blocks: u32,
    assistant_caps: Vec<u32>,
    messages: Vec<Message>,
    /// The current turn's messages.
    history: Vec<Held>,
}

/// A message of the current turn, with running totals up to and including it.
#[derive(Clone, Copy, Default)]
struct Held {
    message: u32,
    blocks: u32,
    tokens: u32,
    has_user: bool,
}

/// A prompt as whole blocks that have an id, and the tokens that are left over.
fn split(request: &Request, block_size: u32) -> (u32, u32) {
    let covered = request.ids.len().min(request.input_tokens / block_size);
    (covered, request.input_tokens - covered * block_size)
}

impl<'a> Layout<'a> {
    pub(super) fn new(requests: &'a [&'a Request], block_size: u32, prefix_blocks: u32) -> Self {
        let assistant_caps = assistant_caps(requests, block_size);
        Self { requests, block_size, prefix_blocks, assistant_caps, messages: Vec::new(), history: Vec::new() }
    }

    /// Lays out the next turn. Returns its last message and its length in tokens.
    pub(super) fn add_turn(&mut self, turn: u32, as_tool_result: bool) -> (u32, u32) {
        let request = self.requests[turn as usize];
        let (covered, tail) = split(request, self.block_size);
        let last_sent = self.history.last().map(|held| held.message);
        let (role, leading) = match turn.checked_sub(1) {
            None => (Role::System, 0..self.prefix_blocks.min(covered)),
            Some(previous) => {
                let previous = self.requests[previous as usize];
                let common = previous.ids.common_prefix(&request.ids);
                self.cut(common);
                let new = covered.saturating_sub(common);
                let answer = previous.output_tokens.div_ceil(self.block_size).min(self.assistant_caps[turn as usize]);
                // A prompt must end on a user message, and an answer must have a question before it.
                let room = if tail == 0 { new.saturating_sub(1) } else { new };
                (Role::Assistant, common..common + if self.last().has_user { answer.min(room) } else { 0 })
            }
        };
        let rest = leading.end..covered.max(leading.end);
        let message = |role, blocks: Range<u32>| Message {
            role,
            turn,
            blocks,
            filler_tokens: 0,
            answers_tool_call: false,
            previous: None,
        };
        if !leading.is_empty() {
            self.push(message(role, leading));
        }
        // An answer that a cut has uncovered can make the call too, but not one that ended the previous request.
        let answers_tool_call = as_tool_result
            && self.history.last().is_some_and(|held| {
                self.messages[held.message as usize].role == Role::Assistant && Some(held.message) != last_sent
            });
        // A request needs a message even when it has no token.
        let is_empty = rest.is_empty() && tail == 0;
        let is_placeholder = is_empty && self.history.is_empty();
        if !is_empty || is_placeholder {
            self.push(Message { filler_tokens: tail, answers_tool_call, ..message(Role::User, rest) });
        }
        let Held { message, tokens, .. } = self.last();
        if is_placeholder && turn > 0 {
            self.history.clear();
        }
        (message, tokens)
    }

    pub(super) fn into_messages(self) -> Vec<Message> {
        self.messages
    }

    fn last(&self) -> Held {
        self.history.last().copied().unwrap_or_default()
    }

    fn push(&mut self, mut message: Message) {
        message.previous = self.history.last().map(|held| held.message);
        let before = self.last();
        self.history.push(Held {
            message: self.messages.len() as u32,
            blocks: before.blocks.saturating_add(message.blocks.len() as u32),
            tokens: before.tokens.saturating_add(message.tokens(self.block_size)),
            has_user: before.has_user || message.role == Role::User,
        });
        self.messages.push(message);
    }

    /// Ends the history after `blocks` blocks. A history that is shorter stays as it is, filler included.
    fn cut(&mut self, blocks: u32) {
        if blocks == 0 {
            return self.history.clear();
        }
        let at = self.history.partition_point(|held| held.blocks < blocks);
        let Some(&held) = self.history.get(at) else { return };
        let mut message = self.messages[held.message as usize].clone();
        if held.blocks == blocks && message.filler_tokens == 0 {
            return self.history.truncate(at + 1);
        }
        message.blocks.end -= held.blocks - blocks;
        message.filler_tokens = 0;
        self.history.truncate(at);
        self.push(message);
    }
}

/// The most assistant blocks that each turn may add, so that a later turn which only shortens the context does not
/// end on an assistant message.
fn assistant_caps(requests: &[&Request], block_size: u32) -> Vec<u32> {
    let mut caps = vec![u32::MAX; requests.len()];
    // The turns whose blocks are still in the context, each with the position of its first block.
    let mut owners: Vec<(usize, u32)> = Vec::new();
    let mut held = 0;
    for (turn, request) in requests.iter().enumerate() {
        let (covered, tail) = split(request, block_size);
        let base =
            turn.checked_sub(1).map_or(0, |previous| requests[previous].ids.common_prefix(&request.ids).min(held));
        owners.truncate(owners.partition_point(|&(_, first)| first < base));
        if covered > base {
            owners.push((turn, base));
        } else if let (0, Some(&(owner, first))) = (tail, owners.last()) {
            caps[owner] = caps[owner].min(base - 1 - first);
        }
        held = covered.max(base);
    }
    caps
}
