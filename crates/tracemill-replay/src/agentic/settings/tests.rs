use clap::{Args, FromArgMatches};
use serde_json::json;
use tracemill_workload::datasets::SCENARIO_REPO;

use super::*;
use crate::agentic::body::Field;

const KNOWN: &str = "--public-dataset semianalysis_cc_traces_weka_with_subagents_256k";

fn resolve_with(line: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
    let words = ["profile"].into_iter().chain(line.split_whitespace());
    let matches = Flags::augment_args(clap::Command::new("")).try_get_matches_from(words).map_err(|e| e.to_string())?;
    let variable = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
    Settings::resolve(&Flags::from_arg_matches(&matches).unwrap(), &[], &variable).map_err(|error| error.to_string())
}

fn resolve(line: &str) -> Settings {
    resolve_with(line, &[]).unwrap()
}

fn refusal(line: &str) -> String {
    resolve_with(line, &[]).err().unwrap_or_else(|| panic!("accepted: {line}"))
}

fn seconds(seconds: u64) -> Option<Duration> {
    Some(Duration::from_secs(seconds))
}

#[test]
fn agentx_has_upstreams_defaults_and_so_does_no_scenario() {
    for line in [format!("--scenario agentx {KNOWN}"), "--input-file x".to_owned()] {
        let Settings { schedule, corpus, shape, results, wire, scenario, warnings, .. } = resolve(&line);
        assert_eq!((schedule.duration.as_secs(), schedule.seed, schedule.start_ratios), (3600, 42, (0.25, 0.75)));
        assert_eq!((schedule.pressure, schedule.warmup_grace), (Some(Pressure::RequestsPerLane(10)), seconds(1800)));
        assert_eq!((schedule.trace_idle_cap, schedule.system_idle_cap), (seconds(300), seconds(10)));
        assert_eq!((schedule.failure_threshold, schedule.grace), (Some(0.1), seconds(30)));
        assert_eq!((corpus.filter.max_traces, results.slice), (Some(393), seconds(1)));
        assert!(shape.server_token_counts && shape.is_streaming && shape.cache_bust == CacheBust::FirstTurnPrefix);
        assert_eq!(wire.tcp_user_timeout.as_secs(), 900);
        assert_eq!(scenario.map(|scenario| scenario.overridden), line.contains("agentx").then_some(false));
        assert_eq!(warnings, []);
    }
}

#[test]
fn the_older_scenario_has_its_own_defaults() {
    let line = format!("--scenario inferencex-agentx-mvp {KNOWN}");
    let Settings { schedule, corpus, shape, results, .. } = resolve(&line);
    assert_eq!((schedule.duration.as_secs(), schedule.start_ratios, schedule.max_requests), (1800, (0.0, 1.0), None));
    assert_eq!((schedule.pressure, schedule.trace_idle_cap, schedule.failure_threshold), (None, None, None));
    assert_eq!((corpus.filter.max_traces, results.slice, shape.server_token_counts), (None, None, false));
    assert_ne!(schedule.seed, resolve(&line).schedule.seed);
}

#[test]
fn each_lock_stops_a_scenario_unless_overridden_and_binds_nothing_without_one() {
    for (flags, named) in [
        ("--streaming false", "--streaming"),
        ("--no-streaming", "--streaming"),
        ("--extra-inputs stream:false", "--streaming"),
        ("--extra-inputs ignore_eos:false", "ignore_eos"),
        ("--extra-inputs ignore_eos:0", "ignore_eos"),
        ("--extra-inputs ignore_eos:no", "ignore_eos"),
        ("--cache-bust none", "--cache-bust"),
        ("--system-idle-gap-cap-seconds 9", "--system-idle-gap-cap-seconds"),
        ("--benchmark-duration 899", "--benchmark-duration"),
        ("--ignore-trace-delays", "--ignore-trace-delays"),
        ("--inter-turn-delay-cap-seconds 60", "--inter-turn-delay-cap-seconds"),
        ("--synthesis-max-isl 9", "--synthesis-max-isl"),
        ("--public-dataset semianalysis_cc_traces_weka", "the corpus"),
        ("--public-dataset weka_hf --hf-weka-dataset me/mine", "the corpus"),
    ] {
        assert!(refusal(&format!("--scenario agentx {KNOWN} {flags}")).contains(named), "{flags}");
        let overridden = resolve(&format!("--scenario agentx --unsafe-override {KNOWN} {flags}"));
        assert!(overridden.scenario.unwrap().overridden && overridden.warnings[0].message.contains(named), "{flags}");
        assert_eq!(resolve(&format!("{KNOWN} {flags}")).warnings, []);
    }
}

#[test]
fn locked_values_may_be_spelled_out_and_the_override_alone_changes_nothing() {
    let settings = resolve(&format!(
        "--scenario agentx --unsafe-override --hf-weka-dataset {SCENARIO_REPO} --streaming --benchmark-duration 900 \
         --extra-inputs ignore_eos:true --cache-bust first-turn-prefix --system-idle-gap-cap-seconds 10.0"
    ));
    assert!(!settings.scenario.unwrap().overridden);
}

#[test]
fn all_problems_are_listed_together() {
    let error = refusal("--scenario agentx --input-file x --benchmark-duration 5 --request-rate 2 --concurrency 1,2");
    for named in ["the corpus", "--benchmark-duration", "--request-rate", "tracemill sweep --url"] {
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn foreign_flags_are_ignored_warned_about_or_refused_by_name() {
    let harmless = "--input-file x --max-workers 9 --ui none -vv --log-level debug --tokenizer-trust-remote-code \
                    --endpoint-type chat --custom-dataset-type weka-trace --num-profile-runs 1 --export-level records \
                    --warmup-request-count 5 --no-gpu-telemetry --server-metrics-formats json csv";
    assert_eq!(resolve(harmless).warnings, []);
    for flags in ["--export-level raw", "--gpu-telemetry", "--server-metrics-formats json parquet"] {
        let warnings = resolve(&format!("--input-file x {flags}")).warnings;
        assert!(warnings[0].message.starts_with(flags.split(' ').next().unwrap()));
    }
    for flags in [
        "--endpoint-type completions",
        "--isl 5",
        "--isl-stddev 5",
        "--search-sla a:1",
        "--fixed-schedule",
        "--replay-speedup 2",
        "--config a",
    ] {
        let error = refusal(&format!("--input-file x --unsafe-override {flags}"));
        assert!(error.starts_with(flags.split(' ').next().unwrap()), "{error}");
    }
}

#[test]
fn wrong_values_name_their_flag() {
    for flags in [
        "--concurrency 0",
        "--concurrency -3",
        "--benchmark-duration nan",
        "--trajectory-start-min-ratio 0.9",
        "--warmup-requests-per-lane 1 --agentic-cache-warmup-duration 5",
        "--extra-inputs messages:hello",
        "--extra-inputs nvext:1",
        "--header nocolon",
        "--url ftp://host",
        "--server-metrics host:port",
        "--goodput nonsense:1",
        "--goodput time_to_first_token:fast",
        "--profile-export-prefix ../up",
        "--model a,,b",
    ] {
        let error = refusal(&format!("--input-file x {flags}"));
        assert!(error.contains(flags.split(' ').next().unwrap()), "{flags}: {error}");
    }
    assert!(refusal("--scenario agentx --unsafe-override").contains("--input-file"));
    assert!(refusal("--public-dataset sharegpt").contains("sharegpt"));
}

#[test]
fn a_timed_warmup_replaces_the_default_quota() {
    let line = "--input-file x --agentic-cache-warmup-duration 7 --warmup-grace-period 1 \
                --agentic-warmup-grace-period 2 --benchmark-grace-period inf";
    let schedule = resolve(line).schedule;
    assert_eq!(schedule.pressure, seconds(7).map(Pressure::Duration));
    assert_eq!((schedule.warmup_grace, schedule.grace), (seconds(2), None));
}

#[test]
fn variables_apply_and_a_bad_one_is_named() {
    let variables = [
        ("AIPERF_HTTP_TCP_USER_TIMEOUT", "1500"),
        ("AIPERF_HTTP_X_SMG_ROUTING_KEY_FROM_CORRELATION_ID", "1"),
        ("AIPERF_HTTP_X_SESSION_ID_FROM_CORRELATION_ID", ""),
        ("AIPERF_AGENTX_CONTEXT_OVERFLOW_SUBSTRINGS", r#"["Too Big", ""]"#),
        ("AIPERF_DATASET_WEKA_WORKER_GROUP_MIN", "0"),
        ("AIPERF_METRICS_LIST_BACKEND", "tdigest"),
    ];
    let settings = resolve_with("--input-file x", &variables).unwrap();
    assert_eq!(settings.wire.tcp_user_timeout.as_millis(), 1500);
    assert_eq!(settings.shape.session_headers, ["X-Correlation-ID", "X-SMG-Routing-Key"]);
    assert_eq!(settings.overflow_texts, ["too big"]);
    assert_eq!(settings.corpus.options.detection.worker_group_min, 0);
    let error = resolve_with("--input-file x", &[("AIPERF_HTTP_SSL_VERIFY", "maybe")]).err().unwrap();
    assert_eq!(error, "AIPERF_HTTP_SSL_VERIFY is \"maybe\": expected true or false");
}

fn fields(flags: &str) -> String {
    let text = |field: &Field| match field {
        Field::Text(text) => text.clone(),
        other => format!("<{other:?}>"),
    };
    resolve(&format!("--input-file x {flags}")).shape.template().iter().map(text).collect()
}

#[test]
fn extra_inputs_go_before_ignore_eos_and_replace_built_in_fields() {
    assert_eq!(
        fields(r#"--extra-inputs a:1 --use-legacy-max-tokens --extra-inputs {"stream_options":{"b":2},"model":"m"}"#),
        r#","model":"m","stream":true,"max_tokens":<OutputLimit>,"a":1,"stream_options":{"b":2,"include_usage":true},"ignore_eos":true}"#
    );
    assert_eq!(
        fields(r#"--use-server-token-count false --use-dynamo-conv-aware-routing --extra-inputs {"nvext":{"a":1}}"#),
        r#","model":<Model>,"stream":true,"max_completion_tokens":<OutputLimit>,"nvext":{"a":1,"session_control":<SessionControl>},"ignore_eos":true}"#
    );
}

#[test]
fn a_probe_keeps_the_users_fields_but_not_their_limits() {
    let shape = resolve("--input-file x --extra-inputs top_k:3 max_completion_tokens:9000 min_tokens:9000").shape;
    assert_eq!(shape.stated_limit(5), Some(9000));
    let expected = json!({
        "messages": [{"role": "user", "content": "p"}], "model": "m", "stream": true, "max_completion_tokens": 16,
        "top_k": 3, "ignore_eos": true, "stream_options": {"include_usage": true},
    });
    assert_eq!(shape.probe("m", "p", 16), expected);
}

#[test]
fn the_lanes_are_split_by_the_tasks_of_a_step_and_not_of_a_job() {
    let share = |flags: &str, variables: &[(&str, &str)]| {
        let settings = resolve_with(&format!("--input-file x --concurrency 8 {flags}"), variables)?;
        Ok::<_, String>((settings.tasks.share.task, settings.tasks.share.tasks))
    };
    let step = [("SLURM_NTASKS", "4"), ("SLURM_PROCID", "2"), ("SLURM_STEP_NUM_TASKS", "3")];
    assert_eq!(share("", &step), Ok((2, 3)));
    assert_eq!(share("", &step[..2]), Ok((0, 1)));
    assert_eq!(share("--tasks 1", &step), Ok((0, 1)));
    assert_eq!(share("--tasks 2 --task-index 1", &[]), Ok((1, 2)));
    for wrong in ["--tasks 2", "--tasks 2 --task-index 2", "--tasks 9 --task-index 0", "--task-index 1"] {
        assert!(share(wrong, &step).unwrap_err().contains("--tasks"), "{wrong}");
    }
}
