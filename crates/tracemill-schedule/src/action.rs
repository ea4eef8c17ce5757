//! What the scheduler is told, and what it answers.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Warmup,
    Profiling,
}

/// A stream of the play that a lane carries. It has at most one request in flight, so it also names that request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub lane: u32,
    pub stream: u32,
}

/// A request to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dispatch {
    pub slot: Slot,
    pub trace: u32,
    pub turn: u32,
    pub phase: Phase,
    /// Counts the requests of the phase from 0.
    pub number: u64,
    /// Counts the plays of the run from 0.
    pub play: u64,
    /// The number of earlier plays of this trace.
    pub pass: u32,
    /// Counts the streams of all plays from 0, in the order of their first requests.
    pub session: u64,
    /// When the request should leave.
    pub due: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    /// A normal response with no content. It counts as an error, but does not abort warmup.
    Empty,
    Failed,
    /// The prompt does not fit the server's context.
    Overflowed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Send(Dispatch),
    /// Warmup has drained.
    StartProfiling {
        at: Duration,
    },
    /// The last action. Requests still in flight are to be cancelled.
    Finish {
        at: Duration,
        end: End,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Completed,
    Interrupted,
    Aborted(Abort),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abort {
    /// A root's warmup request failed or overflowed.
    WarmupFailed(Slot),
    /// No warmup request returned for this long.
    WarmupSilent(Duration),
    /// Requests were still in flight this long after cache pressure stopped sending.
    WarmupNotDrained(Duration),
    TooManyErrors {
        errors: u64,
        results: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Priming,
    Pressure,
    WarmupDrain,
    /// Waiting for the other tasks of the run.
    Warm,
    Profiling,
    Drain,
    Finished,
}

/// Where a run stands, and what it waits for.
#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub stage: Stage,
    pub in_flight: u64,
    /// The measured requests that have ended, and the failures among them.
    pub results: u64,
    pub errors: u64,
    /// The number of requests that warmup sends, unless time decides that.
    pub warmup_requests: Option<u64>,
    /// When the current stage ends at the latest.
    pub stage_deadline: Option<Duration>,
    /// The request that has been in flight longest. A run that makes no progress is waiting for it.
    pub oldest_request: Option<Dispatch>,
    /// The last return, or the last send that found nothing in flight.
    pub quiet_since: Duration,
    /// When warmup fails unless a request returns.
    pub silence_deadline: Option<Duration>,
    /// When the next primer is sent or the next pause ends. With nothing in flight, the run is waiting for that.
    pub next_due: Option<Duration>,
}

/// What became of child streams and joins during profiling, under upstream's names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub struct BranchStats {
    /// Includes the children that were live when profiling began.
    pub children_spawned: u64,
    pub children_completed: u64,
    /// Their last turn failed or overflowed.
    pub children_errored: u64,
    /// Ended by an overflow before their last turn, or still live when the phase ended.
    pub children_truncated: u64,
    /// Spawned with an offset.
    pub children_delayed: u64,
    /// Roots that came to a join before its children had ended.
    pub parents_suspended: u64,
    /// Those of them that sent the join turn.
    pub parents_resumed: u64,
    /// Always 0: a failed child never ends its root.
    pub parents_failed_due_to_child_error: u64,
    /// Suspended roots that never sent the join turn.
    pub joins_suppressed: u64,
}
