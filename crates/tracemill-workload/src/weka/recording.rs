//! One recorded session, and the limits on its values.

use serde::{Deserialize, Serialize, Serializer};

use crate::ids::Renumbering;
use crate::{BlockIds, Source};

/// The most tokens that a request may have, as prompt or as output. The longest real prompts are near one million.
pub(super) const MAX_TOKENS: u32 = 50_000_000;
/// The most hash ids in one list, and the most distinct ones in a trace: each needs its own place in the text pool.
pub(crate) const MAX_IDS: u32 = 4_000_000;
pub(crate) const MAX_BLOCK_SIZE: u32 = 1_000_000;

/// Recorded times within this many seconds count as equal.
pub(crate) const EPSILON: f64 = 1e-6;

/// One recorded session. Serialises to the file format.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Recording {
    pub id: String,
    pub models: Vec<String>,
    pub block_size: u32,
    pub(crate) hash_id_scope: IdScope,
    pub tool_tokens: u32,
    pub system_tokens: u32,
    #[serde(rename = "requests")]
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum IdScope {
    Local,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Entry {
    Request(Request),
    Subagent(Subagent),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Request {
    /// In seconds, like every time of this format but `duration_ms`.
    #[serde(rename = "t")]
    pub start: f64,
    #[serde(rename = "type", serialize_with = "request_type")]
    pub streamed: bool,
    pub model: String,
    #[serde(rename = "in")]
    pub input_tokens: u32,
    #[serde(rename = "out")]
    pub output_tokens: u32,
    #[serde(rename = "hash_ids")]
    pub ids: BlockIds,
    pub api_time: Option<f64>,
    pub think_time: Option<f64>,
    pub input_types: Vec<String>,
    pub output_types: Vec<String>,
    pub stop: String,
}

fn request_type<S: Serializer>(streamed: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(if *streamed { "s" } else { "n" })
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename = "subagent")]
pub struct Subagent {
    #[serde(rename = "t")]
    pub start: f64,
    pub agent_id: String,
    pub subagent_type: String,
    pub status: String,
    pub duration_ms: Option<i64>,
    pub models: Vec<String>,
    pub tool_tokens: u32,
    pub system_tokens: u32,
    pub requests: Vec<Request>,
}

impl Request {
    /// The recorded duration, where a missing or negative one counts as 0.
    pub(crate) fn duration(&self) -> f64 {
        self.api_time.unwrap_or(0.0).max(0.0)
    }

    pub(crate) fn end(&self) -> f64 {
        self.start + self.duration()
    }
}

impl Entry {
    fn requests(&self) -> &[Request] {
        match self {
            Self::Request(request) => std::slice::from_ref(request),
            Self::Subagent(subagent) => &subagent.requests,
        }
    }

    fn requests_mut(&mut self) -> &mut [Request] {
        match self {
            Self::Request(request) => std::slice::from_mut(request),
            Self::Subagent(subagent) => &mut subagent.requests,
        }
    }
}

impl Recording {
    /// Every request in file order, those of subagents in place.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.entries.iter().flat_map(Entry::requests)
    }

    /// The requests that belong to no subagent entry, in file order.
    pub fn top_level_requests(&self) -> impl Iterator<Item = (Source, &Request)> {
        (0..).zip(&self.entries).filter_map(|(outer, entry)| match entry {
            Entry::Request(request) => Some((Source { outer, inner: None }, request)),
            Entry::Subagent(_) => None,
        })
    }

    pub(crate) fn requests_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        self.entries.iter_mut().flat_map(Entry::requests_mut)
    }

    pub(crate) fn placed_requests_mut(&mut self) -> impl Iterator<Item = (Source, &mut Request)> {
        (0..).zip(&mut self.entries).flat_map(|(outer, entry)| {
            let is_subagent = matches!(entry, Entry::Subagent(_));
            let place = move |(at, request)| (Source { outer, inner: is_subagent.then_some(at) }, request);
            (0..).zip(entry.requests_mut()).map(place)
        })
    }

    /// Numbers the hash ids from 0 by first appearance, and returns how many there are.
    pub(crate) fn renumber(&mut self) -> u64 {
        let mut renumbering = Renumbering::default();
        self.requests_mut().for_each(|request| renumbering.apply(&mut request.ids));
        renumbering.distinct()
    }

    /// Puts every request on the trace's clock. An inner request that starts before its subagent counts from it.
    pub(crate) fn make_times_absolute(&mut self) {
        for entry in &mut self.entries {
            let Entry::Subagent(Subagent { start, requests, .. }) = entry else { continue };
            requests.iter_mut().filter(|inner| inner.start + EPSILON < *start).for_each(|inner| inner.start += *start);
        }
    }

    /// The largest prompt plus output limit. `max_output` caps the outputs of top-level requests.
    pub fn peak_context(&self, max_output: Option<u32>) -> u32 {
        let contexts = self.entries.iter().flat_map(|entry| {
            let cap = max_output.filter(|_| matches!(entry, Entry::Request(_))).unwrap_or(u32::MAX);
            entry.requests().iter().map(move |request| request.input_tokens + request.output_tokens.min(cap).max(1))
        });
        contexts.max().unwrap_or(0)
    }
}
