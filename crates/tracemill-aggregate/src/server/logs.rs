//! The servers' logs, which tell the size of the KV cache as they start.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::input::{full_path, open_text};
use crate::numbers::sum;

const HEAD_BYTES: u64 = 64 << 20;
const FOLDERS_UP: usize = 3;

pub(super) struct Logs(BTreeSet<PathBuf>);

impl Logs {
    /// `server.log`, and the logs of a multi-node job's workers, which lie above the folder of one concurrency.
    pub(super) fn find(dir: &Path) -> Self {
        let dir = full_path(dir);
        let folders = dir.ancestors().take(1 + FOLDERS_UP);
        let files = folders.flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let workers = files.filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("watchtower-") && name.ends_with(".out")
        });
        Self(workers.chain([dir.join("server.log")]).flat_map(|path| path.canonicalize()).collect())
    }

    pub(super) fn sum(&self, parse: fn(&str) -> Option<f64>) -> Option<f64> {
        sum(self.0.iter().filter_map(|path| {
            let mut head = Vec::new();
            open_text(path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
            // Several processes that write to one file leave holes in it.
            head.retain(|&byte| byte != 0);
            parse(&String::from_utf8_lossy(&head))
        }))
    }
}

/// The sizes that one log states.
#[derive(Default)]
pub(super) struct Sizes {
    /// The last of each rank.
    by_tag: BTreeMap<String, f64>,
    untagged: Vec<f64>,
}

impl Sizes {
    /// The first group of `size` is the number, and that of `tag` names the rank on the same line.
    pub(super) fn find(log: &str, size: &str, tag: &str) -> Self {
        let (size, tag, mut sizes) = (pattern(size), pattern(tag), Self::default());
        for (line, found) in log.split(['\n', '\r']).filter_map(|line| Some((line, size.captures(line)?))) {
            let Ok(tokens @ 1.0..) = found[1].replace(',', "").parse::<f64>() else { continue };
            match tag.captures(line) {
                Some(tag) => _ = sizes.by_tag.insert(tag[1].to_owned(), tokens),
                None => sizes.untagged.push(tokens),
            }
        }
        sizes
    }

    /// Those of the ranks, or failing that the untagged ones.
    pub(super) fn values(self) -> Vec<f64> {
        if self.by_tag.is_empty() { self.untagged } else { self.by_tag.into_values().collect() }
    }
}

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants, and the tests use each")
}
