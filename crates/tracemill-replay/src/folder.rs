//! Tries the folder of a result before the load, which may take hours.

use std::io::Write;
use std::path::Path;

use crate::Error;
use crate::error::usage;

/// Leaves nothing behind: a folder that does not exist yet is judged by the nearest one that does. `flag` names it.
pub(crate) fn check_writable(folder: &Path, flag: &str) -> Result<(), Error> {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(Path::new("."));
    let written = tempfile::tempfile_in(nearest).and_then(|mut file| file.write_all(b"{}"));
    written.map_err(|error| {
        usage(format!("cannot write the result in {} ({error}); choose another {flag}", folder.display()))
    })
}
