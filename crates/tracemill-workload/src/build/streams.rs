//! Makes the streams of a recording: the root, each subagent, and the workers found in either.

use std::collections::HashMap;

use super::anchors::Unit;
use super::layout::Layout;
use super::options::Options;
use super::{chains, names};
use crate::weka::{Entry, Fault, Recording, Request, Subagent};
use crate::{InputKind, Source, Stream, StreamKind, Turn};

/// Chain detection and barriers take time in proportion to requests times streams.
const MAX_STREAMS: usize = 10_000;

pub(super) type Placed<'a> = (Source, &'a Request);

/// A chain of requests that is about to become a stream.
struct Conversation<'a> {
    id: String,
    requests: Vec<Placed<'a>>,
    prefix_blocks: u32,
}

/// Collects a recording's streams, and the units in which they are anchored.
pub(super) struct Builder<'a> {
    recording: &'a Recording,
    options: &'a Options,
    models: HashMap<&'a str, u32>,
    pub streams: Vec<Stream>,
    pub units: Vec<Unit>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(recording: &'a Recording, options: &'a Options) -> Self {
        // The first top-level request's model is number 0, even when a subagent is listed before it.
        let first = recording.top_level_requests().next().map(|(_, request)| request);
        let mut models = HashMap::new();
        for request in first.into_iter().chain(recording.requests()) {
            let next = models.len() as u32;
            models.entry(&*request.model).or_insert(next);
        }
        Self { recording, options, models, streams: Vec::new(), units: Vec::new() }
    }

    /// Adds the root, the subagents and the flat workers, in that order. Returns the root's requests.
    pub(super) fn add_streams(&mut self, top: &[Placed<'a>]) -> Result<Vec<&'a Request>, Fault> {
        let recording = self.recording;
        let (root, workers) = self.split(&recording.id, top, recording.tool_tokens + recording.system_tokens, true)?;
        self.add_stream(&root, StreamKind::Root, 0)?;

        let first_outer = root.requests.iter().map(|(source, _)| source.outer).min().unwrap_or(0);
        let mut agents = HashMap::new();
        for (outer, entry) in (0..).zip(&recording.entries).skip(first_outer as usize) {
            let Entry::Subagent(subagent) = entry else { continue };
            if let Some(earlier) = agents.insert(&subagent.agent_id, outer) {
                let cause = format!("agent_id {:?} is also that of requests[{earlier}]; rename one", subagent.agent_id);
                return Err(Fault::at(Source { outer, inner: None }, cause));
            }
            self.add_subagent(outer, subagent)?;
        }

        for (number, worker) in workers.iter().enumerate() {
            let (source, first) = worker.requests[0];
            self.units.push(Unit {
                kind: StreamKind::FlatWorker,
                branch_id: format!("{}:flatspawn:{number}", recording.id),
                outer: source.outer,
                start: first.start,
                end: worker.requests.iter().map(|(_, request)| request.end()).fold(f64::MIN, f64::max),
                streams: self.streams.len()..self.streams.len() + 1,
            });
            self.add_stream(worker, StreamKind::FlatWorker, 0)?;
        }
        Ok(root.requests.iter().map(|&(_, request)| request).collect())
    }

    fn add_subagent(&mut self, outer: u32, subagent: &'a Subagent) -> Result<(), Fault> {
        let trace = &self.recording.id;
        let inner: Vec<Placed> =
            (0..).zip(&subagent.requests).map(|(at, request)| (Source { outer, inner: Some(at) }, request)).collect();
        let id = format!("{trace}::sa:{}", subagent.agent_id);
        let (main, workers) = self.split(&id, &inner, subagent.tool_tokens + subagent.system_tokens, false)?;
        let scope = self.streams.len();
        for conversation in std::iter::once(&main).chain(&workers) {
            self.add_stream(conversation, StreamKind::Subagent, scope as u32)?;
        }
        let end = match subagent.duration_ms {
            Some(duration_ms) => subagent.start + duration_ms.max(0) as f64 / 1000.0,
            None => subagent.requests.iter().map(Request::end).reduce(f64::max).unwrap_or(subagent.start),
        };
        self.units.push(Unit {
            kind: StreamKind::Subagent,
            branch_id: format!("{trace}:spawn:{}", subagent.agent_id),
            outer,
            start: subagent.start,
            end,
            streams: scope..self.streams.len(),
        });
        Ok(())
    }

    /// Splits a list of requests into its main conversation and its workers.
    fn split(
        &self,
        id: &str,
        list: &[Placed<'a>],
        prefix_tokens: u32,
        is_top_level: bool,
    ) -> Result<(Conversation<'a>, Vec<Conversation<'a>>), Fault> {
        let requests: Vec<&Request> = list.iter().map(|&(_, request)| request).collect();
        let prefix_blocks = prefix_tokens.div_ceil(self.recording.block_size);
        let conversation = |id, positions: &[usize], prefix_blocks| Conversation {
            id,
            requests: positions.iter().map(|&position| list[position]).collect(),
            prefix_blocks,
        };
        let detection = &self.options.detection;
        let chains = (detection.split_flattened_agents.then(|| chains::detect(&requests, detection, MAX_STREAMS)))
            .map(|chains| chains.ok_or_else(|| self.too_many_streams()))
            .transpose()?
            .filter(|chains| !(is_top_level && chains.workers.is_empty()));
        let Some(mut chains) = chains else {
            let mut all: Vec<usize> = (0..list.len()).collect();
            if !is_top_level {
                chains::sort_by_time(&mut all, &requests);
            }
            return Ok((conversation(id.to_owned(), &all, prefix_blocks), Vec::new()));
        };

        let main_ids = chains.main.iter().map(|&position| &requests[position].ids).find(|ids| !ids.is_empty());
        let workers = (chains.workers.iter().zip(names::suffixes(&chains, &requests, detection)))
            .map(|(worker, suffix)| {
                let shared = main_ids.map_or(0, |ids| ids.common_prefix(&requests[worker.requests[0]].ids));
                let id = format!("{id}{}{suffix}", if is_top_level { "::" } else { ":" });
                conversation(id, &worker.requests, if shared >= prefix_blocks { prefix_blocks } else { 0 })
            })
            .collect();
        if let Some(preamble) = chains.preamble {
            chains.main.push(preamble);
            chains::sort_by_time(&mut chains.main, &requests);
        }
        Ok((conversation(id.to_owned(), &chains.main, prefix_blocks), workers))
    }

    fn too_many_streams(&self) -> Fault {
        Fault::whole(format!("trace {:?} is past the limit of {MAX_STREAMS} streams; split it", self.recording.id))
    }

    fn add_stream(&mut self, conversation: &Conversation, kind: StreamKind, scope: u32) -> Result<(), Fault> {
        let Conversation { id, requests: placed, prefix_blocks } = conversation;
        if let Some(&(source, first)) = placed.first().filter(|(_, first)| first.ids.len() < *prefix_blocks) {
            let cause = format!(
                "this request opens stream {id:?} with {} hash ids, but tool_tokens and system_tokens declare a prefix \
                 of {prefix_blocks} blocks; lower them or add the missing ids",
                first.ids.len()
            );
            return Err(Fault::at(source, cause));
        }
        if self.streams.len() == MAX_STREAMS {
            return Err(self.too_many_streams());
        }
        let options = self.options;
        let output_cap = options.max_output_tokens.filter(|_| kind != StreamKind::Subagent).unwrap_or(u32::MAX);
        let requests: Vec<&Request> = placed.iter().map(|&(_, request)| request).collect();
        let mut layout = Layout::new(&requests, self.recording.block_size, *prefix_blocks);
        let mut turns = Vec::with_capacity(requests.len());
        for (number, &(source, request)) in placed.iter().enumerate() {
            let previous = number.checked_sub(1).map(|previous| requests[previous]);
            let input_kind = input_kind(previous, request);
            let as_tool_result = options.tool_shaped && input_kind == Some(InputKind::ToolResult);
            let (last_message, prompt_tokens) = layout.add_turn(number as u32, as_tool_result);
            turns.push(Turn {
                source,
                start_ms: request.start * 1000.0,
                api_ms: request.api_time.map(|seconds| seconds.max(0.0) * 1000.0),
                delay_ms: previous.map_or(0.0, |previous| delay_seconds(previous, request, options) * 1000.0),
                model: self.models[&*request.model],
                max_tokens: request.output_tokens.min(output_cap).max(1),
                recorded_tokens: request.input_tokens,
                prompt_tokens,
                input_kind,
                hit_blocks: 0,
                after: Vec::new(),
                ids: request.ids.clone(),
                last_message,
            });
        }
        self.streams.push(Stream {
            id: id.clone(),
            kind,
            scope,
            anchor: None,
            turns,
            messages: layout.into_messages(),
        });
        Ok(())
    }
}

fn delay_seconds(previous: &Request, request: &Request, options: &Options) -> f64 {
    let pause = request.start - previous.start - previous.api_time.unwrap_or(0.0);
    let delay = request.think_time.filter(|_| options.use_think_time).unwrap_or(pause);
    delay.min(options.delay_cap_seconds.unwrap_or(f64::INFINITY)).max(0.0)
}

fn input_kind(previous: Option<&Request>, request: &Request) -> Option<InputKind> {
    let is_tool_result = if request.input_types.is_empty() {
        previous.filter(|previous| !previous.stop.is_empty())?.stop == "tool_use"
    } else {
        request.input_types.iter().any(|kind| kind == "tool_result")
    };
    Some(if is_tool_result { InputKind::ToolResult } else { InputKind::UserInput })
}
