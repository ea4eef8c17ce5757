//! Each request in flight holds a socket, and a shell's usual limit is 1,024 files.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::Error;
use crate::error::usage;

/// For the run's own files, its event loops and its scrapes.
const RESERVED_FILES: u64 = 64;

pub(crate) const ADVICE: &str = "raise `ulimit -Hn` and the range of local ports";

/// Whether an error says that the client has run out of files or of ports.
pub(crate) fn is_exhaustion(message: &str) -> bool {
    ["Too many open files", "Cannot assign requested address"].iter().any(|text| message.contains(text))
}

/// Raises the limit as far as allowed, and fails if that cannot cover so many connections.
pub(crate) fn reserve(connections: u64) -> Result<(), Error> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).map_err(std::io::Error::from)?;
    let needed = connections + RESERVED_FILES;
    // macOS reports no hard limit, and then refuses large ones.
    let mut higher = [hard, 4 * needed, needed].into_iter().filter(|&limit| limit > soft);
    let limit = higher.find(|&limit| setrlimit(Resource::RLIMIT_NOFILE, limit, hard).is_ok()).unwrap_or(soft);
    if limit < needed {
        return Err(usage(format!(
            "a concurrency of {connections} needs at least {needed} open files, and this process may have {limit}; \
             raise the hard limit (`ulimit -Hn`) or lower the concurrency"
        )));
    }
    Ok(())
}
