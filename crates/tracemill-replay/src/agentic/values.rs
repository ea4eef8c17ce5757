//! The values that flags and variables take. Each parser's error says what it expects.

use std::time::Duration;

/// Ten years. Longer times would overflow a clock of nanoseconds.
pub(super) const LONGEST: Duration = Duration::from_secs(315_360_000);
const MAX_SECONDS: f64 = LONGEST.as_secs_f64();

fn number(text: &str, range: std::ops::RangeInclusive<f64>, expected: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|value| range.contains(value)).ok_or_else(|| format!("expected {expected}"))
}

pub(super) fn seconds(text: &str) -> Result<Duration, String> {
    number(text, 0.0..=MAX_SECONDS, "a number of seconds, from 0 to ten years").map(Duration::from_secs_f64)
}

pub(super) fn positive_seconds(text: &str) -> Result<Duration, String> {
    number(text, 0.001..=MAX_SECONDS, "a number of seconds, from 0.001 to ten years").map(Duration::from_secs_f64)
}

/// `inf` gives [`Duration::MAX`].
pub(super) fn seconds_or_inf(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(f64::INFINITY) => Ok(Duration::MAX),
        _ => seconds(text).map_err(|expected| format!("{expected}, or inf")),
    }
}

pub(super) fn ratio(text: &str) -> Result<f64, String> {
    number(text, 0.0..=1.0, "a number from 0 to 1")
}

pub(super) fn non_negative(text: &str) -> Result<f64, String> {
    number(text, 0.0..=f64::MAX, "a number, 0 or more")
}

pub(super) fn whole(text: &str) -> Result<u32, String> {
    let value = number(text, 0.0..=f64::from(u32::MAX), "").ok().filter(|value| value.fract() == 0.0);
    value.map(|value| value as u32).ok_or_else(|| format!("expected a whole number from 0 to {}", u32::MAX))
}

pub(super) fn count(text: &str) -> Result<u32, String> {
    let value = whole(text).ok().filter(|&value| value > 0);
    value.ok_or_else(|| format!("expected a whole number from 1 to {}", u32::MAX))
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "y" | "on" => Ok(true),
        "false" | "f" | "0" | "no" | "n" | "off" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    }
}

/// Upstream's names of choices ignore letter case, and take `-` for `_`.
pub(super) fn is_same_choice(a: &str, b: &str) -> bool {
    a.trim().replace('-', "_").eq_ignore_ascii_case(&b.replace('-', "_"))
}

/// A value with a fixed set of names.
pub(super) trait Choice: Copy + PartialEq + 'static {
    const NAMES: &'static [(&'static str, Self)];

    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(name, _)| is_same_choice(text, name));
        let names = || Self::NAMES.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        found.map(|&(_, choice)| choice).ok_or_else(|| format!("expected one of {}", names()))
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, choice)| *choice == self).map_or("", |(name, _)| name)
    }
}

impl Choice for tracemill_schedule::Sampling {
    const NAMES: &'static [(&'static str, Self)] =
        &[("sequential", Self::Sequential), ("shuffle", Self::Shuffle), ("random", Self::Random)];
}

/// Where a play's marker goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CacheBust {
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
pub(super) enum Connections {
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
    fn numbers_that_would_break_a_clock_are_refused() {
        for text in ["nan", "inf", "-1", "1e300", "", "5s"] {
            assert!(seconds(text).is_err(), "{text}");
        }
        assert_eq!(seconds_or_inf("inf"), Ok(Duration::MAX));
        assert_eq!(count("64.0"), Ok(64));
        assert!(count("0").is_err() && count("1.5").is_err() && positive_seconds("0").is_err());
    }

    #[test]
    fn choices_take_either_separator_in_any_case() {
        assert_eq!(CacheBust::parse("First-Turn-Prefix"), Ok(CacheBust::FirstTurnPrefix));
        assert_eq!(Connections::parse("sticky_user_sessions"), Ok(Connections::Sticky));
        assert_eq!(Connections::parse("x").unwrap_err(), "expected one of pooled, never, sticky-user-sessions");
    }
}
