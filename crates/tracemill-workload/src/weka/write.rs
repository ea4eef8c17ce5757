//! Stores recordings as JSONL, plain or compressed, or as a folder with one file each.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::folder::is_trace_file_name;
use super::recording::Recording;
use crate::Error;

/// Files in a folder are numbered with six digits, so that their names sort in order.
const MAX_FILES: usize = 1_000_000;
/// A name with one of these endings is not meant for a folder.
const OTHER_ENDINGS: [&str; 9] = ["gz", "zst", "zstd", "xz", "bz2", "zip", "tar", "parquet", "csv"];

/// A recording as one line of JSONL.
pub struct Line {
    id: String,
    text: Vec<u8>,
}

impl Line {
    pub fn new(recording: &Recording) -> Self {
        let mut text = serde_json::to_vec(recording).expect("a recording has only strings as keys");
        text.push(b'\n');
        Self { id: recording.id.clone(), text }
    }
}

/// Takes recordings one by one. Nothing appears at the path before [`Self::finish`].
pub struct Writer {
    sink: Sink,
    /// The folder in which the files are made, and the path that they are meant for.
    staged: Option<(TempDir, PathBuf)>,
    traces: usize,
}

enum Sink {
    Plain(Box<dyn Write>),
    Gzip(GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
    Folder(PathBuf),
}

impl Writer {
    /// Plain JSONL, written as it comes.
    pub fn to_stream(stream: impl Write + 'static) -> Self {
        Self { sink: Sink::Plain(Box::new(BufWriter::new(stream))), staged: None, traces: 0 }
    }

    /// A file if the name is that of a trace file, and otherwise a folder. Neither may hold anything yet.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let (name, is_empty_folder) = (name_if_vacant(path)?, path.is_dir());
        let is_file = !is_empty_folder && is_trace_file_name(&name.to_string_lossy());
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        if !is_file && !is_empty_folder && OTHER_ENDINGS.contains(&&*ending) {
            let advice = "end its name in .jsonl, .jsonl.gz or .jsonl.zst, or name a folder";
            return Err(Error::Corpus(format!("traces cannot be stored as {}; {advice}", path.display())));
        }
        let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        fs_err::create_dir_all(parent)?;
        let staging = tempfile::Builder::new().prefix(".incomplete").tempdir_in(parent)?;
        let staged = staging.path().join(name);
        let file = || fs_err::File::create(&staged).map(fs_err::File::into_file);
        let sink = match &*ending {
            _ if !is_file => {
                fs_err::create_dir(&staged)?;
                Sink::Folder(staged)
            }
            "gz" => Sink::Gzip(GzEncoder::new(file()?, flate2::Compression::fast())),
            "zst" | "zstd" => Sink::Zstd(zstd::Encoder::new(file()?, 0)?),
            _ => Sink::Plain(Box::new(file()?)),
        };
        Ok(Self { sink, staged: Some((staging, path.to_owned())), traces: 0 })
    }

    /// What a process that exits without dropping this must remove.
    pub fn staging_folder(&self) -> Option<&Path> {
        self.staged.as_ref().map(|(staging, _)| staging.path())
    }

    pub fn add(&mut self, Line { id, text }: &Line) -> Result<(), Error> {
        let written = match &mut self.sink {
            Sink::Plain(file) => file.write_all(text),
            Sink::Gzip(file) => file.write_all(text),
            Sink::Zstd(file) => file.write_all(text),
            Sink::Folder(_) if self.traces == MAX_FILES => {
                Err(io::Error::other(format!("a folder takes at most {MAX_FILES} traces; name a .jsonl file")))
            }
            Sink::Folder(folder) => {
                let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
                let name: String = id.chars().take(100).map(plain).collect();
                std::fs::write(folder.join(format!("{:06}_{name}.json", self.traces)), text)
            }
        };
        self.traces += 1;
        written.map_err(|error| named(error, self.staged.as_ref()))
    }

    /// Moves the result into place, and returns how many traces it has.
    pub fn finish(self) -> Result<usize, Error> {
        let closed = match self.sink {
            Sink::Plain(mut file) => file.flush(),
            Sink::Gzip(file) => file.finish().map(drop),
            Sink::Zstd(file) => file.finish().map(drop),
            Sink::Folder(_) => Ok(()),
        };
        closed.map_err(|error| named(error, self.staged.as_ref()))?;
        if let Some((staging, path)) = &self.staged {
            fs_err::rename(staging.path().join(name_if_vacant(path)?), path)?;
        }
        Ok(self.traces)
    }
}

fn name_if_vacant(path: &Path) -> Result<&OsStr, Error> {
    let is_empty_folder = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let name = path.file_name().filter(|_| is_empty_folder || path.symlink_metadata().is_err());
    name.ok_or_else(|| Error::Corpus(format!("{} exists; remove it or name a new path", path.display())))
}

fn named(error: io::Error, staged: Option<&(TempDir, PathBuf)>) -> Error {
    let place = staged.map_or("the traces".to_owned(), |(_, path)| path.display().to_string());
    Error::Io(io::Error::new(error.kind(), format!("cannot write {place}: {error}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_that_appears_meanwhile_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.jsonl");
        let writer = super::Writer::create(&path).unwrap();
        fs_err::write(&path, "precious").unwrap();
        assert!(writer.finish().unwrap_err().to_string().contains("exists"));
        assert_eq!(fs_err::read_to_string(path).unwrap(), "precious");
    }
}
