//! The benchmark of an srtctl recipe: agentic points on the server that srtctl has started, from its variables.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use super::client;
use super::curve::Curve;
use crate::attempt::{Attempt, Outcome};
use crate::failure::{Cause, Failure};
use crate::settings::Settings;
use crate::word::Word;
use crate::{Error, files, worker};

/// InferenceX's variables that describe the deployment in a row.
const ROW_VARIABLES: &str = "RUNNER_TYPE MODEL MODEL_PREFIX FRAMEWORK PRECISION SPEC_DECODING IMAGE RECIPE_FINGERPRINT \
    ROUTER_METADATA TP PP_SIZE PCP_SIZE DCP_SIZE EP_SIZE DP_ATTENTION IS_MULTINODE DISAGG TOTAL_CPU_DRAM_GB KV_* \
    PREFILL_* DECODE_*";

/// The variables that InferenceX's own benchmark script turns into flags.
const FLAG_VARIABLES: [(&str, &str); 6] = [
    ("DURATION", "--benchmark-duration"),
    ("AIPERF_LIVE_FAILED_REQUEST_THRESHOLD", "--failed-request-threshold"),
    ("AIPERF_TRACE_IDLE_GAP_CAP_SECONDS", "--trace-idle-gap-cap-seconds"),
    ("AIPERF_WARMUP_REQUESTS_PER_LANE", "--warmup-requests-per-lane"),
    ("AIPERF_DYNAMO_SESSION_TIMEOUT_SECONDS", "--dynamo-session-timeout-seconds"),
    ("AGENTIC_WARMUP_GRACE_PERIOD", "--warmup-grace-period"),
];
const SWITCH_VARIABLES: [(&str, &str); 2] = [
    ("AIPERF_UNSAFE_OVERRIDE", "--unsafe-override"),
    ("AIPERF_USE_DYNAMO_CONV_AWARE_ROUTING", "--use-dynamo-conv-aware-routing"),
];

pub struct Hook {
    attempt: Attempt,
    /// The path of the rows, without their endings.
    rows: PathBuf,
}

impl Hook {
    /// `args` are for `profile`.
    pub fn new(variables: &[(String, String)], args: &[String]) -> Result<Self, Error> {
        let get = |name: &str| {
            variables.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| &**value)
        };
        let need = |names: &[&str]| {
            let message =
                || Error::Refused(format!("{} is not set; run this as a recipe's `benchmark.command`", names[0]));
            names.iter().find_map(|name| get(name)).ok_or_else(message)
        };
        let url = format!("http://{}:{}", need(&["SRT_FRONTEND_HOST"])?, need(&["SRT_FRONTEND_PORT", "PORT"])?);
        let levels = need(&["CONC", "CONC_LIST"]).map(|one| get("CONC_LIST").unwrap_or(one))?;
        let concurrencies = levels.split_whitespace().map(|level| level.parse().ok().filter(|&level: &u32| level > 0));
        let concurrencies = concurrencies.collect::<Option<Vec<_>>>().filter(|levels| !levels.is_empty());
        let concurrencies =
            concurrencies.ok_or_else(|| Error::Refused(format!("`{levels}` is not a list of concurrencies")))?;
        let model = need(&["MODEL", "SERVED_MODEL_NAME"]).map(|model| get("SERVED_MODEL_NAME").unwrap_or(model))?;
        let mut own = Vec::from_iter((!client::names_model(args)).then(|| format!("--model={model}")));
        own.extend(get("MODEL").map(|model| format!("--tokenizer={model}")));
        own.extend(script_flags(&get, args));
        own.extend(
            get("AIPERF_SERVER_METRICS_URLS")
                .iter()
                .flat_map(|list| list.split(','))
                .map(|url| format!("--server-metrics={url}")),
        );
        let curve = Curve {
            url,
            concurrencies,
            lengths: None,
            args: [own, args.to_vec()].concat(),
            idle_seconds: Settings::IDLE_SECONDS,
            labels: Default::default(),
        };
        let mut job = curve.job(std::env::current_dir()?).map_err(Error::Refused)?;
        let is_for_rows = |name: &str| {
            ROW_VARIABLES
                .split(' ')
                .any(|known| known.strip_suffix('*').map_or(name == known, |start| name.starts_with(start)))
        };
        job.variables.extend(
            variables.iter().filter(|(name, _)| is_for_rows(name)).map(|(name, value)| (name.clone(), Word::of(value))),
        );
        job.variables.entry("KV_OFFLOADING".to_owned()).or_insert_with(|| Word::own("none"));
        job.points.iter_mut().for_each(|point| point.aggregate = client::aggregate(point.concurrency, true, args));
        let workspace = get("AGENTIC_OUTPUT_DIR").or(get("INFMAX_CONTAINER_WORKSPACE")).unwrap_or("/infmax-workspace");
        let rows = PathBuf::from(workspace).join(need(&["RESULT_FILENAME"])?);
        let folder = std::path::absolute(get("RESULT_DIR").unwrap_or("/logs/agentic"))?;
        if Attempt::open(&folder).is_ok() {
            return Err(Error::Refused(format!("{} holds an earlier run; set another RESULT_DIR", folder.display())));
        }
        Ok(Self { attempt: Attempt::create(folder, job, Default::default())?, rows })
    }

    /// The concurrencies that failed.
    pub fn run(&self, signalled: &AtomicBool) -> Result<Vec<(u32, Failure)>, Error> {
        worker::work(&self.attempt.folder, signalled)?;
        let mut failures = Vec::new();
        for point in &self.attempt.job.points {
            let row = PathBuf::from(format!("{}_conc{}.json", self.rows.display(), point.concurrency));
            match self.attempt.outcome(point) {
                Some(Outcome::Succeeded(_)) => files::link_tree(&self.attempt.row_of(point), &row)?,
                Some(Outcome::Failed(failure)) => failures.push((point.concurrency, failure)),
                _ => failures.push((point.concurrency, Failure::new(Cause::Cancelled, "interrupted"))),
            }
        }
        Ok(failures)
    }
}

fn script_flags<'a>(get: &dyn Fn(&str) -> Option<&'a str>, args: &[String]) -> Vec<String> {
    let is_on = |name: &str| matches!(get(name), Some("1" | "true"));
    let valued = FLAG_VARIABLES.iter().filter_map(|(name, flag)| Some(format!("{flag}={}", get(name)?)));
    let switches = SWITCH_VARIABLES.iter().filter(|(name, _)| is_on(name)).map(|(_, flag)| (*flag).to_owned());
    let mut flags: Vec<String> = valued.chain(switches).collect();
    let inputs = get("AIPERF_EXTRA_INPUTS").into_iter().flat_map(str::split_whitespace);
    flags.extend(inputs.map(|input| format!("--extra-inputs={input}")));
    if let Some(alias) = get("WEKA_LOADER_OVERRIDE").filter(|_| !client::names_corpus(args)) {
        flags.extend(["--scenario=agentx".to_owned(), format!("--public-dataset={alias}")]);
    }
    if is_on("AIPERF_EXPERIMENTAL_FAST") {
        flags.extend([format!("--benchmark-duration={}", client::FAST_SECONDS), client::FAST_WARMUP.to_owned()]);
    }
    flags
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_recipes_variables_become_flags() {
        let variables = [
            ("DURATION", "3600"),
            ("AIPERF_USE_DYNAMO_CONV_AWARE_ROUTING", "0"),
            ("AIPERF_UNSAFE_OVERRIDE", "true"),
            ("AIPERF_EXTRA_INPUTS", "thinking:true"),
            ("WEKA_LOADER_OVERRIDE", "other"),
        ];
        let get = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| *value);
        let start = "--benchmark-duration=3600 --unsafe-override --extra-inputs=thinking:true";
        assert_eq!(
            super::script_flags(&get, &[]).join(" "),
            format!("{start} --scenario=agentx --public-dataset=other")
        );
        assert_eq!(super::script_flags(&get, &["--input-file=a".to_owned()]).join(" "), start);
    }
}
