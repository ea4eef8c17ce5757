//! Presets, scripts and srtctl. Each program that needs a GPU or a cluster is a stand-in with its documented interface.

use serde_json::Value;
use tracemill_sim::Server;

use super::curve::{SHORT_REPLAY, fast_server, write_traces};
use super::rig::{LAUNCHER, MASTER, Rig, entry, fixed};
use crate::support::read_json;

const SPECULATIVE: &str = "agentic-coding: [{search-space: [{tp: 4, ep: 4, dp-attn: true, spec-decoding: mtp, kv-offloading: none, conc-list: [16]}]}]";
const GOLDEN: (&str, &str) = ("golden_al_distribution/owl_mtp.yaml", "owl: {thinking_on: {3: 2.49}}");

fn only_job(rig: &Rig, flags: &str) -> Value {
    let plan = rig.json(&format!("sweep full-sweep --dry-run {flags}"), 0);
    assert_eq!(plan["jobs"].as_array().expect("a list").len(), 1, "{plan}");
    plan["jobs"][0].clone()
}

fn multi_node(scenario: &str) -> String {
    entry("owl", "dynamo-vllm", scenario).replace("multinode: false", "multinode: true")
}

fn item(levels: &str, settings: &str) -> String {
    let pools = format!(
        "prefill: {{num-worker: 1, tp: 8, ep: 1, dp-attn: false, additional-settings: [{settings}]}}, decode: {{num-worker: 0, tp: 8, ep: 1, dp-attn: false}}"
    );
    format!("search-space: [{{conc-list: [{levels}], spec-decoding: mtp, {pools}}}]")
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
fn a_script_gets_its_environment_and_an_old_result_does_not_count() {
    let (rig, server) = (Rig::with(&entry("owl", "vllm", &fixed("2")), ""), Server::start(fast_server()).unwrap());
    let script = "benchmarks/single_node/fixed_seq_len/owl_fp8_h200.sh";
    let load = format!(
        "\"$TRACEMILL\" bench --url {} --tokenizer builtin --max-concurrency $CONC --random-input-len $ISL \
         --random-output-len $OSL --num-prompts $TP --result-filename $RESULT_FILENAME.json",
        server.url()
    );
    rig.write(script, &load);
    rig.sweep("", 0);
    let row = &read_json(rig.path("out/results_bmk/agg_bmk.json"))[0];
    assert_eq!((&row["conc"], &row["isl"], &row["tp"]), (&2.into(), &64.into(), &2.into()));

    let files = rig.points()[0]["paths"][0].as_str().unwrap().to_owned();
    rig.write(&format!("{}.json", files.trim_start_matches("fixed_")), &rig.read(&format!("out/{files}/result.json")));
    rig.write(script, "true");
    rig.sweep("--resume", 1);
    assert_eq!(rig.states(), ["failed no_result"]);
    assert!(!rig.path("out/results_bmk/agg_bmk.json").exists());
}

#[test]
fn a_recipe_goes_through_srtctl_and_the_jobs_final_state_is_read() {
    let scenario = format!("agentic-coding: [{{{}}}]", item("1, 2", "CONFIG_FILE=recipes/r.yaml:override_big"));
    let (mut rig, server) = (Rig::with(&multi_node(&scenario), ""), Server::start(fast_server()).unwrap());
    let recipe = r#"
base:
  name: r
  resources: {agg_nodes: 1, agg_workers: 1}
  backend: {vllm_config: {aggregated: {speculative-config: '{"num_speculative_tokens": 3}'}}}
  benchmark: {type: custom, concurrencies: 1x2x4}
override_big: {resources: {agg_nodes: 2}}
"#;
    rig.write("benchmarks/multi_node/srt-slurm-recipes/r.yaml", recipe);
    rig.write(GOLDEN.0, GOLDEN.1);
    write_traces(&rig);
    rig.variables.push(("SRT_FRONTEND_PORT", server.address().port().to_string()));
    // The job measures its first concurrency only, and then ends in the state that the file `state` names.
    let srtctl = format!(
        r#"cp "$3" submitted.yaml
mkdir -p "$5/7/logs"
echo "the orchestrator's last words" >"$5/7/logs/sweep_7.log"
SRT_FRONTEND_HOST=127.0.0.1 SERVED_MODEL_NAME={} CONC_LIST=$CONC RESULT_DIR="$5/7/logs/agentic" \
    INFMAX_CONTAINER_WORKSPACE=$INFMAX_WORKSPACE "$TRACEMILL" sweep point {SHORT_REPLAY} >&2
echo "{{\"status\": \"submitted\", \"slurm_job_id\": \"7\", \"output_dir\": \"$5/7\"}}""#,
        fast_server().models[0]
    );
    rig.program("srtctl", &srtctl);
    rig.program("squeue", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1");
    rig.program("sacct", "cat state");
    rig.program("scancel", "");
    rig.write("state", "NODE_FAIL");
    rig.sweep("--no-evals --chunk-size 2", 1);
    assert_eq!(rig.states(), ["succeeded", "failed node_lost"]);
    assert_eq!(rig.points()[1]["excerpt"][0], "the orchestrator's last words");
    let submitted = rig.read("submitted.yaml");
    assert!(
        ["name: r_big", "agg_nodes: 2", "concurrencies: 1x2\n", "2.49"].iter().all(|text| submitted.contains(text)),
        "{submitted}"
    );

    rig.write("state", "COMPLETED");
    rig.sweep("--no-evals --chunk-size 2 --resume", 0);
    assert!(rig.read("submitted.yaml").contains("concurrencies: \"2\"\n"));
    let rows = read_json(rig.path("out/results_bmk/agg_bmk.json"));
    assert_eq!((&rows[0]["conc"], &rows[1]["conc"], &rows[1]["num_prefill_gpu"]), (&1.into(), &2.into(), &8.into()));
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
