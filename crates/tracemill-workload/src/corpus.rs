//! Loads a whole data set: finds its files, builds its traces and applies the filters.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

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
            Self::Local(path) => weka::trace_files(path),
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
    let mut origins = HashMap::new();
    let mut too_long = Vec::new();
    let mut emptied = 0;
    let convert = |recording: weka::Recording| {
        let (id, peak) = (recording.id.clone(), recording.peak_context(options.max_output_tokens));
        let fits = filter.max_context.is_none_or(|max| peak <= max);
        Ok((id, peak, fits.then(|| build::build(recording, options)).transpose()?))
    };
    weka::read(files, notify, convert, |(id, peak, built), origin| {
        if let Some(earlier) = origins.insert(id.clone(), origin) {
            let cause = format!("trace id {id:?} is also used at {earlier}; give each trace an id of its own");
            return Err(origin.error(weka::Fault::whole(cause)));
        }
        match built {
            Some(Some(trace)) => traces.push(trace),
            Some(None) => emptied += 1,
            None => too_long.push(peak),
        }
        Ok(if Some(traces.len()) == filter.max_traces { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;

    if traces.is_empty() {
        return Err(Error::Corpus(match too_long.iter().min() {
            _ if emptied > 0 => "--synthesis-max-isl removes every request; raise it".to_owned(),
            Some(smallest) => format!(
                "no trace fits --max-context-length: the smallest needs {smallest} tokens; \
                 raise the limit, or scale the traces down with `tracemill traces shrink`"
            ),
            None => "the input holds no trace; check the path".to_owned(),
        }));
    }
    for (count, flag) in [(too_long.len(), "--max-context-length"), (emptied, "--synthesis-max-isl")] {
        if count > 0 {
            let message = format!("{flag} removed {count} of {} traces; raise it to keep them", origins.len());
            notify(Notice::Warning { code: "traces_filtered", message });
        }
    }
    Ok(traces)
}
