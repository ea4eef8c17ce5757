//! Sweeps with the real llama-server, Slurm and lm-eval, and of InferenceX's own catalog.

use std::collections::BTreeSet;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::curve::write_traces;
use super::evals::LONG;
use super::mock;
use super::rig::{LAUNCHER, Rig, entry, finish, fixed, signal, wait_for};
use crate::support::{component, run, shared};

fn on_slurm(mut rig: Rig) -> Rig {
    rig.variables.push(("SLURM_CONF", component("TRACEMILL_TEST_SLURM_CONF")));
    rig
}

fn slurm(program: &str, args: &[&str]) -> String {
    run(Command::new(program).args(args).env("SLURM_CONF", component("TRACEMILL_TEST_SLURM_CONF"))).stdout
}

/// lm-eval's own GSM8K task on the reference copy of its data.
fn write_task(rig: &Rig) -> String {
    let venv = component("TRACEMILL_TEST_LM_EVAL");
    let python = std::fs::read_dir(format!("{venv}/lib")).expect("a venv").flatten().next().expect("a Python").path();
    let data = ["train", "test"].map(|split| shared(&format!("data/gsm8k/{split}.jsonl")));
    let task = json!({
        "include": python.join("site-packages/lm_eval/tasks/gsm8k/gsm8k.yaml"),
        "task": "gsm8k_local", "dataset_path": "json", "dataset_name": null,
        "dataset_kwargs": {"data_files": {"train": data[0], "test": data[1]}},
    });
    rig.write("task.yaml", &task.to_string());
    format!("{venv}/bin/lm_eval")
}

#[test]
#[ignore = "needs lm-eval and ../shared"]
fn lm_eval_scores_a_known_share() {
    let questions = fs_err::read_to_string(shared("data/gsm8k/test.jsonl")).unwrap();
    let known: Vec<Value> = questions.lines().take(3).map(|line| serde_json::from_str(line).unwrap()).collect();
    let url = mock::serve(move |body| {
        let request: Value = serde_json::from_str(body).unwrap();
        let asked = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let found = known.iter().find(|item| asked.contains(item["question"].as_str().unwrap()));
        let answer = found.map_or("#### 123456", |item| item["answer"].as_str().unwrap());
        json!({"choices": [{"index": 0, "message": {"role": "assistant", "content": answer}}]}).to_string()
    });
    let rig = Rig::empty();
    let line = format!("eval --url {url} --model owl --task task.yaml --limit 4 --program {}", write_task(&rig));
    let scores = rig.json(&line, 1);
    assert_eq!(
        (&scores[0]["value"], &scores[1]["value"], &scores[0]["threshold"]),
        (&0.75.into(), &0.75.into(), &0.85.into())
    );
}

fn sweep_llama_server(rig: impl FnOnce(Rig) -> Rig, executor: &str) {
    let agentic = "agentic-coding: [{search-space: [{tp: 1, kv-offloading: none, conc-list: [2]}]}]";
    let master =
        entry("owl", "llama.cpp", &format!("{}\n    {agentic}", fixed("2"))) + &entry("long", "llama.cpp", LONG);
    let rig = rig(Rig::with(&master, ""));
    write_traces(&rig);
    let settings = format!(
        r#"[sweep]
executor = "{executor}"
fixed-args = ["--tokenizer=builtin"]
agentic-args = ["--tokenizer=builtin", "--input-file=small.jsonl", "--request-count=6", "--warmup-requests-per-lane=1",
    "--ignore-trace-delays", "--benchmark-grace-period=120"]
slurm.client-node = true
eval = {{ program = "{}", task = "task.yaml", args = ["--limit=2", "--num_fewshot=1", "--gen_kwargs=max_tokens=16"] }}
[[sweep.launcher]]
preset = "llama.cpp"
weights = "{}"
args = ["--threads", "1", "--threads-batch", "1", "--ctx-size", "16384", "--parallel", "4", "--no-webui"]
env = {{ OMP_NUM_THREADS = "1", MKL_NUM_THREADS = "1" }}"#,
        write_task(&rig),
        component("TRACEMILL_TEST_LLAMA_MODEL")
    );
    rig.write("tracemill.toml", &settings);
    rig.write("utils/evals/thresholds.yaml", "default: {gsm8k_local: 0}\n");
    rig.program("llama-server", &format!("exec '{}' \"$@\"", component("TRACEMILL_TEST_LLAMA_SERVER")));
    rig.run("sweep test-config --config-keys owl --no-evals", 0);
    rig.run("sweep test-config --config-keys long --evals-only", 0);
    let points = rig.json("results list", 0);
    assert_eq!(
        points.as_array().expect("a list").iter().filter(|point| point["simulated"] == false).count(),
        2,
        "{points}"
    );
    assert_eq!(rig.json("results list --evals", 0)[0]["samples"], 2);
}

#[test]
#[ignore = "needs llama-server, lm-eval and ../shared"]
fn llama_server_is_swept_locally() {
    sweep_llama_server(|rig| rig, "local");
}

#[test]
#[ignore = "needs llama-server, Slurm, lm-eval and ../shared"]
fn llama_server_is_swept_on_slurm() {
    sweep_llama_server(on_slurm, "slurm");
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_jobs_outlive_their_sweep_and_their_endings_are_read_back() {
    let rig = on_slurm(Rig::with(
        &entry("owl", "vllm", &fixed("1, 2, 3, 4")),
        &format!("[sweep]\nexecutor = 'slurm'\n{LAUNCHER}"),
    ));
    ["stall-2", "stall-3", "stall-4"].iter().for_each(|name| rig.write(name, ""));
    let mut first = rig.spawn("");
    let starts = [2, 3, 4].map(|level| rig.under_load(level));
    first.kill().unwrap();
    first.wait().unwrap();

    rig.write("out/ledger.json", &rig.read("out/ledger.json").replace("Slurm job", "unasked"));
    let second = rig.spawn("--resume");
    wait_for("the reattachment", || {
        rig.states()[0] == "succeeded"
            && rig.points()[1..].iter().all(|point| point["reason"].to_string().contains("Slurm job"))
    });
    slurm("scancel", &[&starts[0].slurm_job]);
    signal(starts[1].worker, Signal::SIGKILL);
    wait_for("two endings", || rig.states()[1..3] == ["cancelled cancelled", "failed job_died"]);
    signal(second.id().cast_signed(), Signal::SIGINT);
    finish(second, 130);
    assert_eq!(rig.states()[3], "cancelled");
    assert!(
        starts.iter().all(|start| !start.is_listening() && slurm("squeue", &["-h", "-j", &start.slurm_job]).is_empty())
    );

    ["stall-2", "stall-3", "stall-4"].iter().for_each(|name| rig.remove(name));
    rig.sweep("--resume", 0);
    let mut started = rig.started();
    started.sort_unstable();
    assert_eq!(started, [1, 2, 2, 3, 3, 4, 4]);
}

#[test]
#[ignore = "needs ../shared"]
fn every_row_of_inferencex_renders_or_is_named() {
    let rig = Rig::empty();
    run(Command::new("cp").args(["-R", "--no-preserve=mode"]).arg(shared("data/inferencex/.")).arg(rig.path("")))
        .expect_status(0);
    rig.read("script-names.txt").lines().for_each(|path| rig.write(path, ""));
    rig.write("tracemill.toml", "[catalog]\nrecipe-roots = ['external/srt-slurm']\n");
    let rows = rig.json("plan full-sweep --no-evals", 0);
    let rows = rows.as_array().unwrap();
    let plan = rig.json("sweep full-sweep --dry-run --executor slurm", 1);
    let (jobs, unlaunchable) = (plan["jobs"].as_array().unwrap(), plan["unlaunchable"].as_array().unwrap());
    let levels: usize = rows.iter().map(|row| row["conc"].as_array().map_or(1, Vec::len)).sum();
    let rendered: usize =
        jobs.iter().filter(|job| job["is_eval"] == false).map(|job| job["points"].as_array().unwrap().len()).sum();
    let named = unlaunchable.iter().filter(|point| !point["point"].as_str().unwrap().contains("_eval")).count();
    assert_eq!((rows.len(), rendered + named), (1820, levels));
    let reasons: BTreeSet<&str> = unlaunchable.iter().map(|point| point["reason"].as_str().unwrap()).collect();
    assert!(
        reasons.iter().all(|reason| reason.contains("does not exist") || reason.contains("there is no script")),
        "{reasons:#?}"
    );
    let forces = |job: &&Value| {
        ["SIMULATE_ACC", "synthetic_acceptance", "FORCE_NUM_ACCEPTED"]
            .iter()
            .any(|sign| job["recipe"].to_string().contains(sign))
    };
    let evals = rig.run("sweep full-sweep --dry-run --all-evals --json", 1).stdout;
    let evals: Value = serde_json::from_str(&evals).unwrap();
    assert!(jobs.iter().any(|job| forces(&job)));
    assert_eq!(evals["jobs"].as_array().unwrap().iter().find(forces), None);
}
