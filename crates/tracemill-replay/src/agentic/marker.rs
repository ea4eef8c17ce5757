//! Where a request carries the text that sets its play apart.

use tracemill_schedule::Phase;
use tracemill_workload::{Message, Role};

use super::choices::CacheBust;

/// Without markers, warmup requests begin with this line, so that they prime nothing.
pub(super) const WARMUP_LINE: &str = "warmup";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Nowhere,
    /// The play's marker and a blank line go before this message's content.
    Before(usize),
    After(usize),
    /// [`WARMUP_LINE`] opens the leading system message.
    WarmupLine,
    /// [`WARMUP_LINE`] is a system message of its own.
    WarmupMessage,
}

impl Place {
    pub(super) fn of(messages: &[&Message], cache_bust: CacheBust, phase: Phase) -> Self {
        let system = messages.first().filter(|first| first.role == Role::System).map(|_| 0);
        let user = messages.iter().position(|message| message.role == Role::User && !message.answers_tool_call);
        let place = match cache_bust {
            CacheBust::FirstTurnPrefix => user.map(Self::Before),
            CacheBust::FirstTurnSuffix => user.map(Self::After),
            CacheBust::SystemPrefix => system.or(user).map(Self::Before),
            CacheBust::SystemSuffix => system.or(user).map(Self::After),
            CacheBust::None if phase == Phase::Profiling => None,
            CacheBust::None => Some(system.map_or(Self::WarmupMessage, |_| Self::WarmupLine)),
        };
        place.unwrap_or(Self::Nowhere)
    }

    /// The text before and after the content of a message. `newline` is how a line break is spelled.
    pub(super) fn around(self, index: usize, marker: &str, newline: &str) -> (String, String) {
        match self {
            Self::Before(at) if at == index => ([marker, newline, newline].concat(), String::new()),
            Self::After(at) if at == index => (String::new(), [newline, newline, marker].concat()),
            Self::WarmupLine if index == 0 => ([WARMUP_LINE, newline].concat(), String::new()),
            _ => Default::default(),
        }
    }

    /// How many leading tokens are the same in every play of the trace, or `None` if all are.
    pub(super) fn shared_tokens(self, messages: &[&Message], block_size: u32) -> Option<u32> {
        let shared = match self {
            Self::Before(at) => &messages[..at],
            Self::After(at) => &messages[..=at],
            _ => return None,
        };
        Some(shared.iter().map(|message| message.tokens(block_size)).sum())
    }
}
