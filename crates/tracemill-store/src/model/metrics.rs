//! A point's figures, under the names of upstream's API. Times are in seconds.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Each token rate of the whole deployment, and the same rate per GPU: total, input, output.
pub(crate) const RATES: [(&str, &str); 3] = [
    ("total_tput_tps", "tput_per_gpu"),
    ("input_tput_tps", "input_tput_per_gpu"),
    ("output_tput_tps", "output_tput_per_gpu"),
];

/// Finite numbers by name. Thousands of points have the same names, so they share one sorted list of them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metrics {
    pub(crate) names: Arc<[String]>,
    pub(crate) values: Vec<f64>,
}

impl Metrics {
    pub fn get(&self, name: &str) -> Option<f64> {
        let index = self.names.binary_search_by(|known| known.as_str().cmp(name)).ok()?;
        self.values.get(index).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.names.iter().map(String::as_str).zip(self.values.iter().copied())
    }

    /// These figures, with `newer` ones added or put in their place.
    pub(crate) fn with<'a>(&'a self, newer: impl IntoIterator<Item = (&'a str, f64)>) -> Self {
        self.iter().chain(newer).collect()
    }

    /// The first figure that both have, with different values.
    pub(crate) fn disagreement<'a>(&'a self, other: &Self) -> Option<&'a str> {
        self.iter().find(|&(name, value)| other.get(name).is_some_and(|theirs| theirs != value)).map(|(name, _)| name)
    }
}

/// The last value of a name wins, and values that are not finite are dropped.
impl<Name: AsRef<str>> FromIterator<(Name, f64)> for Metrics {
    fn from_iter<I: IntoIterator<Item = (Name, f64)>>(pairs: I) -> Self {
        thread_local! {
            /// A row mostly has the names of the row before it.
            static LAST_NAMES: RefCell<Arc<[String]>> = RefCell::default();
        }
        let mut pairs: Vec<(Name, f64)> = pairs.into_iter().filter(|(_, value)| value.is_finite()).collect();
        pairs.reverse();
        pairs.sort_by(|(a, _), (b, _)| a.as_ref().cmp(b.as_ref()));
        pairs.dedup_by(|(a, _), (b, _)| a.as_ref() == b.as_ref());
        let given = || pairs.iter().map(|(name, _)| name.as_ref());
        let names = LAST_NAMES.with_borrow_mut(|last| {
            if !given().eq(last.iter()) {
                *last = given().map(str::to_owned).collect();
            }
            Arc::clone(last)
        });
        Self { names, values: pairs.iter().map(|&(_, value)| value).collect() }
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Tools such as pandas write `null` for a figure that only other rows have.
impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let figures = BTreeMap::<String, Option<f64>>::deserialize(deserializer)?;
        Ok(figures.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}
