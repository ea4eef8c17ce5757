//! Where the result file goes. That is checked before the load, and an earlier result is never lost.

use std::io;
use std::path::{Path, PathBuf};

use tracemill_measure::write_atomic;

use super::flags::ResultFlags;
use crate::Error;
use crate::error::usage;
use crate::folder::check_writable;

pub(super) struct Destination {
    dir: PathBuf,
    name: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Saved {
    pub path: PathBuf,
    /// Where the file that had this name is now.
    pub earlier: Option<PathBuf>,
}

impl Destination {
    /// `None` if no flag asks for a file.
    pub(super) fn check(flags: &ResultFlags) -> Result<Option<Self>, Error> {
        let (dir, name) = (&flags.result_dir, &flags.result_filename);
        if !(flags.save_result || flags.save_detailed || dir.is_some() || name.is_some()) {
            return Ok(None);
        }
        let name = name.clone().filter(|name| !name.as_os_str().is_empty());
        let destination = Self { dir: dir.clone().unwrap_or_default(), name };
        let path = destination.path("result.json");
        let is_folder_name = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        // The result is renamed into place, which would replace a link or a device.
        if destination.name.is_some() && (is_folder_name || path.symlink_metadata().is_ok_and(|is| !is.is_file())) {
            return Err(usage(format!("{} is not a plain file; name one, or print with --json", path.display())));
        }
        check_writable(path.parent().unwrap_or(&path), "--result-dir")?;
        Ok(Some(destination))
    }

    fn path(&self, default_name: &str) -> PathBuf {
        self.dir.join(self.name.as_deref().unwrap_or(Path::new(default_name)))
    }

    pub(super) fn save(&self, default_name: &str, result: &impl serde::Serialize) -> io::Result<Saved> {
        let (path, mut earlier) = (self.path(default_name), None);
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        write_atomic(&path, |out| {
            serde_json::to_writer(&mut *out, result)?;
            out.write_all(b"\n")?;
            out.flush()?;
            let mut names = (1..).map(|number: u64| path.with_added_extension(format!("earlier-{number}")));
            earlier = path.is_file().then(|| names.find(|name| !name.exists())).flatten();
            earlier.as_ref().map_or(Ok(()), |earlier| std::fs::rename(&path, earlier))
        })?;
        Ok(Saved { path, earlier })
    }
}
