//! Finds the files under a path, inside zips too.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::batch::Skipped;
use crate::error::{Error, Result, unreadable};

/// A download of a whole run is a zip of zips, which people zip again.
const MAX_ZIP_DEPTH: usize = 3;
const MAX_ZIP_ENTRIES: usize = 200_000;
/// Real results shrink by a factor of 5 to 30.
const MAX_ZIP_RATIO: u64 = 200;
const MIN_UNPACKED_BYTES: u64 = 256 << 20;
/// Where `profile` puts the files of the runs that it replaced, and the litter of macOS.
const IGNORED_FOLDERS: [&str; 2] = ["earlier-runs", "__MACOSX"];
const ARTIFACT_PREFIXES: [&str; 7] =
    ["bmk_", "agentic_", "eval_", "server_logs_", "multinode_server_logs_", "gpu_metrics_", "power_audit_"];
const ARTIFACT_NAMES: [&str; 3] = ["results_bmk", "run-stats", "changelog-metadata"];

#[derive(Debug, Clone)]
pub(super) struct FoundFile {
    /// Where its bytes are.
    pub(super) path: PathBuf,
    /// How the user knows it, with a zip as a folder.
    pub(super) place: String,
    /// The same as an absolute path, by which files are related to each other.
    pub(super) location: PathBuf,
    /// The given folder or zip that holds it, or the folder of a given file.
    pub(super) root: PathBuf,
    /// The user named this very file.
    pub(super) is_given: bool,
}

impl FoundFile {
    pub(super) fn name(&self) -> &str {
        self.location.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The innermost folder or zip around it that has one of upstream's artifact names. Zipping and unzipping by hand
    /// can wrap that in another of the same name, which then counts.
    pub(super) fn artifact(&self) -> Option<&Path> {
        let around = self.location.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root));
        let mut around = around.skip_while(|folder| !is_artifact(folder));
        let innermost = around.next()?;
        around.take_while(|folder| without_zip(folder) == without_zip(innermost)).last().or(Some(innermost))
    }
}

fn without_zip(path: &Path) -> &OsStr {
    if has_extension(path, &["zip"]) { path.file_stem() } else { path.file_name() }.unwrap_or_default()
}

fn is_artifact(path: &Path) -> bool {
    let name = without_zip(path).to_string_lossy();
    ARTIFACT_NAMES.contains(&&*name) || ARTIFACT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: Vec<FoundFile>,
    pub(super) skipped: Vec<Skipped>,
    /// It may hold only logs, and still be named along with the other artifacts of its run.
    pub(super) is_artifact: bool,
    unpacked: Vec<TempDir>,
}

pub(super) fn list(path: &Path) -> Result<Listing> {
    let fail = |reason: String| Error::input(path.display(), reason);
    let metadata = std::fs::metadata(path).map_err(|error| fail(unreadable(error)))?;
    let location = std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut listing = Listing { is_artifact: is_artifact(&location), ..Listing::default() };
    let place = path.display().to_string();
    let mut given = FoundFile { path: path.to_owned(), place, root: location.clone(), location, is_given: true };
    if metadata.is_dir() {
        listing.walk(&given, 0, &mut None);
    } else if metadata.is_file() && is_zip(path) {
        listing.unzip(&given, 0, &mut None).map_err(fail)?;
    } else {
        given.root.pop();
        listing.files.push(given);
    }
    Ok(listing)
}

fn is_zip(path: &Path) -> bool {
    let mut magic = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"PK"
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// Gzipped JSON is not read, but must not be passed over in silence.
fn may_hold_results(path: &Path) -> bool {
    let unpacked = if has_extension(path, &["gz"]) { &path.with_extension("") } else { path };
    has_extension(unpacked, &["json", "jsonl", "ndjson", "journal"])
}

impl Listing {
    /// Inside a zip, `allowance` is how many more bytes it and the zips in it may unpack to.
    fn walk(&mut self, folder: &FoundFile, zip_depth: usize, allowance: &mut Option<u64>) {
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || IGNORED_FOLDERS.contains(&&*name))
        };
        for entry in
            WalkDir::new(&folder.path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
        {
            let path = match entry {
                Ok(entry) if entry.file_type().is_file() => entry.into_path(),
                Ok(_) => continue,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => {
                    let place = error.path().unwrap_or(&folder.path).display().to_string();
                    self.skipped
                        .extend(error.into_io_error().map(|error| Skipped { place, reason: unreadable(error) }));
                    continue;
                }
            };
            let inner = path.strip_prefix(&folder.path).unwrap_or(&path);
            let place = Path::new(&folder.place).join(inner).display().to_string();
            let (location, root) = (folder.location.join(inner), folder.root.clone());
            let file = FoundFile { path, place, location, root, is_given: false };
            if has_extension(&file.path, &["zip"]) {
                let mut own = None;
                if let Err(reason) = self.unzip(&file, zip_depth, if zip_depth > 0 { allowance } else { &mut own }) {
                    self.skipped.push(Skipped { place: file.place, reason });
                }
            } else if may_hold_results(&file.path) {
                self.files.push(file);
            }
        }
    }

    fn unzip(&mut self, zip: &FoundFile, depth: usize, allowance: &mut Option<u64>) -> Result<(), String> {
        if depth >= MAX_ZIP_DEPTH {
            return Err(format!("lies inside {MAX_ZIP_DEPTH} other zips; unpack them first"));
        }
        let file = File::open(&zip.path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let left = allowance.get_or_insert(size.saturating_mul(MAX_ZIP_RATIO).max(MIN_UNPACKED_BYTES));
        let folder = tempfile::Builder::new().prefix("tracemill-").tempdir().map_err(unreadable)?;
        unpack(file, folder.path(), left).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => format!("{error}; if that is right, unpack it first"),
            io::ErrorKind::StorageFull => format!("does not fit in {}; set TMPDIR", std::env::temp_dir().display()),
            _ => format!("cannot be unpacked ({error}); fetch it again, or unpack it with another tool"),
        })?;
        self.walk(&FoundFile { path: folder.path().to_owned(), ..zip.clone() }, depth + 1, allowance);
        self.unpacked.push(folder);
        Ok(())
    }
}

/// Takes only the files that can matter, and never a link.
fn unpack(zip: File, folder: &Path, bytes_left: &mut u64) -> io::Result<()> {
    let too_large = |what: String| Err(io::Error::new(io::ErrorKind::FileTooLarge, what));
    let mut archive = zip::ZipArchive::new(io::BufReader::new(zip))?;
    if archive.len() > MAX_ZIP_ENTRIES {
        return too_large(format!("has more than {MAX_ZIP_ENTRIES} entries"));
    }
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.enclosed_name().ok_or_else(|| io::Error::other("an entry's path leads out of it"))?;
        let is_wanted = may_hold_results(&name) || has_extension(&name, &["zip"]) || name.ends_with("server.log");
        if !entry.is_file() || !is_wanted || name.to_string_lossy().ends_with("_timeslices.json") {
            continue;
        }
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let written = io::copy(&mut entry.take(bytes_left.saturating_add(1)), &mut File::create(path)?)?;
        let Some(left) = bytes_left.checked_sub(written) else {
            return too_large(format!("unpacks to more than {MAX_ZIP_RATIO} times its size"));
        };
        *bytes_left = left;
    }
    Ok(())
}
