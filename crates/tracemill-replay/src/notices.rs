//! Keeps the warnings of a load for the result, so that a run that cannot start says only why.

use std::sync::{Mutex, PoisonError};

use tracemill_measure::Warning;
use tracemill_workload::{Notice, Notify};

pub(crate) struct Notices<'a> {
    show_progress: Notify<'a>,
    warnings: Mutex<Vec<Warning>>,
}

impl<'a> Notices<'a> {
    pub(crate) fn new(show_progress: Notify<'a>) -> Self {
        Self { show_progress, warnings: Mutex::default() }
    }

    pub(crate) fn handle(&self, notice: Notice) {
        match notice {
            Notice::Warning { code, message } => {
                self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(Warning::new(code, message));
            }
            progress => (self.show_progress)(progress),
        }
    }

    pub(crate) fn into_warnings(self) -> Vec<Warning> {
        self.warnings.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
