//! `tracemill bench` against the simulated engine, and against a real llama-server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tracemill_sim::{Config, Counting, Counts, Fault, Faults, Log, Pace, Server, Timing};

use crate::support::{Ran, component, read_json, run, shared, tracemill};

const TEMPLATE: &str = "start {% for message in messages %}{{ message.content }}{% endfor %} \"end\"\nanswer";

/// A server and a folder with a tokenizer. For both, a token is a word between spaces.
struct Rig {
    server: Server,
    dir: tempfile::TempDir,
}

fn config() -> Config {
    let hash = |word: &str| word.bytes().fold(0, |hash: u32, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let counting = Counting::Exact(Arc::new(move |text| Ok(text.split_whitespace().map(hash).collect())));
    Config { timing: Timing::Fixed(Pace::default()), counting, ..Config::default() }
}

fn paced(ttft_ms: u64, gap_ms: u64, tokens_per_chunk: u32) -> Config {
    let [ttft, gap] = [ttft_ms, gap_ms].map(Duration::from_millis);
    Config { timing: Timing::Fixed(Pace { ttft, gap, tokens_per_chunk, max_chunks: None }), ..config() }
}

fn faulty(rule: &str) -> Config {
    Config { faults: Faults { rules: vec![rule.parse().unwrap()], ..Faults::default() }, ..config() }
}

impl Rig {
    fn new(config: Config) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let words = ('a'..='z').flat_map(|first| ('a'..='z').map(move |second| format!("{first}{second}")));
        let vocab: Value = ["?".to_owned()].into_iter().chain(words).zip(0..).collect();
        let model = json!({"type": "WordLevel", "vocab": vocab, "unk_token": "?"});
        let tokenizer = json!({"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model});
        fs_err::write(dir.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
        fs_err::write(dir.path().join("chat_template.jinja"), TEMPLATE).unwrap();
        let log = Log { headers: true, bodies: true, ..Log::at(dir.path().join("log.jsonl")) };
        Self { server: Server::start(Config { log: Some(log), ..config }).unwrap(), dir }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Later flags replace these.
    fn command(&self, flags: &str) -> Command {
        let mut command = tracemill();
        command.current_dir(&self.dir).args(["bench", "--base-url", &self.server.url()]);
        let usual = "--model sim --tokenizer . --random-input-len 50 --random-output-len 8 --num-prompts 20 \
                     --max-concurrency 4 --ignore-eos --result-filename raw.json";
        command.args(usual.split_whitespace().chain(flags.split_whitespace()));
        command
    }

    #[track_caller]
    fn bench(&self, flags: &str, status: i32) -> (Value, Ran) {
        let ran = run(&mut self.command(flags)).expect_status(status);
        (read_json(self.path("raw.json")), ran)
    }

    /// Returns once the measured phase has begun.
    fn spawn(&self, flags: &str) -> Child {
        let mut child = self.command(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with("measuring")));
        child
    }

    fn wait_for_requests(&self, count: usize) {
        let logged = || fs_err::read_to_string(self.path("log.jsonl")).unwrap().lines().count();
        assert!((0..6000).any(|_| logged() >= count || (std::thread::sleep(Duration::from_millis(10)), false).1));
    }

    /// The server's counts, and its log in the order of arrival.
    fn stop(self) -> (Counts, Vec<Value>) {
        let counts = self.server.stop();
        let log = fs_err::read_to_string(self.dir.path().join("log.jsonl")).unwrap();
        let mut log: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        log.sort_by_key(|request| request["number"].as_u64());
        (counts, log)
    }
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(number).collect()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

/// Less the one that a busy machine can rightly cause.
fn warnings(result: &Value) -> Vec<&str> {
    let codes = result["tracemill"]["warnings"].as_array().unwrap().iter().map(|each| each["code"].as_str().unwrap());
    codes.filter(|&code| code != "client_bound").collect()
}

/// Sent, succeeded, failed, overflowed and unfinished.
fn accounts(result: &Value) -> [u64; 5] {
    let count = |name| result["tracemill"]["requests"][name].as_u64().unwrap();
    ["sent", "succeeded", "failed", "overflowed", "unfinished"].map(count)
}

const INFERENCEX_FLAGS: &str = "--backend vllm --dataset-name random --random-input-len 1024 --random-output-len 128 \
    --random-range-ratio 0.8 --num-prompts 40 --max-concurrency 4 --request-rate inf --ignore-eos --num-warmups 8 \
    --percentile-metrics ttft,tpot,itl,e2el --save-result --trust-remote-code --tokenizer-mode auto";

#[test]
fn the_inferencex_command_sends_upstreams_requests() {
    let rig = Rig::new(paced(5, 0, 1));
    let (result, ran) = rig.bench(&format!("{INFERENCEX_FLAGS} --no-preflight"), 0);
    assert!(ran.stdout.lines().next().unwrap().ends_with("(simulated server)"), "{}", ran.stdout);
    let totals = ["completed", "total_input_tokens", "total_output_tokens"].map(|key| number(&result[key]));
    assert_eq!((totals, accounts(&result), warnings(&result)), ([40.0, 37068.0, 4512.0], [40, 40, 0, 0, 0], vec![]));

    let (_, log) = rig.stop();
    let (warmup, measured) = log.split_at(8);
    let expected = json!({
        "model": "sim", "prompt": warmup[0]["body"]["prompt"], "temperature": 0.0, "best_of": 1, "max_tokens": 102,
        "logprobs": null, "stream": true, "stream_options": {"include_usage": true}, "ignore_eos": true,
    });
    assert!(warmup.iter().all(|request| request["body"] == expected), "{}", warmup[0]);
    assert_eq!(keys(&warmup[0]["body"]), keys(&expected));
    assert!(warmup.iter().all(|request| number(&request["end_ns"]) <= number(&measured[0]["arrival_ns"])));

    let mut stated: Vec<_> = numbers(&result["input_lens"]).into_iter().zip(numbers(&result["output_lens"])).collect();
    let mut seen: Vec<_> =
        measured.iter().map(|each| (number(&each["prompt_tokens"]), number(&each["max_tokens"]))).collect();
    [&mut stated, &mut seen].into_iter().for_each(|lengths| lengths.sort_by(|a, b| a.partial_cmp(b).unwrap()));
    assert_eq!(stated, seen);
    let distinct = |of: fn(&Value) -> String| measured.iter().map(of).collect::<std::collections::HashSet<_>>().len();
    assert_eq!(distinct(|each| each["body"]["prompt"].as_str().unwrap()[..3].to_owned()), 40);
    assert_eq!(distinct(|each| each["connection"].to_string()), 40);
    let open_at = |at| {
        log.iter().filter(|each| (number(&each["arrival_ns"])..number(&each["chunks_ns"][0])).contains(&at)).count()
    };
    assert!((2..=4).contains(&log.iter().map(|each| open_at(number(&each["arrival_ns"]))).max().unwrap()));
}

#[test]
#[ignore = "needs ../shared"]
fn the_result_has_the_fields_and_the_lengths_of_upstreams() {
    let (result, _) = Rig::new(config()).bench(INFERENCEX_FLAGS, 0);
    let upstream = read_json(shared("expected/run/fixed/raw.json"));
    assert_eq!(keys(&result), [keys(&upstream), vec!["tracemill"]].concat());
    for (key, expected) in upstream.as_object().unwrap() {
        match key.as_str() {
            "date" => assert_eq!(result[key].as_str().unwrap().len(), expected.as_str().unwrap().len()),
            "model_id" | "tokenizer_id" => assert!(result[key].is_string()),
            _ if expected.is_f64() && key != "burstiness" => assert!(result[key].is_f64(), "{key}"),
            _ => assert_eq!(&result[key], expected, "{key}"),
        }
    }
}

#[test]
fn the_figures_follow_from_the_details_and_respect_the_servers_pace() {
    let rig = Rig::new(paced(40, 10, 4));
    let flags = "--random-output-len 24 --save-detailed --metric-percentiles 25,99.5 --goodput ttft:60000 --json";
    let (result, ran) = rig.bench(&format!("{flags} --metadata tp=8 args=a=b --no-preflight"), 0);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap(), result);
    assert_eq!((&result["tp"], &result["args"], &result["errors"][0]), (&json!("8"), &json!("a=b"), &json!("")));
    assert_eq!(result["generated_texts"][19], " sim".repeat(24));

    let ttfts = numbers(&result["ttfts"]);
    let gaps: Vec<_> = result["itls"].as_array().unwrap().iter().map(numbers).collect();
    let decodes: Vec<f64> = gaps.iter().map(|gaps| gaps.iter().sum()).collect();
    let e2els: Vec<_> = ttfts.iter().zip(&decodes).map(|(ttft, decode)| ttft + decode).collect();
    assert!(ttfts.iter().all(|&ttft| ttft >= 0.04) && e2els.iter().all(|&e2el| e2el >= 0.09));
    let tpots = decodes.iter().map(|decode| decode / 23.0).collect();
    for (metric, mut seconds) in [("ttft", ttfts), ("tpot", tpots), ("itl", gaps.concat()), ("e2el", e2els)] {
        use tracemill_measure::stats::{mean, percentile, population_std};
        seconds.sort_by(f64::total_cmp);
        let ranked =
            [("median", 50.0), ("p25", 25.0), ("p99.5", 99.5)].map(|(name, p)| (name, percentile(&seconds, p)));
        for (name, expected) in [("mean", mean(&seconds)), ("std", population_std(&seconds))].into_iter().chain(ranked)
        {
            let key = format!("{name}_{metric}_ms");
            assert!((number(&result[&key]) - 1e3 * expected).abs() <= 1e-3, "{key}");
        }
    }
    let duration = number(&result["duration"]);
    let rates = ["request_throughput", "request_goodput:", "output_throughput", "total_token_throughput"];
    assert_eq!(rates.map(|key| (number(&result[key]) * duration).round()), [20.0, 20.0, 480.0, 1480.0]);
    let window = number(&result["benchmark_end_time_unix"]) - number(&result["benchmark_start_time_unix"]);
    assert!(duration >= 5.0 * 0.09 && (window - duration).abs() < 1e-5);
    assert_eq!(warnings(&result), ["multi_token_chunks"]);
    let even = number(&result["tracemill"]["even_chunk_tpot_ms"]["mean"]);
    assert!((even / number(&result["mean_tpot_ms"]) - 23.0 / 20.0).abs() < 1e-9);

    let (result, _) = rig.bench("--goodput ttft:60000 e2el:1 --percentile-metrics itl", 0);
    assert!(result["request_goodput:"] == 0.0 && result.get("mean_ttft_ms").is_none() && result.get("ttfts").is_none());
}

#[test]
fn chat_and_templates_keep_the_stated_length() {
    let rig = Rig::new(config());
    rig.bench("--backend openai-chat --num-prompts 1 --no-preflight", 0);
    rig.bench("--use-chat-template --num-prompts 1 --no-preflight --random-prefix-len 7", 0);
    let (_, log) = rig.stop();
    let chat = &log[0]["body"];
    assert_eq!((&log[0]["path"], &log[0]["prompt_tokens"]), (&json!("/v1/chat/completions"), &json!(50)));
    assert_eq!(
        keys(chat),
        ["model", "messages", "temperature", "max_completion_tokens", "stream", "stream_options", "ignore_eos"]
    );
    assert_eq!(chat["messages"][0]["content"][0]["type"], "text");
    let prompt = log[1]["body"]["prompt"].as_str().unwrap();
    assert!(
        prompt.starts_with("start ") && prompt.ends_with(" \"end\"\nanswer") && log[1]["prompt_tokens"] == 57,
        "{prompt}"
    );
}

#[test]
fn a_rate_spaces_the_requests_as_numpy_would() {
    let rig = Rig::new(config());
    let (result, _) = rig.bench("--request-rate 100 --burstiness 4 --max-concurrency 0 --no-preflight", 0);
    assert_eq!((&result["request_rate"], &result["burstiness"]), (&json!(100.0), &json!(4.0)));
    // The sums of the first 10, 19 and 20 gaps that NumPy draws for this seed and vocabulary.
    let (_, log) = rig.stop();
    let arrival = |index: usize| number(&log[index]["arrival_ns"]) / 1e9 - number(&result["benchmark_start_time_unix"]);
    assert!(arrival(10) >= 0.106 && arrival(19) >= 0.186 && number(&result["duration"]) >= 0.197);
}

#[test]
fn under_each_fault_the_run_ends_and_its_counts_equal_the_servers() {
    for fault in Fault::ALL {
        let rig = Rig::new(faulty(&format!("{}:every=5", fault.name())));
        let timeout = if fault == Fault::Stall { "--request-timeout-seconds 3" } else { "" };
        let (result, ran) = rig.bench(&format!("--no-preflight --save-detailed {timeout}"), 1);
        let expected = if fault == Fault::Overflow { [20, 16, 0, 4, 0] } else { [20, 16, 4, 0, 0] };
        assert_eq!(accounts(&result), expected, "{fault:?}");
        assert!(ran.stdout.starts_with("FAILED: 4 of 20 requests failed"), "{}", ran.stdout);
        let failed = numbers(&result["output_lens"]).into_iter().zip(result["errors"].as_array().unwrap());
        assert_eq!(failed.filter(|&(tokens, error)| tokens == 0.0 && error != "").count(), 4);
        assert_eq!(
            (&result["tracemill"]["errors"][0]["count"], warnings(&result)),
            (&json!(4), vec!["requests_failed"])
        );
        let (counts, _) = rig.stop();
        let totals =
            ["completed", "total_input_tokens", "total_output_tokens"].map(|key| result[key].as_u64().unwrap());
        assert_eq!((counts.requests, totals), (20, [counts.completed, counts.prompt_tokens, counts.output_tokens]));
    }
}

#[test]
fn five_percent_of_failures_pass_and_a_run_with_no_success_has_a_result() {
    let (result, _) = Rig::new(faulty("500:every=20")).bench("--no-preflight", 0);
    assert_eq!(accounts(&result), [20, 19, 1, 0, 0]);
    let (result, _) = Rig::new(faulty("500")).bench("--num-warmups 2", 1);
    assert_eq!(warnings(&result), ["requests_failed", "warmup_failures", "probe_failed"]);
    assert!(result["mean_ttft_ms"] == 0.0 && result["tracemill"]["time_to_first_text_ms"].is_null());
}

#[test]
fn pooled_connections_survive_a_server_that_closes_them() {
    for closes in [false, true] {
        let rig = Rig::new(Config { close_after_response: closes, ..config() });
        let (result, _) = rig.bench("--connection-reuse-strategy pooled --no-preflight", 0);
        assert_eq!(accounts(&result), [20, 20, 0, 0, 0]);
        let (_, log) = rig.stop();
        let connections: std::collections::HashSet<_> = log.iter().map(|each| each["connection"].as_u64()).collect();
        assert!(log.len() == 20 && if closes { connections.len() == 20 } else { connections.len() <= 4 });
    }
}

#[test]
fn a_server_that_dies_fails_the_rest() {
    let rig = Rig::new(faulty("stall:every=6"));
    let child = rig.spawn("--no-preflight --max-concurrency 1");
    rig.wait_for_requests(5);
    let Rig { server, dir } = rig;
    server.stop();
    Ran::from(child.wait_with_output().unwrap()).expect_status(1);
    assert_eq!(accounts(&read_json(dir.path().join("raw.json"))), [20, 5, 15, 0, 0]);
}

#[test]
fn a_signal_exports_what_has_ended() {
    for (sent, status) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        // Requests 10 and 20 stall, and so hold both slots.
        let rig = Rig::new(faulty("stall:every=10"));
        let child = rig.spawn("--no-preflight --max-concurrency 2 --num-prompts 30 --save-detailed");
        rig.wait_for_requests(18);
        signal(&child, sent);
        let ran = Ran::from(child.wait_with_output().unwrap()).expect_status(status);
        let result = read_json(rig.path("raw.json"));
        let ([sent, succeeded, failed, _, unfinished], block) = (accounts(&result), &result["tracemill"]);
        assert!((17..=18).contains(&succeeded) && failed == 0 && unfinished >= 1, "{block}");
        assert!(sent == succeeded + unfinished && block["not_sent"] == 30 - sent && result["completed"] == succeeded);
        assert!(ran.stdout.starts_with("INTERRUPTED") && block["incomplete"] == true && block["succeeded"] == false);
        assert_eq!(result["errors"][29], "the run was stopped first");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_exports_too_unless_it_is_ignored() {
    for (handling, status) in [("--default-signal=HUP", 129), ("--ignore-signal=HUP", 143)] {
        let rig = Rig::new(faulty("stall:every=10"));
        let bench = rig.command("--no-preflight --max-concurrency 1");
        let mut command = Command::new("env");
        command.arg(handling).arg(bench.get_program()).args(bench.get_args()).current_dir(&rig.dir);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        rig.wait_for_requests(9);
        signal(&child, Signal::SIGHUP);
        if status == 143 {
            // Had the hangup been heard, it would have set the status.
            signal(&child, Signal::SIGTERM);
        }
        Ran::from(child.wait_with_output().unwrap()).expect_status(status);
        assert!(number(&read_json(rig.path("raw.json"))["completed"]) >= 8.0);
    }
}

#[test]
fn a_client_that_is_held_up_says_so() {
    let rig = Rig::new(paced(0, 20, 1));
    let child = rig.spawn("--no-preflight --random-output-len 20 --num-prompts 40 --max-concurrency 8");
    rig.wait_for_requests(1);
    signal(&child, Signal::SIGSTOP);
    std::thread::sleep(Duration::from_millis(1000));
    signal(&child, Signal::SIGCONT);
    let ran = Ran::from(child.wait_with_output().unwrap()).expect_status(0);
    assert!(ran.stdout.starts_with("CLIENT-BOUND"), "{}", ran.stdout);
    assert_eq!(read_json(rig.path("raw.json"))["tracemill"]["client_bound"], true);
}

#[test]
fn doubts_about_the_server_become_warnings() {
    let estimating = Config { counting: Counting::Estimate { bytes_per_token: 0.6 }, ..config() };
    let (result, ran) = Rig::new(estimating).bench("", 0);
    assert_eq!(warnings(&result), ["token_count_mismatch", "tokenizer_mismatch"]);
    assert!(ran.stderr.find("the server counts") < ran.stderr.find("measuring"), "{}", ran.stderr);
    assert!(result["total_input_tokens"] == 1000 && result["tracemill"]["tokens"]["input_by_server"] == 5000);

    let (result, _) = Rig::new(Config { report_usage: false, ..paced(0, 0, 4) }).bench("", 0);
    assert!(result["total_output_tokens"] == 160 && warnings(&result).contains(&"no_usage"), "{result}");

    let (result, _) = Rig::new(Config { honour_ignore_eos: false, ..config() }).bench("", 0);
    assert_eq!(warnings(&result), ["output_below_limit", "ignore_eos_not_honoured"]);

    let (result, _) = Rig::new(Config { max_model_len: 1000, ..config() }).bench("--random-input-len 995", 1);
    assert_eq!(
        (accounts(&result), warnings(&result)),
        ([20, 0, 0, 20, 0], vec!["requests_failed", "context_too_short"])
    );
}

#[test]
fn prompts_that_an_earlier_run_left_in_the_cache_get_a_warning() {
    let rig = Rig::new(Config { timing: Config::default().timing, ..config() });
    // One token, since an engine that is held up sends two in one chunk, which is another warning.
    let flags = "--random-input-len 640 --random-prefix-len 128 --random-output-len 1 --num-warmups 1";
    let runs = [0, 0, 1].map(|seed| rig.bench(&format!("{flags} --seed {seed}"), 0).0);
    assert_eq!(runs.each_ref().map(warnings), [vec![], vec!["prefix_cache_hits"], vec![]]);
    assert!(number(&runs[0]["tracemill"]["tokens"]["cached_by_server"]) >= 20.0 * 128.0);
}

/// A server that answers every request with these parts, and pauses between them.
fn scripted(parts: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut peer in listener.incoming().map_while(Result::ok) {
            let _ = peer.read(&mut [0; 1 << 16]);
            for (index, part) in parts.iter().enumerate() {
                std::thread::sleep(Duration::from_millis(if index > 0 { 1500 } else { 0 }));
                let _ = peer.write_all(part.as_bytes());
            }
        }
    });
    url
}

#[test]
fn an_event_without_text_is_a_token_event_and_the_time_to_text_stands_beside_it() {
    let event = |text: &str| format!("data: {}\n\n", json!({"object": "text_completion", "choices": [{"text": text}]}));
    let start = format!("HTTP/1.1 200 OK\r\n\r\n{}", event(""));
    let usage = "data: {\"choices\":[],\"usage\":{\"completion_tokens\":8}}\n\n";
    let rig = Rig::new(config());
    let bench = |url| rig.bench(&format!("--base-url {url} --num-prompts 1 --no-preflight"), 0).0;

    let result = bench(scripted(vec![start.clone(), event("a").repeat(8) + usage]));
    assert_eq!(warnings(&result), ["blank_first_event"]);
    assert_eq!(result["tracemill"]["time_to_first_text_ms"]["mean"], result["mean_e2el_ms"]);
    assert_eq!(warnings(&bench(scripted(vec![start + usage]))), ["output_without_text"]);
}

#[test]
fn a_buffered_output_gets_a_warning_and_tokens_without_text_do_not() {
    let event = |text: &str| format!("data: {}\n\n", json!({"object": "text_completion", "choices": [{"text": text}]}));
    let (head, usage) = ("HTTP/1.1 200 OK\r\n\r\n", "data: {\"choices\":[],\"usage\":{\"completion_tokens\":20}}\n\n");
    let rig = Rig::new(config());
    let bench = |parts| {
        let flags = "--num-prompts 1 --no-preflight --random-output-len 20 --random-range-ratio 1";
        rig.bench(&format!("--base-url {} {flags}", scripted(parts)), 0).0
    };
    assert_eq!(warnings(&bench(vec![format!("{head}{}{usage}", event(&"a".repeat(20)))])), ["not_streamed"]);
    let blank_tail = vec![format!("{head}{}", event("a").repeat(5)), event("").repeat(15) + usage];
    assert_eq!(warnings(&bench(blank_tail)), [""; 0]);
}

#[test]
fn no_credential_reaches_a_file_or_the_terminal() {
    let secret = "hunter22-secret";
    let rig = Rig::new(Config { api_key: Some(secret.to_owned()), ..config() });
    let echo = scripted(vec![format!("HTTP/1.1 500 {secret}\r\n\r\n{{\"error\":\"bad key {secret}\"}}")]);
    let runs = [
        (format!("--api-key {secret} --metadata note={secret}"), "", 0),
        (String::new(), secret, 0),
        (format!("--api-key={secret} --base-url {echo} --num-prompts 1"), "", 1),
        (
            format!("--base-url {}?key={secret} --num-prompts 1", echo.replace("//", &format!("//me:{secret}@"))),
            "other",
            1,
        ),
        (format!("-H X-Key:{secret} --base-url {echo} --num-prompts 1 --metadata hf_token=hunter23"), "", 1),
    ];
    for (flags, variable, status) in runs {
        let ran =
            run(rig.command(&format!("--save-detailed {flags}")).env("OPENAI_API_KEY", variable)).expect_status(status);
        let written = fs_err::read_to_string(rig.path("raw.json")).unwrap() + &ran.stdout + &ran.stderr;
        assert!(!written.contains("hunter2"), "{flags}: {written}");
    }
}

#[test]
fn a_result_gets_upstreams_name_and_never_replaces_an_earlier_one() {
    let rig = Rig::new(Config { models: vec!["served".to_owned(), "lora".to_owned()], ..config() });
    let flags = "--model org/Big --served-model-name served --lora-modules served lora";
    let (first, _) = rig.bench(flags, 0);
    let (_, ran) = rig.bench(flags, 0);
    assert!(ran.stderr.contains("now raw.json.earlier-1") && read_json(rig.path("raw.json.earlier-1")) == first);

    let mut command = rig.command(&format!("{flags} --result-dir new/folder --request-rate 1000"));
    let arguments: Vec<_> = command
        .get_args()
        .filter(|word| !["--result-filename", "raw.json"].map(Some).contains(&word.to_str()))
        .map(ToOwned::to_owned)
        .collect();
    command = tracemill();
    run(command.current_dir(&rig.dir).args(arguments)).expect_status(0);
    let files: Vec<_> = fs_err::read_dir(rig.path("new/folder")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let name =
        format!("new/folder/vllm-1000.0qps-concurrency4-Big-{}.json", read_json(&files[0])["date"].as_str().unwrap());
    assert_eq!(files, [rig.path(&name)]);
    let (_, log) = rig.stop();
    assert!((15..=45).contains(&log.iter().filter(|each| each["model"] == "lora").count()));
}

#[test]
fn a_result_that_cannot_be_saved_goes_to_stdout() {
    let rig = Rig::new(faulty("stall"));
    let child = rig.spawn("--no-preflight --result-dir out");
    fs_err::create_dir_all(rig.path("out/raw.json")).unwrap();
    signal(&child, Signal::SIGTERM);
    let ran = Ran::from(child.wait_with_output().unwrap()).expect_status(1);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["num_prompts"], 20);
    assert!(ran.stderr.contains("cannot write out/raw.json"), "{}", ran.stderr);
}

#[test]
fn what_cannot_run_is_refused_by_name_before_the_load() {
    let rig = Rig::new(Config { api_key: Some("right".to_owned()), ..config() });
    let refusals = [
        ("--backend tgi", "--backend tgi is not supported"),
        ("--dataset-name sharegpt", "--dataset-name sharegpt is not supported"),
        ("--dataset-path x.json", "--dataset-path is not supported"),
        ("--profile", "--profile is not supported"),
        ("--endpoint /v1/chat/completions", "does not go with --backend vllm"),
        ("--dsv4", "--use-chat-template"),
        ("--random-range-ratio 1.5", "expected a number from 0 to 1"),
        ("--request-rate 0", "--request-rate"),
        ("--request-rate nan", "--request-rate"),
        ("--burstiness -1", "--burstiness"),
        ("--num-prompts 0", "expected a whole number from 1 to 16000000"),
        ("--num-prompts 2.5", "expected a whole number"),
        ("--random-input-len 0", "the prompts would be empty"),
        ("--metric-percentiles 101", "from 0 to 100"),
        ("--percentile-metrics ttft,speed", "expected ttft, tpot, itl or e2el"),
        ("--goodput itl:5", "as in ttft:500"),
        ("--metadata tp", "not KEY=VALUE"),
        ("--result-filename .", "is not a plain file"),
        ("--result-dir tokenizer.json/x", "cannot write the result in"),
        ("--api-key wrong", "refuses the API key"),
        ("--model other", "does not serve the model \"other\""),
        ("--no-preflight --tokenizer ./nowhere", "nowhere"),
        ("--no-preflight --use-chat-template --random-input-len 2", "the chat template alone has 3 tokens"),
    ];
    for (flags, words) in refusals {
        let ran = run(rig.command(flags).env("OPENAI_API_KEY", "right")).expect_status(2);
        assert!(ran.stderr.contains(words) && ran.stdout.is_empty(), "{flags}: {}", ran.stderr);
    }
    assert!(!rig.path("raw.json").exists());
    assert_eq!(rig.stop().0.completed, 0);
}

#[test]
#[ignore = "needs llama-server, and its tokenizer from the hub"]
fn a_real_llama_server_counts_the_stated_lengths() {
    let flags = "--model HuggingFaceTB/SmolLM2-135M-Instruct --served-model-name smol --random-input-len 200 \
                 --random-output-len 8 --random-range-ratio 0.8 --num-prompts 6 --max-concurrency 2 --num-warmups 2 \
                 --ignore-eos --json";
    let variants = ["", "--use-chat-template --connection-reuse-strategy pooled", "--backend openai-chat"];
    for (seed, variant) in variants.into_iter().enumerate() {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracemill"));
        command.args(["bench", "--base-url", &component("TRACEMILL_TEST_LLAMA_URL"), "--seed", &seed.to_string()]);
        let ran = run(command.args(flags.split_whitespace().chain(variant.split_whitespace()))).expect_status(0);
        let result: Value = serde_json::from_str(&ran.stdout).unwrap();
        let tokens = &result["tracemill"]["tokens"];
        assert_eq!((accounts(&result), &tokens["output"]), ([6, 6, 0, 0, 0], &tokens["output_requested"]), "{variant}");
        let added = number(&tokens["input_by_server"]) - number(&tokens["input_by_client"]);
        // For chat the server adds its template, with a system prompt, to each of the six.
        assert_eq!(added, if variant.contains("openai-chat") { 6.0 * 30.0 } else { 0.0 }, "{variant}");
        assert!(result["tracemill"]["simulated"] == false && number(&result["mean_tpot_ms"]) > 0.0);
    }
}

#[test]
fn a_result_becomes_a_row_unless_its_run_failed() {
    let variables = "RESULT_FILENAME=raw RUNNER_TYPE=b200 IMAGE=sim MODEL_PREFIX=dsv4 FRAMEWORK=vllm PRECISION=fp4 \
                     SPEC_DECODING=none DISAGG=false ISL=50 OSL=8 TP=2 EP_SIZE=1 DP_ATTENTION=false";
    for (config, status) in [(paced(1, 1, 1), 0), (faulty("500:every=2"), 1)] {
        let rig = Rig::new(config);
        let (result, _) = rig.bench("--no-preflight", status);
        let variables = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        run(tracemill().current_dir(&rig.dir).args(["aggregate", "fixed"]).envs(variables)).expect_status(status);
        let row = read_json(rig.path("agg_raw.json"));
        assert_eq!(number(&row["tput_per_gpu"]), number(&result["total_token_throughput"]) / 2.0);
        assert_eq!(row["tracemill"]["simulated"], true);
    }
}
