//! The flags of a replay that take one of a few names.

use crate::values::Choice;

impl Choice for tracemill_schedule::Sampling {
    const NAMES: &'static [(&'static str, Self)] =
        &[("sequential", Self::Sequential), ("shuffle", Self::Shuffle), ("random", Self::Random)];
}

/// Where a play's marker goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheBust {
    FirstTurnPrefix,
    FirstTurnSuffix,
    SystemPrefix,
    SystemSuffix,
    None,
}

impl Choice for CacheBust {
    const NAMES: &'static [(&'static str, Self)] = &[
        ("first_turn_prefix", Self::FirstTurnPrefix),
        ("first_turn_suffix", Self::FirstTurnSuffix),
        ("system_prefix", Self::SystemPrefix),
        ("system_suffix", Self::SystemSuffix),
        ("none", Self::None),
    ];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Connections {
    Pooled,
    Never,
    Sticky,
}

impl Choice for Connections {
    const NAMES: &'static [(&'static str, Self)] =
        &[("pooled", Self::Pooled), ("never", Self::Never), ("sticky-user-sessions", Self::Sticky)];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scenario {
    Agentx,
    InferencexAgentxMvp,
}

impl Choice for Scenario {
    const NAMES: &'static [(&'static str, Self)] =
        &[("agentx", Self::Agentx), ("inferencex-agentx-mvp", Self::InferencexAgentxMvp)];
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_take_either_separator_in_any_case() {
        assert_eq!(CacheBust::parse("First-Turn-Prefix"), Ok(CacheBust::FirstTurnPrefix));
        assert_eq!(Connections::parse("sticky_user_sessions"), Ok(Connections::Sticky));
        assert_eq!(Connections::parse("x").unwrap_err(), "expected one of pooled, never, sticky-user-sessions");
    }
}
