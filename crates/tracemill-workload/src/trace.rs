//! A trace in the form that is replayed.

use std::ops::Range;

use serde::Serialize;

use crate::BlockIds;

/// One agent session: a root stream and the children that it spawns.
#[derive(Debug, Clone)]
pub struct Trace {
    pub id: String,
    pub block_size: u32,
    /// The largest prompt plus output limit of any recorded request.
    pub peak_context: u32,
    /// False when recorded timing was dropped: every time is then 0 and there are no barriers.
    pub timed: bool,
    /// The root comes first and has at least one turn.
    pub streams: Vec<Stream>,
    pub branches: Vec<Branch>,
}

impl Trace {
    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.streams.iter().flat_map(|stream| &stream.turns)
    }

    /// The first and last recorded start over all streams, in milliseconds.
    pub fn span_ms(&self) -> (f64, f64) {
        self.turns()
            .fold((f64::MAX, f64::MIN), |(first, last), turn| (first.min(turn.start_ms), last.max(turn.start_ms)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    Root,
    /// The main chain of a subagent entry, or a worker inside one.
    Subagent,
    /// A worker found among the top-level requests.
    FlatWorker,
}

/// One conversation, whose turns are sent one after another.
#[derive(Debug, Clone)]
pub struct Stream {
    pub id: String,
    pub kind: StreamKind,
    /// The stream that heads this one's barrier scope.
    pub scope: u32,
    /// Absent for the root.
    pub anchor: Option<Anchor>,
    pub turns: Vec<Turn>,
    /// Every message of every turn, once. Each points to the one before it, so turns share their history.
    pub(crate) messages: Vec<Message>,
}

impl Stream {
    /// The messages that a turn sends, in order.
    pub fn messages(&self, turn: usize) -> Vec<&Message> {
        let last = &self.messages[self.turns[turn].last_message as usize];
        let mut messages: Vec<_> =
            std::iter::successors(Some(last), |message| message.previous.map(|at| &self.messages[at as usize]))
                .collect();
        messages.reverse();
        messages
    }
}

/// When a child's first turn is due.
#[derive(Debug, Clone, Copy)]
pub struct Anchor {
    pub branch: u32,
    /// Time after the branch's trigger.
    pub offset_ms: f64,
}

/// Children that are spawned and joined together.
#[derive(Debug, Clone)]
pub struct Branch {
    pub id: String,
    pub start_ms: f64,
    pub spawn_turn: u32,
    pub trigger: Trigger,
    /// The root turn that waits for these streams. Absent when they run in the background.
    pub join_turn: Option<u32>,
    pub streams: Vec<u32>,
}

/// The moment of the spawn turn that starts a branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Send,
    Return,
}

/// One request of a stream.
#[derive(Debug, Clone)]
pub struct Turn {
    pub source: Source,
    pub start_ms: f64,
    pub api_ms: Option<f64>,
    /// The pause after the stream's previous turn returns. 0 on the first turn.
    pub delay_ms: f64,
    /// Position among the trace's distinct models.
    pub model: u32,
    pub max_tokens: u32,
    /// The prompt length that was recorded.
    pub recorded_tokens: u32,
    /// The sum over this turn's messages.
    pub prompt_tokens: u32,
    pub input_kind: Option<InputKind>,
    /// Leading blocks that an earlier request of the trace already had.
    pub hit_blocks: u32,
    /// Turns of other streams that must have returned first.
    pub after: Vec<TurnRef>,
    /// Numbered from 0 by first appearance in the trace.
    pub ids: BlockIds,
    pub(crate) last_message: u32,
}

/// Where a request stands in its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub outer: u32,
    pub inner: Option<u32>,
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "requests[{}]", self.outer)?;
        self.inner.map_or(Ok(()), |inner| write!(f, ".requests[{inner}]"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TurnRef {
    pub stream: u32,
    pub turn: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    ToolResult,
    UserInput,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// Some blocks of one turn, then filler that belongs to no hash id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub role: Role,
    /// The turn that added the message.
    pub turn: u32,
    /// Positions in that turn's ids.
    pub blocks: Range<u32>,
    pub filler_tokens: u32,
    /// Sent as the result of a tool call, which the message before it makes.
    pub answers_tool_call: bool,
    pub(crate) previous: Option<u32>,
}

impl Message {
    pub fn tokens(&self, block_size: u32) -> u32 {
        self.blocks.len() as u32 * block_size + self.filler_tokens
    }
}
