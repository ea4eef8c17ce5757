//! A run that is split over several tasks, each with a scheduler of its own.

use crate::{Config, Dispatch, Slot};

/// One task's part: every `tasks`-th lane, and every `tasks`-th trace that the sampler draws. So each lane starts as
/// it would in one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    /// Counts from 0.
    pub task: u32,
    pub tasks: u32,
}

impl Share {
    pub const WHOLE: Self = Self { task: 0, tasks: 1 };

    /// This task's part of a number of things.
    pub fn of(self, total: u64) -> u64 {
        total.saturating_sub(self.task.into()).div_ceil(self.tasks.into())
    }

    /// The number in the whole run of something that this task counts from 0.
    pub fn number(self, own: u64) -> u64 {
        own * u64::from(self.tasks) + u64::from(self.task)
    }

    /// A dispatch with the lane, play and request numbers of the whole run.
    pub fn publish(self, own: Dispatch) -> Dispatch {
        Dispatch {
            slot: Slot { lane: self.number(own.slot.lane.into()) as u32, ..own.slot },
            number: self.number(own.number),
            play: self.number(own.play),
            // Only shifted, since it must still visit every server in turn.
            session: own.session + u64::from(self.task),
            ..own
        }
    }

    /// The slot of a published dispatch, as this task's scheduler knows it.
    pub fn own_slot(self, published: Slot) -> Slot {
        Slot { lane: published.lane / self.tasks, ..published }
    }

    /// Errors are judged over all tasks, which no one scheduler can do.
    pub(crate) fn narrow(self, config: Config) -> Config {
        Config {
            lanes: self.of(config.lanes.into()) as u32,
            max_requests: config.max_requests.map(|total| self.of(total)),
            failure_threshold: config.failure_threshold.filter(|_| self == Self::WHOLE),
            ..config
        }
    }
}
