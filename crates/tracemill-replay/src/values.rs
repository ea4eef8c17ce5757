//! The values that flags and variables take. Each parser's error says what it expects.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Ten years. Longer times would overflow a clock of nanoseconds.
pub(crate) const LONGEST: Duration = Duration::from_secs(315_360_000);
const MAX_SECONDS: f64 = LONGEST.as_secs_f64();

fn number(text: &str, range: RangeInclusive<f64>, expected: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|value| range.contains(value)).ok_or_else(|| format!("expected {expected}"))
}

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    number(text, 0.0..=MAX_SECONDS, "a number of seconds, from 0 to ten years").map(Duration::from_secs_f64)
}

pub(crate) fn positive_seconds(text: &str) -> Result<Duration, String> {
    number(text, 0.001..=MAX_SECONDS, "a number of seconds, from 0.001 to ten years").map(Duration::from_secs_f64)
}

/// `inf` gives [`Duration::MAX`].
pub(crate) fn seconds_or_inf(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(f64::INFINITY) => Ok(Duration::MAX),
        _ => seconds(text).map_err(|expected| format!("{expected}, or inf")),
    }
}

pub(crate) fn ratio(text: &str) -> Result<f64, String> {
    number(text, 0.0..=1.0, "a number from 0 to 1")
}

pub(crate) fn non_negative(text: &str) -> Result<f64, String> {
    number(text, 0.0..=f64::MAX, "a number, 0 or more")
}

pub(crate) fn number_in(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| number(text, range.clone(), &format!("a number from {} to {}", range.start(), range.end()))
}

/// Takes `64.0` too, which is how a spreadsheet or a script may write it.
pub(crate) fn whole_in(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> + Clone {
    let (least, most) = range.into_inner();
    move |text| {
        let value = number(text, least.into()..=most.into(), "").ok().filter(|value| value.fract() == 0.0);
        value.map(|value| value as u32).ok_or_else(|| format!("expected a whole number from {least} to {most}"))
    }
}

pub(crate) fn whole(text: &str) -> Result<u32, String> {
    whole_in(0..=u32::MAX)(text)
}

pub(crate) fn count(text: &str) -> Result<u32, String> {
    whole_in(1..=u32::MAX)(text)
}

/// Never goes through a float where that would round it.
pub(crate) fn seed(text: &str) -> Result<u64, String> {
    let value = text.trim().parse().ok().or_else(|| whole(text).ok().map(u64::from));
    value.ok_or_else(|| format!("expected a whole number from 0 to {}", u64::MAX))
}

pub(crate) fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "y" | "on" => Ok(true),
        "false" | "f" | "0" | "no" | "n" | "off" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    }
}

/// Upstream's names of choices ignore letter case, and take `-` for `_`.
pub(crate) fn is_same_choice(a: &str, b: &str) -> bool {
    a.trim().replace('-', "_").eq_ignore_ascii_case(&b.replace('-', "_"))
}

/// A value with a fixed set of names.
pub(crate) trait Choice: Copy + PartialEq + 'static {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_would_break_a_clock_are_refused() {
        for text in ["nan", "inf", "-1", "1e300", "", "5s"] {
            assert!(seconds(text).is_err(), "{text}");
        }
        assert_eq!(seconds_or_inf("inf"), Ok(Duration::MAX));
        assert_eq!((count("64.0"), seed("42.0"), seed("18446744073709551615")), (Ok(64), Ok(42), Ok(u64::MAX)));
        assert!(count("0").is_err() && count("1.5").is_err() && positive_seconds("0").is_err());
    }
}
