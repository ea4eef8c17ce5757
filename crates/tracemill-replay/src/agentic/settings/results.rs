//! What is measured besides the requests, and where the files go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Error;
use crate::agentic::flags::Flags;
use crate::agentic::scenario::Defaults;
use crate::agentic::variables::Variables;
use crate::error::usage;
use crate::target::Target;
use crate::values;

pub(crate) struct Results {
    pub(crate) dir: PathBuf,
    pub(crate) file_prefix: Option<String>,
    pub(crate) apply_chat_template: bool,
    pub(crate) goodput: Vec<(String, f64)>,
    pub(crate) metrics_pages: Vec<tracemill_scrape::Target>,
    pub(crate) scrape_interval: Duration,
    pub(crate) slice: Option<Duration>,
    pub(crate) stats_interval: Duration,
}

impl Results {
    pub(super) fn resolve(
        flags: &Flags,
        target: &Target,
        variables: &Variables,
        defaults: &Defaults,
    ) -> Result<Self, Error> {
        let results = &flags.results;
        let limits =
            results.goodput.iter().flat_map(|limits| limits.split([' ', ','])).filter(|limit| !limit.is_empty());
        let goodput =
            limits.map(|limit| goodput_limit(limit).map_err(|cause| usage(format!("--goodput {limit}: {cause}"))));
        Ok(Self {
            dir: results.output_artifact_dir.clone(),
            file_prefix: results.profile_export_prefix.as_deref().map(file_prefix).transpose()?,
            apply_chat_template: results.apply_chat_template,
            goodput: goodput.collect::<Result<_, _>>()?,
            metrics_pages: if results.no_server_metrics {
                Vec::new()
            } else {
                target.metrics_pages(&results.server_metrics)?
            },
            scrape_interval: variables.scrape_interval,
            slice: results.slice_duration.or(defaults.slice),
            stats_interval: results.stats_interval,
        })
    }
}

fn goodput_limit(text: &str) -> Result<(String, f64), String> {
    let (tag, limit) = text.split_once(':').ok_or("expected TAG:LIMIT, such as time_to_first_token:2000")?;
    tracemill_measure::check_goodput_tag(tag)?;
    Ok((tag.to_owned(), values::non_negative(limit)?))
}

fn file_prefix(name: &str) -> Result<String, Error> {
    if Path::new(name).file_name().is_none_or(|file| file != name) {
        return Err(usage(
            "--profile-export-prefix must be a plain name; choose the folder with --output-artifact-dir",
        ));
    }
    Ok(name.to_owned())
}
