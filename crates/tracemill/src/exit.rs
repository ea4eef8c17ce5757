//! Exit statuses: 0 for success, 1 for a failed run or a finding, 2 for bad usage or input.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// What a command returns.
pub(crate) type Outcome = Result<ExitCode, Failure>;

pub(crate) struct Failure {
    status: u8,
    error: anyhow::Error,
}

impl Failure {
    /// The input was fine, but the work could not be done.
    pub(crate) fn of_run(error: impl Into<anyhow::Error>) -> Self {
        Self { status: 1, error: error.into() }
    }
}

/// An error that is passed on with `?` counts as bad input.
impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { status: 2, error: error.into() }
    }
}

pub(crate) fn report(outcome: Outcome) -> ExitCode {
    outcome.unwrap_or_else(|Failure { status, error }| {
        let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
        // A reader such as `head` has seen all that it wants. Any other pipe or socket that breaks is a failure.
        if io_errors.any(|cause| cause.kind() == ErrorKind::BrokenPipe) && is_stdout_closed() {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(std::io::stderr(), "error: {}", crate::terminal::printable(&format!("{error:#}")));
        ExitCode::from(status)
    })
}

fn is_stdout_closed() -> bool {
    writeln!(std::io::stdout()).is_err_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_pipe_other_than_stdout_is_a_failure() {
        let broken = Failure::of_run(std::io::Error::from(ErrorKind::BrokenPipe));
        assert_eq!(report(Err(broken)), ExitCode::FAILURE);
    }
}
