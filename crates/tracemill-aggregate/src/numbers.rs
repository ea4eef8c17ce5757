//! Reading, summarising and rounding figures the way upstream's rows do.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use tracemill_measure::stats::{mean, percentile, population_std};

/// A finite number, also when it was saved as text.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// Whether a value is the text of `NaN` or of an infinity.
pub(crate) fn is_non_finite(value: &Value) -> bool {
    value.as_str().and_then(|text| text.trim().parse::<f64>().ok()).is_some_and(|number| !number.is_finite())
}

/// A whole number of at least 0, also when it was saved as `64.0`.
pub(crate) fn count(value: &Value) -> Option<u64> {
    let whole = || number(value).filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64);
    value.as_u64().or_else(|| value.as_str()?.trim().parse().ok()).or_else(whole)
}

/// For a field that is a [`count`].
pub(crate) fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = Value::deserialize(deserializer)?;
    count(&value).ok_or_else(|| serde::de::Error::custom(format!("{value} is not a whole number")))
}

/// For a field that is null or a [`count`].
pub(crate) fn optional_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    #[derive(Deserialize)]
    struct Count(#[serde(deserialize_with = "whole_number")] u64);
    Ok(Option::<Count>::deserialize(deserializer)?.map(|count| count.0))
}

pub(crate) fn ratio(part: Option<f64>, whole: Option<f64>) -> Option<f64> {
    Some(part? / whole.filter(|whole| *whole > 0.0)?)
}

/// `None` for no values, which is not the same as 0.
pub(crate) fn sum(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(|total, value| total + value)
}

/// Empty without values.
pub(crate) fn block(mut values: Vec<f64>) -> Map<String, Value> {
    if values.is_empty() {
        return Map::new();
    }
    values.sort_unstable_by(f64::total_cmp);
    let percentiles = [50, 75, 90, 95].map(|p| (format!("p{p}"), percentile(&values, p.into())));
    let stats = [("mean".to_owned(), mean(&values))].into_iter().chain(percentiles);
    stats.chain([("std".to_owned(), population_std(&values))]).map(|(name, value)| (name, value.into())).collect()
}

/// To the nearest decimal of the exact binary value, as Python does. Scaling first would round twice.
pub(crate) fn round(value: f64, decimals: usize) -> f64 {
    format!("{value:.decimals$}").parse().unwrap_or(value)
}

/// Five decimals, and a float that is then whole and at least 1 in size becomes an integer.
pub(crate) fn round_all(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let rounded = round(number.as_f64().unwrap_or_default(), 5);
            let is_whole = rounded.fract() == 0.0 && (1.0..i64::MAX as f64).contains(&rounded.abs());
            *value = if is_whole { (rounded as i64).into() } else { rounded.into() };
        }
        Value::Array(items) => items.iter_mut().for_each(round_all),
        Value::Object(members) => members.values_mut().for_each(round_all),
        _ => {}
    }
}

/// Adds the members of one object to another, after those that it has.
pub(crate) fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rounding_matches_pythons() {
        let mut values = json!([0.0, 2.0, 0.999_996, 0.000_015, 0.000_025, 0.015_625, -3.000_001, {"a": 1e300}, 7]);
        round_all(&mut values);
        assert_eq!(values, json!([0.0, 2, 1, 0.000_02, 0.000_03, 0.015_62, -3, {"a": 1e300}, 7]));
    }
}
