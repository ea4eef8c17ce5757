//! The commands of presets and launchers. Each program that needs a GPU or a cluster is a stand-in.

use serde_json::Value;

use super::rig::{GOLDEN, LAUNCHER, MASTER, Rig, entry, fixed, item, multi_node};
use crate::support::read_json;

const SPECULATIVE: &str = "agentic-coding: [{search-space: [{tp: 4, ep: 4, dp-attn: true, spec-decoding: mtp, kv-offloading: none, conc-list: [16]}]}]";

fn only_job(rig: &Rig, flags: &str) -> Value {
    let plan = rig.json(&format!("sweep full-sweep --dry-run {flags}"), 0);
    assert_eq!(plan["jobs"].as_array().expect("a list").len(), 1, "{plan}");
    plan["jobs"][0].clone()
}

#[test]
fn presets_force_the_golden_length_except_in_evals() {
    let vllm = r#"['--speculative-config', '{"num_speculative_tokens": 3}']"#;
    let cases = [
        ("vllm", vllm, "--data-parallel-size 4 --enable-expert-parallel", r#"\"synthetic_acceptance_length\":2.49"#),
        (
            "sglang",
            "['--speculative-num-steps=3']",
            "--tp-size 4 --ep-size 4 --enable-dp-attention --dp-size 4",
            "SGLANG_SIMULATE_ACC_LEN=2.49",
        ),
    ];
    for (engine, args, sizes, forced) in cases {
        let rig =
            Rig::with(&entry("owl", engine, SPECULATIVE), &format!("[[sweep.launcher]]\nspeculative-args = {args}"));
        assert!(rig.sweep("--dry-run --no-evals", 1).stderr.contains("no golden acceptance length for 3"));
        rig.write(GOLDEN.0, GOLDEN.1);
        let throughput = only_job(&rig, "--no-evals").to_string();
        assert!(throughput.contains(sizes) && throughput.contains(forced), "{throughput}");
        let eval = only_job(&rig, "--all-evals").to_string();
        assert!(eval.contains("lm_eval") && !eval.contains("synthetic") && !eval.contains("SIMULATE"), "{eval}");
        assert!(!rig.path("out").exists());
    }
}

#[test]
fn a_forced_length_must_reach_the_container() {
    let launcher = "[[sweep.launcher]]\nprefix = ['docker', 'run']\nspeculative-args = ['--speculative-num-steps=3']";
    let rig = Rig::with(&entry("owl", "sglang", SPECULATIVE), launcher);
    rig.write(GOLDEN.0, GOLDEN.1);
    assert!(rig.sweep("--dry-run", 1).stderr.contains("SGLANG_SIMULATE_ACC_LEN would not reach its container"));
    rig.edit("tracemill.toml", "'run'", "'run', '--env-file', '{env_file}'");
    rig.program("docker", "cp \"$4\" passed");
    rig.sweep("", 1);
    assert!(rig.read("passed").contains("\nSGLANG_SIMULATE_ACC_LEN=2.49\n"));
}

#[test]
fn settings_that_would_mislead_skip_their_points() {
    let one = entry("owl", "sglang", SPECULATIVE).replace("spec-decoding: mtp, ", "");
    let two = multi_node(&format!("fixed-seq-len: [{{isl: 64, osl: 8, {}}}]", item("1", "'BASH_ENV=$(x)'")));
    for (master, settings, flags, message) in [
        (&one, "prefix = ['env', 'SGLANG_SIMULATE_ACC_LEN=3']", "--all-evals", "would spoil an eval"),
        (
            &one,
            r#"command = ['sh', '-c', 'serve --speculative-config {{"rejection_sample_method": "synthetic"}}']"#,
            "--all-evals",
            "inside other text",
        ),
        (&one, "agentic-args = ['--url=127.0.0.1:9']", "", "the sweep sets --url"),
        (&one, "slurm-args = ['--clusters=other']", "--executor slurm", "another cluster"),
        (&two, "command = ['bash', 'server.sh']", "", "bash would run the value of BASH_ENV"),
    ] {
        let rig = Rig::with(master, &format!("[[sweep.launcher]]\n{settings}"));
        let printed = rig.sweep(&format!("--dry-run {flags}"), 1).stderr;
        assert!(printed.contains(message), "{printed}");
    }
    let rig = Rig::with(&one, "[[sweep.launcher]]\nagentic-args = ['--model=elk']");
    let replay = only_job(&rig, "--no-evals")["commands"][1].to_string();
    assert!(replay.contains("--model=elk") && !replay.contains("--model=owl"), "{replay}");
}

#[test]
fn a_fast_sweep_shortens_replays_only() {
    let rig = Rig::with(&entry("owl", "sim", &format!("{}\n    {SPECULATIVE}", fixed("1"))), "");
    let [usual, fast] = ["", "--agentx-fast"].map(|flag| rig.json(&format!("sweep full-sweep --dry-run {flag}"), 0));
    assert_eq!(usual["jobs"][0], fast["jobs"][0]);
    let replay = fast["jobs"][1].to_string();
    let signs = ["--benchmark-duration 1200 --warmup-requests-per-lane=1", "DURATION=1200", "EXPERIMENTAL_FAST=1"];
    assert!(signs.iter().all(|sign| replay.contains(sign)), "{replay}");
}

#[test]
fn points_that_differ_only_in_their_image_or_their_launcher_are_all_stored() {
    let [owl, elk, fox] = ["owl", "elk", "fox"].map(|key| entry(key, "vllm", &fixed("1")));
    let master = owl + &elk.replace(":v1", ":v2") + &fox;
    let rig = Rig::with(&master, &format!("{LAUNCHER}keys = ['fox']\n{LAUNCHER}"));
    rig.sweep("-j 3", 0);
    assert_eq!(rig.stored("", "conc"), [1, 1, 1]);
}

#[test]
fn a_value_from_a_config_is_never_shell_text() {
    let rig =
        Rig::with(&entry("owl", "vllm", &fixed("1")), "[[sweep.launcher]]\ncommand = ['printf', '<%s>', '{image}']");
    rig.write(MASTER, &rig.read(MASTER).replace("acme/engine:v1", "\"a; touch made $(touch made) {port}\""));
    rig.sweep("", 1);
    assert_eq!(rig.points()[0]["excerpt"][0], "<a; touch made $(touch made) {port}>");
    rig.write("tracemill.toml", "[[sweep.launcher]]\ncommand = ['sh', '-c', 'echo {image}']");
    assert!(rig.sweep("--resume", 1).stderr.contains("write \"$IMAGE\" there"));
    assert!(!rig.path("made").exists());
}

#[test]
fn slurm_jobs_get_their_nodes_from_the_topology() {
    let settings = format!(
        "[sweep]\ntime-limit-seconds = 90\n[sweep.slurm]\nclient-node = true\nargs = ['--partition={{precision}}']\n{LAUNCHER}"
    );
    let rig = Rig::with(&multi_node(&format!("fixed-seq-len: [{{isl: 64, osl: 8, {}}}]", item("1, 2", ""))), &settings);
    let job = only_job(&rig, "--executor slurm");
    let sbatch = job["sbatch"].as_str().unwrap();
    assert!(sbatch.contains("--nodes=3 --gres=gpu:4 --time=2") && sbatch.contains("--partition=fp8"), "{sbatch}");
    assert!(job["commands"][1].as_str().unwrap().contains("--relative=2 ${TRACEMILL} bench --max-concurrency 1 "));
}

#[test]
fn power_is_sampled_on_the_servers_gpus() {
    let mut rig = Rig::new("1");
    rig.variables.push(("CUDA_VISIBLE_DEVICES", "4,5,6".to_owned()));
    // It writes the samples of three minutes at once, so that no load on the machine leaves a gap.
    let sampler = r#"for last; do :; done
echo 'timestamp, index, power.draw [W]'
gpus=$(echo "$last" | tr , ' ') now=$(date +%s)
for second in $(seq $((now - 60)) $((now + 120))); do
    for gpu in $gpus; do echo "$second, $gpu, ${gpu}00.00 W"; done
done"#;
    rig.program("nvidia-smi", sampler);
    rig.sweep("", 0);
    let row = &read_json(rig.path("out/results_bmk/agg_bmk.json"))[0];
    assert_eq!(row["avg_power_w"], 450.0, "{row}");
}

#[test]
fn a_sampler_that_fails_gives_way_to_the_next_and_lost_power_is_noted() {
    let rig = Rig::new("1");
    rig.edit("tracemill.toml", "[[sweep.launcher]]", "[[sweep.launcher]]\nenv.TZ = 'JST-9'");
    rig.program("nvidia-smi", "echo no driver; exit 9");
    rig.program("amd-smi", "echo $TZ >\"${0%/*}/zone\"; exit 1");
    rig.sweep("", 0);
    assert_eq!(rig.read("bin/zone"), "JST-9\n");
    assert!(rig.read("out/summary.md").contains("power_invalid"), "{}", rig.read("out/summary.md"));
    assert!(rig.read("out/summary.md").lines().all(|line| line.matches("simulated").count() < 2));
}

#[test]
fn a_server_behind_a_wrapper_has_its_time_to_stop() {
    let rig = Rig::with(
        &entry("owl", "vllm", &super::rig::fixed("1")),
        "[[sweep.launcher]]\ncommand = ['wrapper', '{port}']",
    );
    let server = "\"$TRACEMILL\" sim --model owl --port $1 --fixed-pace --bytes-per-token 4";
    rig.program("wrapper", &format!("(trap 'sleep 4; echo clean >down; exit' TERM; {server} & wait) & wait"));
    rig.sweep("", 0);
    assert_eq!(rig.read("down"), "clean\n");
}
