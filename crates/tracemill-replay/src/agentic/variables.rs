//! Upstream's `AIPERF_*` variables.

use std::time::Duration;

use tracemill_workload::build::Detection;

use crate::Error;
use crate::error::usage;
use crate::values::{non_negative, positive_seconds, ratio, seconds, switch, whole};

/// Looks up an environment variable.
pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Variables that add a header holding the stream's correlation id.
const AFFINITY_HEADERS: [(&str, &str); 3] = [
    ("HTTP_X_SESSION_ID_FROM_CORRELATION_ID", "X-Session-ID"),
    ("HTTP_X_SMG_ROUTING_KEY_FROM_CORRELATION_ID", "X-SMG-Routing-Key"),
    ("HTTP_X_DYNAMO_SESSION_ID_FROM_CORRELATION_ID", DYNAMO_SESSION_HEADER),
];
pub(super) const DYNAMO_SESSION_HEADER: &str = "X-Dynamo-Session-ID";
/// Variables that change how upstream's requests travel, and do nothing here.
const NOT_APPLIED: [&str; 2] = ["AIPERF_HTTP_CONNECTION_LIMIT", "AIPERF_HTTP_TRUST_ENV"];

pub(super) struct Variables {
    pub(super) affinity_headers: Vec<&'static str>,
    pub(super) verify_tls: bool,
    pub(super) force_close: bool,
    pub(super) idle_timeout: Duration,
    pub(super) tcp_user_timeout: Option<Duration>,
    pub(super) scrape_interval: Duration,
    /// In lower case.
    pub(super) overflow_texts: Vec<String>,
    pub(super) overflow_rate_limit: f64,
    pub(super) detection: Detection,
    pub(super) tool_shaped: bool,
    pub(super) not_applied: Vec<&'static str>,
}

struct Reader<'a>(Lookup<'a>);

impl Reader<'_> {
    /// Scripts often export a variable with no value, which counts as unset.
    fn get<T>(&self, name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, Error> {
        let Some(text) = self.0(&format!("AIPERF_{name}")).filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        parse(&text).map(Some).map_err(|expected| usage(format!("AIPERF_{name} is {text:?}: {expected}")))
    }

    fn weka<T>(&self, name: &str, parse: fn(&str) -> Result<T, String>, value: &mut T) -> Result<(), Error> {
        if let Some(given) = self.get(&format!("DATASET_WEKA_{name}"), parse)? {
            *value = given;
        }
        Ok(())
    }

    fn detection(&self) -> Result<Detection, Error> {
        let mut d = Detection::default();
        self.weka("SPLIT_FLATTENED_AGENTS", switch, &mut d.split_flattened_agents)?;
        self.weka("SEAM_MAX_GAP_SECONDS", non_negative, &mut d.seam_max_gap_seconds)?;
        self.weka("SEAM_MIN_OVERLAP_RATIO", ratio, &mut d.seam_min_overlap_ratio)?;
        self.weka("AUX_MAX_REQUESTS", whole, &mut d.aux_max_requests)?;
        self.weka("AUX_ISL_FLOOR", whole, &mut d.aux_isl_floor)?;
        self.weka("AUX_ISL_RATIO", non_negative, &mut d.aux_isl_ratio)?;
        self.weka("AUX_CROSS_MODEL", switch, &mut d.aux_cross_model)?;
        self.weka("AUX_REDUCTION_OSL_MAX", whole, &mut d.aux_reduction_osl_max)?;
        self.weka("AUX_REDUCTION_RATIO", non_negative, &mut d.aux_reduction_ratio)?;
        self.weka("WORKER_GROUP_MIN", whole, &mut d.worker_group_min)?;
        Ok(d)
    }
}

impl Variables {
    pub(super) fn read(lookup: Lookup) -> Result<Self, Error> {
        let reader = Reader(lookup);
        let mut affinity_headers = Vec::new();
        for (variable, header) in AFFINITY_HEADERS {
            affinity_headers.extend((reader.get(variable, switch)? == Some(true)).then_some(header));
        }
        let engines_texts = || tracemill_wire::OVERFLOW_TEXTS.iter().map(|&text| text.to_owned()).collect();
        Ok(Self {
            affinity_headers,
            verify_tls: reader.get("HTTP_SSL_VERIFY", switch)?.unwrap_or(true),
            force_close: reader.get("HTTP_FORCE_CLOSE", switch)?.unwrap_or(false),
            idle_timeout: reader.get("HTTP_KEEPALIVE_TIMEOUT", seconds)?.unwrap_or(Duration::from_secs(300)),
            tcp_user_timeout: reader.get("HTTP_TCP_USER_TIMEOUT", whole)?.map(|ms| Duration::from_millis(ms.into())),
            scrape_interval: (reader.get("SERVER_METRICS_COLLECTION_INTERVAL", positive_seconds)?)
                .unwrap_or(Duration::from_millis(333)),
            overflow_texts: reader.get("AGENTX_CONTEXT_OVERFLOW_SUBSTRINGS", texts)?.unwrap_or_else(engines_texts),
            overflow_rate_limit: reader.get("AGENTX_CONTEXT_OVERFLOW_RATE_LIMIT", ratio)?.unwrap_or(0.01),
            detection: reader.detection()?,
            tool_shaped: reader.get("DATASET_WEKA_TOOL_SHAPED_MESSAGES", switch)?.unwrap_or(false),
            not_applied: NOT_APPLIED.into_iter().filter(|name| lookup(name).is_some_and(|v| !v.is_empty())).collect(),
        })
    }
}

/// The thresholds of chain detection that a replay would use.
pub fn chain_detection(variable: &dyn Fn(&str) -> Option<String>) -> Result<Detection, Error> {
    Reader(variable).detection()
}

fn texts(list: &str) -> Result<Vec<String>, String> {
    let texts: Vec<String> = match list.trim_start().starts_with('[') {
        true => serde_json::from_str(list).map_err(|error| format!("expected a JSON list of texts ({error})"))?,
        false => list.split(',').map(|text| text.trim().to_owned()).collect(),
    };
    // An empty text would be found in every error.
    Ok(texts.iter().filter(|text| !text.is_empty()).map(|text| text.to_lowercase()).collect())
}
