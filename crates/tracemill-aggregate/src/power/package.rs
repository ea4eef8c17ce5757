//! srt-slurm's package of DCGM samples from several nodes: `manifest.json`, `samples.csv` and `windows/`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::measurement::{MAX_GAP_SECONDS, Measurement, Sample};
use super::table::Table;
use super::window::{Flaw, Window};
use crate::input::read_json;
use crate::numbers::{count, sum, whole_number};

/// What a manifest must say for its samples to mean what is assumed here.
const CONTRACT: [(&str, &str); 6] = [
    ("producer", "srt-slurm.dcgm-power"),
    ("source_metric", "DCGM_FI_DEV_POWER_USAGE"),
    ("unit", "W"),
    ("power_scope", "gpu_device_board_as_reported_by_dcgm"),
    ("timestamp_source", "head_node_unix_clock"),
    ("status", "complete"),
];
const INVALID: &str = "package_recompute_invalid";

#[derive(Debug, Clone)]
pub struct PowerPackage {
    pub dir: PathBuf,
    /// The commit of srt-slurm that must have made it.
    pub producer_commit: Option<String>,
}

#[derive(Deserialize)]
struct Device {
    hostname: String,
    #[serde(deserialize_with = "whole_number")]
    gpu_index: u64,
    assignments: Vec<Assignment>,
}

#[derive(Deserialize)]
struct Assignment {
    worker_role: String,
}

/// A host and the index of one of its GPUs.
type Slot = (String, u64);

#[derive(Default)]
struct Readings {
    uuids: BTreeSet<String>,
    near_window: Vec<Sample>,
}

pub(crate) fn from_package(package: &PowerPackage, window: Result<Window, Flaw>, role_gpus: (u64, u64)) -> Measurement {
    let mut measurement = Measurement::new(&package.dir, window, role_gpus.0 + role_gpus.1);
    if let Some(Err(flaw)) = measurement.window.map(|window| measure(package, &window, role_gpus, &mut measurement)) {
        measurement.note(flaw.code, || flaw.detail);
    }
    measurement
}

fn measure(package: &PowerPackage, window: &Window, role_gpus: (u64, u64), into: &mut Measurement) -> Result<(), Flaw> {
    let manifest = read_manifest(package)?;
    let roles = read_roles(&manifest, role_gpus)?;
    check_window(&package.dir.join("windows"), window)?;
    let readings = read_samples(&package.dir.join("samples.csv"), window)?;
    let uuids: BTreeSet<_> = readings.values().flat_map(|readings| &readings.uuids).collect();
    if !readings.keys().eq(roles.keys())
        || uuids.len() != roles.len()
        || readings.values().any(|own| own.uuids.len() > 1)
    {
        return Err(Flaw::new(INVALID, "the GPUs in samples.csv are not those that the manifest expects"));
    }
    let mut role_by_gpu = Map::new();
    for (((host, _), own), role) in readings.into_iter().zip(roles.values()) {
        let id = format!("{host}/{}", own.uuids.into_iter().collect::<String>());
        role_by_gpu.insert(id.clone(), role.as_str().into());
        into.add_gpu(id, own.near_window, window);
    }
    let per_role = [("prefill", "input", window.input_tokens), ("decode", "output", window.output_tokens)];
    for (role, side, tokens) in per_role {
        let own: Vec<f64> =
            into.gpus.iter().filter(|gpu| role_by_gpu[&gpu.id] == role).filter_map(|gpu| gpu.joules).collect();
        let Some(joules) = sum(own.iter().copied()) else { continue };
        into.role_metrics.extend([
            (format!("{role}_gpu_energy_j"), joules),
            (format!("{role}_avg_power_w"), joules / window.seconds() / own.len() as f64),
            (format!("{role}_joules_per_{side}_token"), joules / tokens as f64),
        ]);
    }
    into.audit =
        json!({"per_gpu_role": role_by_gpu, "producer": {"producer_git_commit": manifest["producer_git_commit"]}});
    Ok(())
}

fn read_manifest(package: &PowerPackage) -> Result<Value, Flaw> {
    let path = package.dir.join("manifest.json");
    if !path.exists() {
        let code = if package.dir.exists() { "manifest_missing" } else { "power_artifacts_missing" };
        return Err(Flaw::new(code, format!("there is no {}; turn on power in the recipe", path.display())));
    }
    let manifest: Value = read_json(&path).map_err(|error| Flaw::new("manifest_malformed", error.0))?;
    let commit = &manifest["producer_git_commit"];
    let pinned = (package.producer_commit.as_ref()).ok_or_else(|| {
        Flaw::new("producer_pin_missing", format!("set POWER_PRODUCER_SHA if you trust commit {commit}"))
    })?;
    if commit != pinned {
        return Err(Flaw::new("producer_commit_mismatch", format!("commit {commit} made the samples, not {pinned}")));
    }
    let verdict = [("schema_version", json!(1)), ("publication_valid", json!(true))];
    let mut demands = CONTRACT.map(|(key, text)| (key, json!(text))).into_iter().chain(verdict);
    let is_met =
        |found: &Value, wanted: &Value| wanted.as_u64().map_or(found == wanted, |number| count(found) == Some(number));
    match demands.find(|(key, wanted)| !is_met(&manifest[key], wanted)) {
        Some((key, wanted)) => {
            Err(Flaw::new(INVALID, format!("the manifest's {key} is {}, not {wanted}", manifest[key])))
        }
        None => Ok(manifest),
    }
}

fn read_roles(manifest: &Value, (prefill, decode): (u64, u64)) -> Result<BTreeMap<Slot, String>, Flaw> {
    let devices = Vec::<Device>::deserialize(&manifest["expected_devices"])
        .map_err(|error| Flaw::new("manifest_malformed", format!("the manifest's expected_devices: {error}")))?;
    let role_of = |device: Device| {
        let roles: BTreeSet<_> = device.assignments.into_iter().map(|assignment| assignment.worker_role).collect();
        ((device.hostname, device.gpu_index), roles.into_iter().collect::<Vec<_>>().join("+"))
    };
    let roles: BTreeMap<Slot, String> = devices.into_iter().map(role_of).collect();
    let gpus_of = |wanted: &str| roles.values().filter(|role| *role == wanted).count() as u64;
    let is_split = (gpus_of("prefill"), gpus_of("decode")) == (prefill, decode);
    if roles.len() as u64 == prefill + decode && (is_split || (gpus_of("agg"), 0) == (prefill, decode)) {
        return Ok(roles);
    }
    let detail =
        format!("the manifest's {} GPUs are not the deployment's {prefill} prefill and {decode} decode", roles.len());
    Err(Flaw::new("topology_env_mismatch", detail))
}

/// Ties the package to the result, which the launcher has renamed.
fn check_window(dir: &Path, window: &Window) -> Result<(), Flaw> {
    let mut files =
        std::fs::read_dir(dir).into_iter().flatten().flatten().flat_map(|entry| read_json::<Value>(&entry.path()));
    let is_ours = |file: Value| {
        file["status"] == "completed"
            && file["benchmark_start_time_unix"] == window.start
            && file["benchmark_end_time_unix"] == window.end
    };
    match files.any(is_ours) {
        true => Ok(()),
        false => Err(Flaw::new(
            "window_for_result_missing",
            format!("{} has no completed window of this run", dir.display()),
        )),
    }
}

fn read_samples(path: &Path, window: &Window) -> Result<BTreeMap<Slot, Readings>, Flaw> {
    let mut table = Table::open(path, |name| name == "power_w").map_err(|error| Flaw::new(INVALID, error.0))?;
    let columns =
        ["timestamp_unix", "hostname", "gpu_index", "gpu_uuid", "power_w"].map(|key| table.column(|name| name == key));
    let mut readings: BTreeMap<Slot, Readings> = BTreeMap::new();
    while let Some(row) =
        table.next_row().map_err(|error| Flaw::new(INVALID, format!("{}: {error}", path.display())))?
    {
        let [time, host, index, uuid, watts] =
            columns.map(|column| column.and_then(|at| row.get(at)).map_or("", String::as_str));
        let (Some(time), Some(index), Some(watts)) = (table.number(time), count(&index.into()), table.watts(watts))
        else {
            return Err(Flaw::new(INVALID, format!("{}:{} is not a power sample", path.display(), table.line_number)));
        };
        let own = readings.entry((host.to_owned(), index)).or_default();
        own.uuids.insert(uuid.to_owned());
        if (window.start - MAX_GAP_SECONDS..=window.end + MAX_GAP_SECONDS).contains(&time) {
            own.near_window.push((time, watts));
        }
    }
    Ok(readings)
}
