//! Which traces are replayed, and how they are read.

use tracemill_workload::corpus::{Filter, Location};
use tracemill_workload::datasets::{self, SCENARIO_ALIAS, SCENARIO_REPO};

use crate::Error;
use crate::agentic::flags::CorpusFlags;
use crate::agentic::scenario::Defaults;
use crate::agentic::variables::Variables;
use crate::error::usage;

/// The alias that stands for any repository.
const ANY_REPO_ALIAS: &str = "weka_hf";

pub(crate) struct Corpus {
    pub(crate) location: Location,
    /// Upstream's name for a corpus from the hub.
    pub(crate) alias: Option<String>,
    pub(crate) options: tracemill_workload::build::Options,
    pub(crate) filter: Filter,
    /// The user did not ask for the limit on traces, so reaching it earns a warning.
    pub(crate) has_default_limit: bool,
    pub(crate) may_wrap: bool,
}

impl Corpus {
    /// Also says whether the scenarios accept the corpus.
    pub(super) fn resolve(
        flags: &CorpusFlags,
        variables: &Variables,
        defaults: &Defaults,
    ) -> Result<(Self, bool), Error> {
        let alias = flags.public_dataset.as_ref().map(|alias| alias.to_ascii_lowercase().replace('-', "_"));
        let (location, alias, is_known) = match (&flags.input_file, alias.as_deref(), &flags.hf_weka_dataset) {
            (Some(path), ..) => (Location::Local(path.clone()), None, false),
            (_, None | Some(ANY_REPO_ALIAS), Some(repo)) => {
                (Location::Hub { repo: repo.clone() }, Some(ANY_REPO_ALIAS.to_owned()), repo == SCENARIO_REPO)
            }
            (_, Some(_), Some(_)) => {
                return Err(usage("--public-dataset and --hf-weka-dataset both name a corpus; keep one"));
            }
            (_, Some(ANY_REPO_ALIAS), None) => {
                return Err(usage("--public-dataset weka_hf needs --hf-weka-dataset REPO"));
            }
            (_, Some(name), None) => {
                let dataset = datasets::by_alias(name).ok_or_else(|| {
                    usage(format!(
                        "--public-dataset {name} is unknown; use {SCENARIO_ALIAS}, or --hf-weka-dataset REPO"
                    ))
                })?;
                (Location::Hub { repo: dataset.repo }, alias.clone(), dataset.accepted_by_scenarios)
            }
            (None, None, None) => {
                return Err(usage(format!(
                    "no traces are given; pass --input-file PATH or --public-dataset {SCENARIO_ALIAS}"
                )));
            }
        };
        let options = tracemill_workload::build::Options {
            detection: variables.detection.clone(),
            max_input_tokens: flags.synthesis_max_isl,
            max_output_tokens: flags.synthesis_max_osl,
            ignore_delays: flags.ignore_trace_delays,
            use_think_time: flags.use_think_time_only,
            delay_cap_seconds: flags.inter_turn_delay_cap_seconds.map(|cap| cap.as_secs_f64()),
            tool_shaped: variables.tool_shaped,
        };
        let max_traces = flags.num_dataset_entries.or(defaults.max_traces).map(|count| count as usize);
        let filter = Filter { max_context: flags.max_context_length, max_traces };
        let has_default_limit = flags.num_dataset_entries.is_none();
        Ok((Self { location, alias, options, filter, has_default_limit, may_wrap: flags.allow_dataset_wrap }, is_known))
    }
}
