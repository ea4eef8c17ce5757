//! The output lengths that upstream looks up in the run's corpus.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde_json::Value;
use tracemill_workload::Notify;
use tracemill_workload::corpus::Location;
use tracemill_workload::hub::Hub;
use tracemill_workload::weka::{self, Recording};

use crate::outcome::Findings;

/// The lengths of each trace's top-level requests.
#[derive(Default)]
pub(super) struct Corpus(HashMap<String, Vec<u32>>);

impl Corpus {
    /// Empty if the run's traces were local files, or the hub does not have them.
    pub(super) fn load(hub: Option<&Hub>, dataset: &Value, notify: Notify, findings: &mut Findings) -> Self {
        let mut corpus = Self::default();
        let Some((hub, repo)) = hub.zip(dataset["hf_dataset_name"].as_str()) else { return corpus };
        let Ok(files) = Location::Hub { repo: repo.to_owned() }.files(hub, notify) else { return corpus };
        let lengths = |recording: Recording| {
            let lengths = recording.top_level_requests().map(|(_, request)| request.output_tokens);
            Ok((recording.id.clone(), lengths.collect()))
        };
        let outcome = weka::read(&files, notify, lengths, |(id, lengths)| {
            corpus.0.insert(id, lengths);
            Ok(ControlFlow::Continue(()))
        });
        if let Err(error) = outcome {
            findings
                .warn("corpus_unreadable", format!("output_expected is empty, because of the cached corpus: {error}"));
            return Self::default();
        }
        corpus
    }

    /// Like upstream, this looks for a subagent's turn among the turns of its parent.
    pub(super) fn output_length(&self, conversation_id: &str, turn: u64) -> Option<f64> {
        let lengths = self.0.get(conversation_id.split("::").next()?)?;
        lengths.get(usize::try_from(turn).ok()?).map(|&length| length.into())
    }
}
