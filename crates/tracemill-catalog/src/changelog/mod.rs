//! The append-only changelog, whose new entries start a sweep.

mod added;
mod compare;
mod link;
mod log;
mod strict;

pub(crate) use added::added;
pub(crate) use compare::Comparison;
pub(crate) use link::{Link, PLACEHOLDER};
pub(crate) use log::{Changelog, ENTRY_START, LogEntry};
pub(crate) use strict::{change_faults, file_faults};
