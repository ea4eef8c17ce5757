//! A model of an engine: continuous batching with chunked prefill, admission in arrival order, and a prefix cache
//! with an optional second tier.
//!
//! The engine works in steps. In each, every decoding request gains a token, and a budget of prompt tokens goes to the
//! oldest requests that still need prefill. The step that ends a prefill yields the first token. Equal steps are taken
//! together as one span, so the work grows with the number of requests and not with their tokens.

mod cache;
mod config;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub use cache::BlockRun;
use cache::{Lease, PrefixCache};
pub use config::{EngineConfig, Work, attended_pairs};
use rustc_hash::FxHashMap;

#[derive(Debug, Clone)]
pub struct Request {
    /// The caller's name for the request, which its events carry.
    pub tag: u64,
    /// The keys of the prompt's leading whole blocks. Tokens past them are never cached.
    pub blocks: Vec<BlockRun>,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
}

/// Names a submitted request. Tickets count up and are never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// The request would not fit in the cache even alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TooLarge;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event {
    pub tag: u64,
    pub at_ns: u64,
    pub kind: EventKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// The request has left the queue.
    Admitted {
        cached_tokens: u32,
        /// Those of them that only the host's cache had.
        host_tokens: u32,
    },
    FirstToken,
    Finished,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    pub running: usize,
    pub waiting: usize,
    /// The cache that running requests hold.
    pub pinned_tokens: u64,
}

struct Running {
    tag: u64,
    lease: Lease,
    blocks: Vec<BlockRun>,
    prompt_tokens: u32,
    output_tokens: u32,
    computed_tokens: u32,
    /// The step that yields its last token, once it decodes.
    last_step: Option<u64>,
}

/// Steps in a row that have the same batch.
#[derive(Clone, Copy)]
struct Span {
    start_ns: u64,
    step_ns: u64,
    steps: u64,
    /// What each step gives to the prefill that it does not end.
    partial_tokens: u32,
}

impl Span {
    fn end_of_step(self, step: u64) -> u64 {
        self.start_ns.saturating_add(self.step_ns.saturating_mul(step))
    }

    fn steps_done(self, now_ns: u64) -> u64 {
        (now_ns - self.start_ns) / self.step_ns
    }
}

/// Call [`Self::advance`] at [`Self::next_change`], and drain [`Self::poll_event`] after any call that takes a time.
/// Times are nanoseconds from any origin. One that is earlier than the last counts as the last.
pub struct Engine {
    config: EngineConfig,
    cache: PrefixCache,
    host_cache: Option<PrefixCache>,
    now_ns: u64,
    tickets: u64,
    waiting: BTreeMap<Ticket, Request>,
    running: FxHashMap<Ticket, Running>,
    /// Requests are admitted only while a step has budget left, so at most one prefill is ever half done.
    partial: Option<Ticket>,
    /// Those whose prefill ends with the span.
    starting: Vec<Ticket>,
    /// By the step that yields their last token.
    decoding: BTreeSet<(u64, Ticket)>,
    decoding_prompt_tokens: u64,
    /// Those that leave with the span.
    cancelled: BTreeSet<Ticket>,
    steps_before_span: u64,
    span: Option<Span>,
    events: VecDeque<Event>,
}

impl Engine {
    /// Counts of 0 in the configuration are taken as 1.
    pub fn new(mut config: EngineConfig) -> Self {
        for count in [&mut config.block_tokens, &mut config.max_running, &mut config.prefill_chunk_tokens] {
            *count = (*count).max(1);
        }
        let cache_of = |tokens| PrefixCache::new(tokens / u64::from(config.block_tokens));
        Self {
            cache: cache_of(config.cache_tokens),
            host_cache: (config.host_cache_tokens > 0).then(|| cache_of(config.host_cache_tokens)),
            config,
            now_ns: 0,
            tickets: 0,
            waiting: BTreeMap::new(),
            running: FxHashMap::default(),
            partial: None,
            starting: Vec::new(),
            decoding: BTreeSet::new(),
            decoding_prompt_tokens: 0,
            cancelled: BTreeSet::new(),
            steps_before_span: 0,
            span: None,
            events: VecDeque::new(),
        }
    }

    pub fn config(&self) -> &EngineConfig {
        &self.config
    }

    /// Queues a request, which can join the step after the present one. It has at least one token in and one out.
    pub fn submit(&mut self, mut request: Request, now_ns: u64) -> Result<Ticket, TooLarge> {
        self.advance(now_ns);
        request.prompt_tokens = request.prompt_tokens.max(1);
        request.output_tokens = request.output_tokens.max(1);
        if u64::from(request.prompt_tokens) + u64::from(request.output_tokens) > self.config.usable_cache_tokens() {
            return Err(TooLarge);
        }
        cache::truncate(&mut request.blocks, (request.prompt_tokens / self.config.block_tokens).into());
        self.tickets += 1;
        self.waiting.insert(Ticket(self.tickets), request);
        // Behind a request that must wait, it changes nothing.
        if self.waiting.len() == 1 {
            self.reconsider();
        }
        Ok(Ticket(self.tickets))
    }

    /// Drops a request, which has no further events. If it runs, it keeps its place until the present step ends.
    pub fn cancel(&mut self, ticket: Ticket, now_ns: u64) {
        self.advance(now_ns);
        if self.running.contains_key(&ticket) {
            self.cancelled.insert(ticket);
        }
        self.waiting.remove(&ticket);
        self.reconsider();
    }

    pub fn advance(&mut self, now_ns: u64) {
        self.now_ns = self.now_ns.max(now_ns);
        while let Some(span) = self.span
            && let end_ns = span.end_of_step(span.steps)
            && end_ns <= self.now_ns
        {
            self.end_span(span, end_ns);
            self.start_span(end_ns);
        }
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When the batch changes next. No event comes sooner, unless a request is submitted.
    pub fn next_change(&self) -> Option<u64> {
        self.span.map(|span| span.end_of_step(span.steps))
    }

    /// When the present step ends, for a caller that streams each token.
    pub fn next_step(&self) -> Option<u64> {
        self.span.map(|span| span.end_of_step(span.steps_done(self.now_ns) + 1))
    }

    /// The tag of each request between its first and last token, and how many tokens it has.
    pub fn progress(&self) -> impl Iterator<Item = (u64, u32)> {
        let steps = self.steps_before_span + self.span.map_or(0, |span| span.steps_done(self.now_ns));
        self.decoding.iter().filter(|(_, ticket)| !self.cancelled.contains(ticket)).map(move |(last_step, ticket)| {
            let request = &self.running[ticket];
            (request.tag, request.output_tokens - (last_step - steps) as u32)
        })
    }

    pub fn load(&self) -> Load {
        let pinned_tokens = self.cache.pinned_blocks() * u64::from(self.config.block_tokens);
        Load { running: self.running.len(), waiting: self.waiting.len(), pinned_tokens }
    }

    /// Has the batch chosen afresh as soon as the present step allows.
    fn reconsider(&mut self) {
        match &mut self.span {
            Some(span) => span.steps = span.steps_done(self.now_ns) + 1,
            None => self.start_span(self.now_ns),
        }
    }

    fn start_span(&mut self, start_ns: u64) {
        let (mut budget, mut partial_tokens) = (self.config.prefill_chunk_tokens, 0);
        let (decoding_requests, decoding_prompt_tokens) = (self.decoding.len(), self.decoding_prompt_tokens);
        let mut work = Work { decoding_requests, decoding_prompt_tokens, ..Work::default() };
        let mut steps = self.decoding.first().map_or(u64::MAX, |(last_step, _)| last_step - self.steps_before_span);
        while budget > 0
            && let Some(ticket) = self.partial.take().or_else(|| self.admit(start_ns, &mut work))
        {
            let request = &self.running[&ticket];
            let left = request.prompt_tokens - request.computed_tokens;
            work.prefill(request.computed_tokens, left.min(budget));
            if left <= budget {
                self.starting.push(ticket);
                (budget, steps) = (budget - left, 1);
            } else {
                self.partial = Some(ticket);
                steps = steps.min(u64::from((left - 1) / budget));
                (partial_tokens, budget) = (budget, 0);
            }
        }
        // In either case the next step takes another time.
        if work.loaded_tokens > 0 || (partial_tokens > 0 && !self.config.attention_per_billion_pairs.is_zero()) {
            steps = 1;
        }
        let step_ns = self.config.step_ns(work);
        self.span = (!self.running.is_empty()).then_some(Span { start_ns, step_ns, steps, partial_tokens });
    }

    /// Admits the oldest request if there is room for its prompt and its whole output, so that none is ever preempted.
    fn admit(&mut self, at_ns: u64, work: &mut Work) -> Option<Ticket> {
        let oldest = self.waiting.first_entry().filter(|_| self.running.len() < self.config.max_running as usize)?;
        let &Request { tag, ref blocks, prompt_tokens, output_tokens } = oldest.get();
        let block_tokens = u64::from(self.config.block_tokens);
        let all_blocks = (u64::from(prompt_tokens) + u64::from(output_tokens)).div_ceil(block_tokens);
        let lease = self.cache.acquire(blocks, all_blocks - cache::count(blocks))?;
        let (ticket, Request { blocks, .. }) = oldest.remove_entry();
        // The prompt's last token is always computed, since it yields the first of the output.
        let skipped = |blocks: u64| (blocks.min(u64::from(prompt_tokens - 1) / block_tokens) * block_tokens) as u32;
        let host_blocks = self.host_cache.as_ref().map_or(0, |host| host.held_prefix(&blocks));
        let cached_tokens = skipped(lease.hit_blocks.max(host_blocks));
        let host_tokens = cached_tokens - skipped(lease.hit_blocks);
        work.loaded_tokens += u64::from(host_tokens);
        let computed_tokens = cached_tokens;
        let request = Running { tag, lease, blocks, prompt_tokens, output_tokens, computed_tokens, last_step: None };
        self.running.insert(ticket, request);
        self.events.push_back(Event { tag, at_ns, kind: EventKind::Admitted { cached_tokens, host_tokens } });
        Some(ticket)
    }

    fn end_span(&mut self, span: Span, at_ns: u64) {
        self.steps_before_span += span.steps;
        if let Some(request) = self.partial.and_then(|ticket| self.running.get_mut(&ticket)) {
            request.computed_tokens += span.partial_tokens * span.steps as u32;
        }
        for ticket in self.starting.drain(..) {
            let Some(request) = self.running.get_mut(&ticket) else { continue };
            let last_step = self.steps_before_span + u64::from(request.output_tokens - 1);
            (request.computed_tokens, request.last_step) = (request.prompt_tokens, Some(last_step));
            self.decoding.insert((last_step, ticket));
            self.decoding_prompt_tokens += u64::from(request.prompt_tokens);
            if !self.cancelled.contains(&ticket) {
                self.events.push_back(Event { tag: request.tag, at_ns, kind: EventKind::FirstToken });
            }
        }
        while let Some(ticket) = self.cancelled.pop_first() {
            self.retire(ticket);
        }
        while let Some(&(last_step, ticket)) = self.decoding.first()
            && last_step == self.steps_before_span
            && let Some(tag) = self.retire(ticket)
        {
            self.events.push_back(Event { tag, at_ns, kind: EventKind::Finished });
        }
    }

    fn retire(&mut self, ticket: Ticket) -> Option<u64> {
        let request = self.running.remove(&ticket)?;
        if let Some(last_step) = request.last_step {
            self.decoding.remove(&(last_step, ticket));
            self.decoding_prompt_tokens -= u64::from(request.prompt_tokens);
        }
        self.partial.take_if(|partial| *partial == ticket);
        let valid_blocks = u64::from(request.computed_tokens / self.config.block_tokens).max(request.lease.hit_blocks);
        self.cache.release(request.lease, cache::count(&request.blocks).saturating_sub(valid_blocks));
        if let Some(host) = &mut self.host_cache {
            host.store(request.blocks, valid_blocks);
        }
        Some(request.tag)
    }
}
