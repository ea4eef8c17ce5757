//! Master configs: the entries that say what to run.

mod entry;
mod item;
mod model;

pub(crate) use entry::read;
pub use model::{Component, Identity, Lengths, ScenarioType, SpecDecoding};
pub(crate) use model::{Concurrency, Entry, Item, Load, Located, Scenario};
