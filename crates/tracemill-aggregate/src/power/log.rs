//! `gpu_metrics.csv`: one node's GPUs, sampled every second.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::tz::TimeZone;
use serde_json::json;

use super::accumulator::{self, Streams};
use super::measurement::{MAX_GAP_SECONDS, Measurement, Sample, gpu_order};
use super::table::{Table, unix_seconds};
use super::window::{Flaw, Window};

const GPU_COLUMNS: [&str; 6] = ["index", "gpu", "gpu_id", "gpu_index", "card", "device"];
/// What `nvidia-smi` and `amd-smi` call the draw of one GPU.
const DRAWS: [&str; 2] = ["power.draw", "socket_power"];
/// Columns about power that are not its draw.
const OTHER_POWER: [&str; 5] = ["limit", "cap", "max", "min", "management"];

/// Times without an offset are in `zone`, or else local.
pub(crate) fn from_log(path: &Path, window: Result<Window, Flaw>, zone: Option<TimeZone>, gpus: u64) -> Measurement {
    let mut measurement = Measurement::new(path, window, gpus);
    let mut streams = Streams::default();
    if let Some(window) = measurement.window {
        let zone = zone.unwrap_or_else(TimeZone::system);
        match read(path, &window, &zone, &mut measurement, &mut streams) {
            Ok(samples) => {
                let observed = samples.len();
                if observed as u64 != gpus {
                    measurement.note("expected_gpu_count_mismatch", || {
                        format!("the log has {observed} GPU(s) and the deployment {gpus}; log the server's GPUs only")
                    });
                }
                samples.into_iter().for_each(|((_, id), samples)| measurement.add_gpu(id, samples, &window));
            }
            Err(flaws) => flaws.into_iter().for_each(|flaw| measurement.note(flaw.code, || flaw.detail)),
        }
    }
    measurement.audit = json!({"accumulator_check": accumulator::check(path, &streams)});
    measurement
}

struct Columns {
    time: usize,
    power: usize,
    gpu: usize,
}

fn open(path: &Path) -> Result<(Table, Columns), Vec<Flaw>> {
    let shown = path.display();
    match path.metadata().map(|metadata| metadata.len()) {
        Err(_) => return Err(vec![Flaw::new("telemetry_file_missing", format!("there is no {shown}"))]),
        Ok(0) => return Err(vec![Flaw::new("telemetry_file_empty", format!("{shown} is empty"))]),
        Ok(_) => {}
    }
    let is_header = |name: &str| GPU_COLUMNS.contains(&name) || name == "timestamp" || name.starts_with("power.");
    let table = Table::open(path, is_header).map_err(|error| vec![Flaw::new("telemetry_file_unreadable", error.0)])?;
    let time = table.column(|name| name.contains("time"));
    let may_be_draw = |name: &str| name.contains("power") && !OTHER_POWER.iter().any(|word| name.contains(word));
    let power =
        table.column(|name| DRAWS.iter().any(|draw| name.starts_with(draw))).or_else(|| table.column(may_be_draw));
    let gpu = table.column(|name| GPU_COLUMNS.contains(&name));
    if let (Some(time), Some(power), Some(gpu)) = (time, power, gpu) {
        return Ok((table, Columns { time, power, gpu }));
    }
    let wanted = [
        (time, "timestamp_column_missing", "timestamp"),
        (power, "power_column_missing", "power.draw"),
        (gpu, "gpu_identity_column_missing", "index"),
    ];
    let missing = wanted.into_iter().filter(|(column, ..)| column.is_none());
    Err(missing.map(|(_, code, name)| Flaw::new(code, format!("{shown} has no column such as {name}"))).collect())
}

type SamplesByGpu = BTreeMap<(u64, String), Vec<Sample>>;

/// Keeps the samples near the window. Bad ones further away, such as those of a server's start, do no harm.
fn read(
    path: &Path,
    window: &Window,
    zone: &TimeZone,
    measurement: &mut Measurement,
    streams: &mut Streams,
) -> Result<SamplesByGpu, Vec<Flaw>> {
    let (mut table, columns) = open(path)?;
    let unreadable = |error| vec![Flaw::new("telemetry_file_unreadable", format!("{}: {error}", path.display()))];
    let (mut samples, mut first_time) = (SamplesByGpu::new(), None);
    while let Some(row) = table.next_row().map_err(unreadable)? {
        let [time_text, power_text, gpu] =
            [columns.time, columns.power, columns.gpu].map(|column| row.get(column).map_or("", String::as_str));
        let place = || format!("{}:{}", path.display(), table.line_number);
        let Some(time) = unix_seconds(time_text, zone) else {
            let detail = || format!("{}: {time_text:?} is not a time such as 2026/08/22 10:00:00.000", place());
            measurement.note("invalid_timestamp_sample", detail);
            continue;
        };
        first_time.get_or_insert(time);
        let watts = table.watts(power_text);
        if let Some(watts) = watts {
            streams.add(gpu, (time, watts));
        }
        match watts {
            _ if time < window.start - MAX_GAP_SECONDS || time > window.end + MAX_GAP_SECONDS => {}
            None => measurement
                .note("invalid_power_sample", || format!("{}: {power_text:?} is not watts such as 1084.5", place())),
            Some(_) if gpu.is_empty() => measurement.note("gpu_identity_missing", || format!("{}: no GPU id", place())),
            Some(watts) => samples.entry(gpu_order(gpu)).or_default().push((time, watts)),
        }
    }
    if samples.is_empty() {
        let hint = first_time.map(|time| {
            let hours = (time - window.start) / 3600.0;
            format!(
                ", and starts {hours:+.1} h from it; check that it is this run's, and set TZ to the server's time zone"
            )
        });
        let detail = format!("{} has no usable sample during the run{}", path.display(), hint.unwrap_or_default());
        return Err(vec![Flaw::new("no_usable_power_samples", detail)]);
    }
    Ok(samples)
}
