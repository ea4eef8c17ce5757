//! In every log here GPU 0 draws 100 W, and GPU 1 rises from 150 W at the run's start to 250 W at its end: 3000 J.

use serde_json::{Value, json};
use tracemill_aggregate::Demand;

use crate::support::{Made, START, SUMMARY, assert_fields, codes, record, split, utf16, workers};

const LOG: &str = "gpu_metrics.csv";
const OFFSET: &str = "agentic_power_timezone_offset.txt";

/// Samples fall halfway between the seconds, so that both edges of the window are interpolated.
fn log(header: &str, row: impl Fn(f64, u32, f64) -> String) -> String {
    let times = (-6..16).map(|second| f64::from(second) + 0.5);
    let rows = times.flat_map(|time| [row(time, 0, 100.0), row(time, 1, 150.0 + 10.0 * time)]);
    [header.to_owned()].into_iter().chain(rows).map(|line| line + "\n").collect()
}

fn clock(time: f64, hours_ahead: i64) -> String {
    let milliseconds = (START as f64 + time) as i64 * 1000 + 500 + hours_ahead * 3_600_000;
    jiff::Timestamp::from_millisecond(milliseconds).unwrap().strftime("%Y/%m/%d %H:%M:%S%.3f").to_string()
}

fn nvidia(hours_ahead: i64) -> String {
    log("timestamp, index, power.limit [W], power.draw [W], temperature.gpu", |time, gpu, watts| {
        format!("{}, {gpu}, 700.00 W, {watts:.2} W, 50", clock(time, hours_ahead))
    })
}

fn amd() -> String {
    log("timestamp,gpu,vcn_activity,socket_power,power_management", |time, gpu, watts| {
        format!("{},{gpu},\"[0, 0]\",{watts},ENABLED", START as f64 + time)
    })
}

#[test]
fn both_kinds_of_run_get_their_energy_and_an_audit() {
    let made = Made::new();
    assert_eq!(made.agentic().row.get("power_valid"), None);
    made.write(LOG, amd());
    for (aggregate, audit) in [(made.agentic(), "power_validation.json"), (made.fixed(), "power_validation_raw.json")] {
        assert_fields(
            &aggregate.row,
            json!({
                "power_metric_schema_version": 2, "power_valid": 1, "total_gpu_energy_j": 3000.0, "avg_total_gpu_power_w": 300.0,
                "avg_power_w": 150.0, "joules_per_successful_query": 1500.0, "joules_per_input_token": 1.5,
                "joules_per_output_token": 15.0, "joules_per_total_token": 1.363636,
            }),
        );
        assert_fields(
            &made.read(audit),
            json!({"per_gpu_energy_j": {"0": 1000.0, "1": 2000.0}, "per_gpu_sample_counts.0": 16}),
        );
    }
    assert_fields(&made.read("agentic_power_window.json"), json!({"duration": 10.0, "total_input_tokens": 2000}));
}

#[test]
fn every_form_of_the_log_gives_the_same_energy() {
    let (made, nvidia) = (Made::new(), nvidia(0));
    let (header, rows) = nvidia.split_once('\n').unwrap();
    let other = |time_text: fn(f64) -> String| {
        log("Time,GPU,Power", |time, gpu, watts| format!("{},{gpu},{watts}", time_text(time)))
    };
    for form in [
        nvidia.clone().into_bytes(),
        nvidia.replace("power.limit", "module.power.draw.average").into(),
        utf16(&nvidia.replace(", ", "\t").replace('\n', "\r\n")),
        nvidia.replace(", ", ";").replace(".00", ",00").replace('\n', "\r").into(),
        format!("'CTRL' + 'C' to stop watching output:\n\n{header}\n{header}\n,,\n{rows}2027/01/1").into(),
        format!("{header}\n{}\n{rows}", rows.lines().rev().collect::<Vec<_>>().join("\n")).into(),
        nvidia.replacen("100.00 W", "[N/A]", 2).replacen(", 50", ",\"50", 1).into(),
        other(|time| ((START as f64 + time) * 1000.0).to_string()).into(),
        other(|time| clock(time, 2).replace('/', "-").replace(' ', "T") + "+02:00").into(),
    ] {
        made.write(LOG, &form);
        let aggregate = made.agentic();
        assert_eq!(
            aggregate.row["total_gpu_energy_j"],
            3000.0,
            "{:?}\n{}",
            aggregate.warnings,
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn a_last_sample_that_is_cut_within_its_watts_is_not_read_as_fewer() {
    let made = Made::new();
    let whole =
        log("timestamp, index, power.draw [W]", |time, gpu, watts| format!("{}, {gpu}, {watts} W", clock(time, 0)));
    // This sample is the one that closes the window.
    let end = whole.find("255 W").unwrap();
    made.write(LOG, &whole[..end + "255 W".len()]);
    assert_eq!(made.agentic().row["total_gpu_energy_j"], 3000.0);
    made.write(LOG, &whole[..end + "25".len()]);
    assert_eq!(made.agentic().row["power_valid"], 0);
}

#[test]
fn local_times_are_those_of_the_runs_machine() {
    let made = Made::new();
    made.write(LOG, nvidia(-8));
    made.patch(SUMMARY, json!({"start_time": "2027-01-15T00:00:00", "end_time": "2027-01-15T00:00:10"}));
    assert_eq!(made.agentic().row["total_gpu_energy_j"], 3000.0);
    for (offset, warnings) in
        [("-0800\n", vec![]), ("-08:00", vec![]), ("+0000", vec!["time_zone_mismatch"]), ("PST", vec!["power_invalid"])]
    {
        made.write(OFFSET, offset);
        assert_eq!(codes(&made.agentic().warnings), warnings, "{offset}");
    }
}

#[test]
fn a_flawed_log_gives_no_figure_and_fails_only_on_demand() {
    let amd = amd();
    let without = |times: &[&str]| {
        amd.lines().filter(|line| !times.iter().any(|time| line.contains(time))).collect::<Vec<_>>().join("\n")
    };
    for (log, reason, detail) in [
        (String::new(), "telemetry_file_empty", "is empty"),
        (amd.replace("socket_power", "clock"), "power_column_missing", "no column"),
        (amd.replace("gpu,", "slot,"), "gpu_identity_column_missing", "no column"),
        (amd.replace("03.5,1", "03.5,"), "gpu_identity_missing", "csv:21"),
        (amd.replace(",185,", ",N/A,"), "invalid_power_sample", "csv:21: \"N/A\""),
        (amd.replace(",185,", ",\"185,5\","), "invalid_power_sample", "185,5"),
        (amd.replace(',', "\t").replace("\t185", "\t1,185"), "invalid_power_sample", "1,185"),
        (amd.replace(",100,", ",0,"), "zero_energy", "GPU 0 reads 0 W"),
        (amd.replace(",185,", ",1e308,"), "invalid_power_sample", "1e308"),
        (amd.replace("1800000003.5", "01/15/2027 08:00"), "invalid_timestamp_sample", "csv:20"),
        (without(&[",1,"]), "expected_gpu_count_mismatch", "has 1 GPU(s) and the deployment 2"),
        (without(&["02.5", "03.5", "04.5"]), "sampling_gap_exceeded", "gap of 4.0 s"),
        (without(&["1799999"]), "benchmark_window_not_bracketed", "just before"),
        (nvidia(5), "no_usable_power_samples", "+5.0 h"),
    ] {
        let mut made = Made::new();
        made.write(LOG, log);
        let aggregate = made.agentic();
        assert_eq!(made.read("power_validation.json")["reasons"], json!([reason]));
        assert_eq!((&aggregate.row["power_valid"], aggregate.row.get("avg_power_w")), (&json!(0), None));
        assert!(
            aggregate.failures.is_empty() && aggregate.warnings[0].message.contains(detail),
            "{:?}",
            aggregate.warnings
        );
        made.agentic.power = Demand::Required;
        assert_eq!(codes(&made.agentic().failures), ["power_invalid"]);
    }
}

#[test]
fn a_flawed_window_gives_no_figure() {
    let mut made = Made::new();
    made.fixed.power = Demand::Required;
    assert_eq!(codes(&made.fixed().failures), ["power_invalid"]);
    made.write(LOG, amd());
    made.patch("raw.json", json!({"duration": 10.6, "total_output_tokens": 0}));
    made.fixed();
    assert_eq!(
        made.read("power_validation_raw.json")["reasons"],
        json!(["benchmark_duration_mismatch", "invalid_output_token_count"])
    );
    let mut uncounted = record(0, 1000, 1.0);
    uncounted["metrics"]["input_sequence_length"] = Value::Null;
    made.write_records(&[uncounted, record(0, 1000, 1.0)]);
    made.agentic();
    assert_eq!(made.read("power_validation.json")["reasons"], json!(["incomplete_token_accounting"]));
}

#[test]
fn amds_energy_counters_check_the_whole_log() {
    let made = Made::new();
    made.write(LOG, amd());
    let check = || (made.fixed(), made.read("power_validation_raw.json")["accumulator_check"].clone()).1;
    made.write("gpu_metrics_energy_start.csv", "gpu,total_energy_consumption\n0,500\n1,500\n");
    assert_eq!(check(), json!({"available": false, "reason": "missing_end_snapshot"}));
    made.write("gpu_metrics_energy_end.csv", "gpu,total_energy_consumption\n0,3300\n1,N/A\n");
    assert_fields(
        &check(),
        json!({
            "integrated_stream_j": 2100.0, "relative_error": 0.25, "within_tolerance": false, "unmatched_gpus": ["1"], "stream_span_s": 21.0,
        }),
    );
    assert_eq!(made.fixed().row["power_valid"], 1);
}

#[test]
fn an_audit_that_cannot_be_written_does_not_lose_the_row() {
    let made = Made::new();
    made.write("power_validation_raw.json/in-the-way", "");
    let warnings = tracemill_aggregate::fixed(&made.fixed).unwrap().write(&made.path("row.json")).unwrap();
    assert_eq!((codes(&warnings), &made.read("row.json")["conc"]), (vec!["audit_not_saved"], &json!(1)));
}

const MANIFEST: &str = "power/manifest.json";
const SAMPLES: &str = "power/samples.csv";

fn with_package() -> Made {
    let mut made = Made::new();
    made.fixed.deployment = split(workers(1, 1), workers(1, 1));
    let device =
        |host: &str, role: &str| json!({"hostname": host, "gpu_index": 0, "assignments": [{"worker_role": role}]});
    made.write(MANIFEST, json!({
        "schema_version": 1, "producer": "srt-slurm.dcgm-power", "source_metric": "DCGM_FI_DEV_POWER_USAGE", "unit": "W",
        "power_scope": "gpu_device_board_as_reported_by_dcgm", "timestamp_source": "head_node_unix_clock",
        "status": "complete", "publication_valid": true, "producer_git_commit": "abc",
        "expected_devices": [device("n1", "decode"), device("n0", "prefill")],
    }).to_string());
    let header = "schema_version,timestamp_unix,scrape_seq,hostname,gpu_index,gpu_uuid,power_w";
    made.write(
        SAMPLES,
        log(header, |time, gpu, watts| format!("1,{},0,n{gpu},0,GPU-{gpu},{watts}", START as f64 + time)),
    );
    made.write("power/windows/w.json", made.read("raw.json").to_string());
    made.patch("power/windows/w.json", json!({"status": "completed"}));
    made
}

#[test]
fn a_package_from_several_nodes_gives_each_roles_energy() {
    assert_fields(
        &with_package().fixed().row,
        json!({
            "total_gpu_energy_j": 3000.0, "prefill_gpu_energy_j": 1000.0, "decode_avg_power_w": 200.0,
            "prefill_joules_per_input_token": 0.5, "decode_joules_per_output_token": 10.0,
        }),
    );
}

#[test]
fn a_package_reads_the_same_with_decimal_points_and_stray_files() {
    let made = with_package();
    let clean = made.fixed().row;
    for (file, old, new) in [(MANIFEST, ":0,", ":0.0,"), (MANIFEST, ":1,", ":1.0,"), (SAMPLES, ",0,GPU", ",0.0,GPU")] {
        let text = fs_err::read_to_string(made.path(file)).unwrap();
        assert!(text.contains(old));
        made.write(file, text.replace(old, new));
    }
    made.write("power/windows/._w.json", b"\0\x05\x16\x07");
    assert_eq!(made.fixed().row, clean);
}

#[test]
fn a_package_that_is_not_this_runs_or_not_sound_gives_no_figure() {
    for (file, old, new, reason) in [
        (MANIFEST, "abc", "def", "producer_commit_mismatch"),
        (MANIFEST, "true", "false", "package_recompute_invalid"),
        (MANIFEST, "\"decode\"", "\"prefill\"", "topology_env_mismatch"),
        (SAMPLES, "GPU-1", "GPU-0", "package_recompute_invalid"),
        (SAMPLES, ",n1,", ",n2,", "package_recompute_invalid"),
        (SAMPLES, ",185", ",-1", "package_recompute_invalid"),
        (SAMPLES, "1799999", "1700000", "benchmark_window_not_bracketed"),
        ("power/windows/w.json", "1800000010", "1800000011", "window_for_result_missing"),
    ] {
        let made = with_package();
        made.write(file, fs_err::read_to_string(made.path(file)).unwrap().replace(old, new));
        assert_eq!(made.fixed().row.get("prefill_gpu_energy_j"), None);
        assert_eq!(made.read("power_validation_raw.json")["reasons"], json!([reason]), "{new}");
    }
}
