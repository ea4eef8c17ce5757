//! The values that were given, read by their kind.

use std::collections::BTreeMap;

use super::names::both_names;
use crate::Error;

/// Values by the name of their variable. As in a workflow, an empty one counts as unset.
pub struct Variables(BTreeMap<&'static str, String>);

impl<'a> FromIterator<(&'static str, &'a str)> for Variables {
    fn from_iter<I: IntoIterator<Item = (&'static str, &'a str)>>(given: I) -> Self {
        let trimmed = given.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        Self(trimmed.filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl Variables {
    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub(super) fn text_or(&self, name: &str, default: &str) -> String {
        self.text(name).unwrap_or_else(|| default.to_owned())
    }

    /// Names all that are missing at once.
    pub(super) fn require(&self, names: &[&str], purpose: &str) -> Result<(), Error> {
        let missing: Vec<_> =
            names.iter().filter(|name| !self.0.contains_key(*name)).map(|name| both_names(name)).collect();
        if missing.is_empty() { Ok(()) } else { Err(Error(format!("{purpose} needs {}", missing.join(", ")))) }
    }

    pub(super) fn parsed<V>(
        &self,
        name: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<V>,
    ) -> Result<Option<V>, Error> {
        let parse = |text: &String| {
            parse(text).ok_or_else(|| Error(format!("{} is {text:?}; give {wanted}", both_names(name))))
        };
        self.0.get(name).map(parse).transpose()
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<u32>, Error> {
        let is_count = |number: &f64| number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(number);
        self.parsed(name, "a whole number", |text| text.parse().ok().filter(is_count).map(|number| number as u32))
    }

    pub(super) fn switch(&self, name: &str) -> Result<Option<bool>, Error> {
        self.parsed(name, "true or false", |text| match text.to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Some(true),
            "0" | "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }
}
