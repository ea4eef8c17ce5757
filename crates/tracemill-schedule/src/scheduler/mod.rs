//! The scheduler's state and its inputs. `stages` moves the run from one stage to the next, `turns` moves a play from
//! one turn to the next, and `idle` holds the two idle guards.

mod idle;
mod stages;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tracemill_workload::Trace;

use crate::play::Play;
use crate::sampler::Sampler;
use crate::timers::Timers;
use crate::{Abort, Action, BranchStats, Config, Dispatch, End, Outcome, Share, Slot, Stage, Status};

/// Decides when each turn of each lane is sent.
///
/// After [`new`](Self::new) and after each `handle_*` call, take actions from [`poll_action`](Self::poll_action) until
/// it has none. Call [`handle_timeout`](Self::handle_timeout) at the time that [`poll_timeout`](Self::poll_timeout)
/// gives. Times count from any fixed origin, and one that lies before an earlier call's is taken as that call's.
///
/// Whatever became due between two calls happens at its own time, so a late caller does not stretch the schedule.
pub struct Scheduler {
    config: Config,
    share: Share,
    traces: Arc<[Trace]>,
    now: Duration,
    stage: Stage,
    stage_deadline: Option<Duration>,
    actions: VecDeque<Action>,

    sampler: Sampler,
    /// One per lane.
    plays: Vec<Play>,
    plays_started: u64,
    /// Plays started so far, per trace.
    passes: Vec<u32>,
    sessions_started: u64,

    timers: Timers,
    /// When the trace idle guard steps in, and for which lane.
    idle_deadlines: BTreeSet<(Duration, u32)>,
    /// By their number. A phase ends only when it is empty, so numbers never clash.
    in_flight: BTreeMap<u64, Dispatch>,
    /// The last return, or the last send that found nothing in flight.
    quiet_since: Duration,

    /// Primers that have not been sent, earliest first.
    primers: VecDeque<(Duration, Slot)>,
    warmup_requests: Option<u64>,
    /// Cache-pressure requests sent, per lane.
    pressure_sent: Vec<u32>,
    /// Requests sent in the current phase.
    sent: u64,
    results: u64,
    errors: u64,
    branch_stats: BranchStats,
    order_conflicts: u64,
}

impl Scheduler {
    /// Starts warmup at `now`. There must be at least one trace.
    pub fn new(traces: Arc<[Trace]>, config: Config, now: Duration) -> Self {
        Self::for_share(traces, config, Share::WHOLE, now)
    }

    /// Schedules one task's part of the run that `config` describes. With several tasks, it stays in
    /// [`Stage::Warm`] until [`handle_release`](Self::handle_release).
    pub fn for_share(traces: Arc<[Trace]>, config: Config, share: Share, now: Duration) -> Self {
        let config = share.narrow(config);
        let mut scheduler = Self {
            share,
            now,
            stage: Stage::Priming,
            stage_deadline: None,
            actions: VecDeque::new(),
            sampler: Sampler::new(config.sampling, traces.len(), config.seed),
            plays: Vec::new(),
            plays_started: 0,
            passes: vec![0; traces.len()],
            sessions_started: 0,
            timers: Timers::default(),
            idle_deadlines: BTreeSet::new(),
            in_flight: BTreeMap::new(),
            quiet_since: now,
            primers: VecDeque::new(),
            warmup_requests: None,
            pressure_sent: vec![0; config.lanes as usize],
            sent: 0,
            results: 0,
            errors: 0,
            branch_stats: BranchStats::default(),
            order_conflicts: 0,
            config,
            traces,
        };
        scheduler.sampler.skip(share.task);
        scheduler.start_priming();
        scheduler.settle();
        scheduler.handle_timeout(now);
        scheduler
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// The next time at which something happens even if no request returns.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let idle = self.idle_deadlines.first().map(|&(deadline, _)| deadline);
        [self.stage_deadline, self.silence_deadline(), self.next_due(), idle].into_iter().flatten().min()
    }

    fn next_due(&self) -> Option<Duration> {
        self.primers.front().map(|&(due, _)| due).or(self.timers.earliest())
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        while let Some(next) = self.poll_timeout().filter(|&next| next <= now) {
            self.now = self.now.max(next);
            if self.stage_deadline == Some(next) {
                self.expire_stage();
            } else if self.silence_deadline() == Some(next) {
                self.finish(End::Aborted(Abort::WarmupSilent(self.config.warmup_silence_limit())));
            } else if let Some((_, slot)) = self.primers.pop_front_if(|(due, _)| *due == next) {
                self.send_primer(slot);
            } else if let Some(slot) = self.timers.pop_due(self.now) {
                self.plays[slot.lane as usize].hold(slot.stream);
                self.release(slot.lane);
            } else if let Some((_, lane)) = self.idle_deadlines.pop_first() {
                self.wake_idle_play(lane);
            }
            self.settle();
        }
        self.now = self.now.max(now);
    }

    /// Reports the end of a request, exactly once. Returns false if the run had finished by then, in which case the
    /// request counts as unfinished.
    pub fn handle_return(&mut self, now: Duration, slot: Slot, outcome: Outcome) -> bool {
        self.handle_timeout(now);
        if self.stage == Stage::Finished {
            return false;
        }
        let request = self.plays[slot.lane as usize].streams[slot.stream as usize].request;
        let returned = self.in_flight.remove(&request);
        assert!(returned.is_some_and(|dispatch| dispatch.slot == slot), "{slot:?} has no request in flight");
        self.quiet_since = self.now;
        self.judge(slot, outcome);
        if !matches!(self.stage, Stage::Priming | Stage::Finished) {
            self.complete_turn(slot, outcome);
        }
        self.settle();
        self.handle_timeout(now);
        true
    }

    /// Sets the moment at which a task that has finished its warmup starts profiling.
    pub fn handle_release(&mut self, at: Duration) {
        if self.stage == Stage::Warm {
            self.stage_deadline = Some(at);
        }
    }

    /// Ends the run at once.
    pub fn handle_interrupt(&mut self, now: Duration) {
        self.now = self.now.max(now);
        if self.stage != Stage::Finished {
            self.finish(End::Interrupted);
        }
    }

    pub fn status(&self) -> Status {
        Status {
            stage: self.stage,
            in_flight: self.in_flight.len() as u64,
            results: self.results,
            errors: self.errors,
            warmup_requests: self.warmup_requests,
            stage_deadline: self.stage_deadline,
            oldest_request: self.in_flight.first_key_value().map(|(_, &dispatch)| dispatch),
            quiet_since: self.quiet_since,
            silence_deadline: self.silence_deadline(),
            next_due: self.next_due(),
        }
    }

    pub fn branch_stats(&self) -> BranchStats {
        self.branch_stats
    }

    /// How often a turn was let past a barrier because its play's streams all waited for each other.
    pub fn order_conflicts(&self) -> u64 {
        self.order_conflicts
    }
}
