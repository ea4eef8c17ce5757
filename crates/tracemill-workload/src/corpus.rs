//! Loads a whole data set: finds its files, builds its traces and applies the filters.

use std::ops::ControlFlow;
use std::path::PathBuf;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::build::{self, Options};
use crate::hub::Hub;
use crate::{Error, Notice, Notify, Trace, datasets, weka};

/// Where traces come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// A file or a directory.
    Local(PathBuf),
    /// A Hugging Face data set.
    Hub { repo: String },
}

impl Location {
    /// The local files that hold the traces, downloaded first if need be.
    pub fn files(&self, hub: &Hub, notify: Notify) -> Result<Vec<PathBuf>, Error> {
        match self {
            Self::Local(path) => {
                weka::warn_of_subfolders(path, notify);
                weka::trace_files(path)
            }
            Self::Hub { repo } => datasets::fetch(hub, repo, notify),
        }
    }
}

/// Which traces to keep.
#[derive(Debug, Clone, Copy, Default)]
pub struct Filter {
    /// Removes traces whose peak context is larger.
    pub max_context: Option<u32>,
    /// Keeps the first so many of the rest. Files are not read beyond them.
    pub max_traces: Option<usize>,
}

/// Loads at least one trace, in file order.
pub fn load(files: &[PathBuf], options: &Options, filter: Filter, notify: Notify) -> Result<Vec<Trace>, Error> {
    let mut traces = Vec::new();
    let mut too_long = Vec::new();
    let mut emptied = 0;
    let convert = |recording: weka::Recording| {
        let peak = recording.peak_context(options.max_output_tokens);
        let fits = filter.max_context.is_none_or(|max| peak <= max);
        Ok((peak, fits.then(|| build::build(recording, options)).transpose()?))
    };
    weka::read(files, notify, convert, |(peak, built)| {
        match built {
            Some(Some(trace)) => traces.push(trace),
            Some(None) => emptied += 1,
            None => too_long.push(peak),
        }
        Ok(if Some(traces.len()) == filter.max_traces { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;

    if traces.is_empty() {
        return Err(Error::Corpus(match too_long.iter().min() {
            Some(smallest) if emptied == 0 => format!(
                "no trace fits --max-context-length: the smallest needs {smallest} tokens; \
                 raise the limit, or scale the traces down with `tracemill traces shrink`"
            ),
            _ => "--synthesis-max-isl removes every request; raise it".to_owned(),
        }));
    }
    let read = traces.len() + too_long.len() + emptied;
    for (count, flag) in [(too_long.len(), "--max-context-length"), (emptied, "--synthesis-max-isl")] {
        if count > 0 {
            let message = format!("{flag} removed {count} of {read} traces; raise it to keep them");
            notify(Notice::Warning { code: "traces_filtered", message });
        }
    }
    Ok(traces)
}

/// 32 hex digits that identify what a corpus replays. How it was stored and how its hash ids were numbered play no part.
pub fn digest(traces: &[Trace]) -> String {
    let mut digest = Xxh3::new();
    // Each list is preceded by its length, so that different corpora never give the same bytes.
    let mut add = |values: &[u64]| values.iter().for_each(|value| digest.update(&value.to_le_bytes()));
    let optional = |value: Option<u32>| value.map_or(u64::MAX, u64::from);
    for trace in traces {
        add(&[trace.block_size.into(), trace.branches.len() as u64, trace.streams.len() as u64]);
        for branch in &trace.branches {
            add(&[branch.spawn_turn.into(), branch.trigger as u64, optional(branch.join_turn)]);
        }
        for stream in &trace.streams {
            add(&[xxh3_64(stream.id.as_bytes()), optional(stream.anchor.map(|anchor| anchor.branch))]);
            add(&[stream.anchor.map_or(0, |anchor| anchor.offset_ms.to_bits())]);
            add(&[stream.turns.len() as u64, stream.messages.len() as u64]);
            for turn in &stream.turns {
                add(&[turn.start_ms, turn.api_ms.unwrap_or(0.0), turn.delay_ms].map(f64::to_bits));
                add(&[turn.model, turn.max_tokens, turn.last_message, turn.ids.runs().len() as u32].map(u64::from));
                turn.ids.runs().iter().for_each(|run| add(&[run.first, run.len.into()]));
            }
            for message in &stream.messages {
                add(&[message.role as u64, message.answers_tool_call.into(), optional(message.previous)]);
                add(&[message.turn, message.blocks.start, message.blocks.end, message.filler_tokens].map(u64::from));
            }
        }
    }
    format!("{:032x}", digest.digest128())
}
