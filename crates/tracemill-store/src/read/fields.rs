//! The fields of a row, as scripts and people write them: `64`, `64.0` or `"64"`, and `true` or `"True"`.

use jiff::civil::Date;
use jiff::tz::Offset;
use serde_json::{Map, Value};

use crate::text::clipped;

/// The error is the reason why a row cannot be used.
pub(super) type Checked<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a Map<String, Value>);

impl<'a> Fields<'a> {
    /// Null and empty text count as absent.
    pub(super) fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()))
    }

    pub(super) fn has(self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn read<T>(self, key: &str, wanted: &str, convert: impl Fn(&'a Value) -> Option<T>) -> Checked<Option<T>> {
        let wrong = |value: &Value| format!("`{key}` is {}, not {wanted}", clipped(&value.to_string(), 60));
        self.get(key).map(|value| convert(value).ok_or_else(|| wrong(value))).transpose()
    }

    pub(super) fn text(self, key: &str) -> Checked<Option<String>> {
        self.read(key, "text", |value| match value {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    }

    /// Empty if absent.
    pub(super) fn name(self, key: &str) -> Checked<String> {
        Ok(self.text(key)?.unwrap_or_default())
    }

    pub(super) fn number(self, key: &str) -> Checked<Option<f64>> {
        self.read(key, "a number", number)
    }

    pub(super) fn count(self, key: &str) -> Checked<Option<u32>> {
        self.read(key, "a whole number from 0 up", count)
    }

    /// Upstream writes 0 for a size or a length that does not apply.
    pub(super) fn positive(self, key: &str) -> Checked<Option<u32>> {
        Ok(self.count(key)?.filter(|&count| count > 0))
    }

    pub(super) fn flag(self, key: &str) -> Checked<Option<bool>> {
        self.read(key, "true or false", |value| match value {
            Value::Bool(flag) => Some(*flag),
            Value::String(text) if text.trim().eq_ignore_ascii_case("true") => Some(true),
            Value::String(text) if text.trim().eq_ignore_ascii_case("false") => Some(false),
            other => count(other).filter(|&count| count <= 1).map(|count| count == 1),
        })
    }

    /// Also the day of a timestamp, in UTC if it has an offset.
    pub(super) fn date(self, key: &str) -> Checked<Option<Date>> {
        self.read(key, "a date such as 2026-06-11", |value| {
            let text = value.as_str()?.trim();
            text.parse().map(|time| Offset::UTC.to_datetime(time).date()).ok().or_else(|| text.get(..10)?.parse().ok())
        })
    }
}

pub(super) fn required<T>(key: &str, value: Checked<Option<T>>) -> Checked<T> {
    value?.ok_or_else(|| format!("it has no `{key}`"))
}

pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

pub(super) fn count(value: &Value) -> Option<u32> {
    number(value).filter(|&n| n.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(&n)).map(|n| n as u32)
}
