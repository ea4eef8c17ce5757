//! The plain values that go into the store and come out of it.

pub(crate) mod deployment;
pub(crate) mod eval;
pub(crate) mod manifest;
pub(crate) mod metrics;
pub(crate) mod names;
pub(crate) mod point;
pub(crate) mod quality;
pub(crate) mod run;
