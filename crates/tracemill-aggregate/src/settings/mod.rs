//! InferenceX's variables, and the runs that they resolve to.

mod names;
mod server;
mod variables;

use std::path::{Path, PathBuf};

use tracemill_workload::hub::Hub;
use tracemill_workload::{Notice, Notify};

use self::names::both_names;
pub use self::names::{AGENTIC, FIXED, Group, Kind, Variable};
use self::server::{deployment, has_gpu_count, kv_offload};
pub use self::variables::Variables;
use crate::{AgenticRun, Demand, Error, FixedRun, PowerPackage};

const DEFAULT_FAILED_SHARE: f64 = 0.1;
/// Where InferenceX's GPU monitor writes, in the order in which its script looks.
const POWER_LOGS: [&str; 2] = ["gpu_metrics.csv", "/workspace/gpu_metrics.csv"];

/// The run, and where its row goes. `environment` tells where the Hugging Face cache is.
pub fn agentic(
    given: &Variables,
    dir: Option<PathBuf>,
    environment: &dyn Fn(&str) -> Option<String>,
) -> Result<(AgenticRun, PathBuf), Error> {
    given.require(&["RESULT_FILENAME", "KV_OFFLOADING"], "an agentic row")?;
    let share = |text: &str| text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let threshold = given.parsed("AIPERF_FAILED_REQUEST_THRESHOLD", "a share from 0 to 1", share)?;
    // Only a corpus that is already cached is worth reading for one field.
    let offline = |name: &str| if name == "HF_HUB_OFFLINE" { Some("1".to_owned()) } else { environment(name) };
    let run = AgenticRun {
        dir: dir.unwrap_or_else(|| given.text_or("RESULT_DIR", "results").into()),
        deployment: deployment(given)?,
        model: given.text("MODEL"),
        concurrency: given.count("CONC")?,
        kv_offload: kv_offload(given)?,
        cpu_dram_gb: given.count("TOTAL_CPU_DRAM_GB")?.unwrap_or(0),
        failed_request_threshold: threshold.unwrap_or(DEFAULT_FAILED_SHARE),
        required_metric_prefix: given.text("AIPERF_REQUIRED_SERVER_METRIC_PREFIX"),
        power: demand(given)?,
        hub: Some(Hub::from_variables(&offline)),
    };
    Ok((run, Path::new(&given.text_or("AGENTIC_OUTPUT_DIR", "")).join(result_file(given))))
}

/// The run, and where its row goes.
pub fn fixed(given: &Variables, file: Option<PathBuf>, notify: Notify) -> Result<(FixedRun, PathBuf), Error> {
    let mut required = vec!["RUNNER_TYPE", "MODEL_PREFIX", "FRAMEWORK", "PRECISION", "ISL", "OSL"];
    required.extend(file.is_none().then_some("RESULT_FILENAME"));
    required.extend((given.switch("IS_MULTINODE")? != Some(true) && !has_gpu_count(given)).then_some("TP"));
    given.require(&required, "a fixed-length row")?;
    let result = file.unwrap_or_else(|| result_file(given).into());
    let row = result.with_file_name(format!("agg_{}", result.file_name().unwrap_or_default().to_string_lossy()));
    if let Some(missing) = given.text("POWER_ARTIFACT_DIR").filter(|dir| !Path::new(dir).exists()) {
        let message = format!("there is no {missing}; check {}", both_names("POWER_ARTIFACT_DIR"));
        notify(Notice::Warning { code: "power_log_missing", message });
    }
    let run = FixedRun {
        gpu_metrics: power_log(given, &result, notify),
        result,
        deployment: deployment(given)?,
        input_length: given.count("ISL")?.unwrap_or(0),
        output_length: given.count("OSL")?.unwrap_or(0),
        power_package: PowerPackage {
            dir: given.text_or("POWER_ARTIFACT_DIR", "LOGS/power").into(),
            producer_commit: given.text("POWER_PRODUCER_SHA"),
        },
        power: demand(given)?,
    };
    Ok((run, row))
}

/// The first log that exists. Like upstream, this looks in the usual places even when one was named.
fn power_log(given: &Variables, result: &Path, notify: Notify) -> PathBuf {
    let named = given.text("GPU_METRICS_CSV").map(PathBuf::from);
    let beside_result = result.with_file_name(POWER_LOGS[0]);
    let usual = [beside_result.clone()].into_iter().chain(POWER_LOGS.map(PathBuf::from));
    let found = named.clone().into_iter().chain(usual).find(|log| log.is_file());
    if let Some(missing) = named.as_ref().filter(|log| !log.is_file()) {
        let effect = found.as_ref().map_or(String::new(), |log| format!(", so {} is read instead", log.display()));
        let message = format!("there is no {}{effect}; check {}", missing.display(), both_names("GPU_METRICS_CSV"));
        notify(Notice::Warning { code: "power_log_missing", message });
    }
    found.or(named).unwrap_or(beside_result)
}

fn result_file(given: &Variables) -> String {
    format!("{}.json", given.text_or("RESULT_FILENAME", "").trim_end_matches(".json"))
}

fn demand(given: &Variables) -> Result<Demand, Error> {
    Ok(match (given.switch("REQUIRE_POWER")?, given.switch("ENABLE_AGENTX_POWER")?) {
        (Some(true), _) => Demand::Required,
        (_, Some(false)) => Demand::Off,
        _ => Demand::IfLogged,
    })
}
