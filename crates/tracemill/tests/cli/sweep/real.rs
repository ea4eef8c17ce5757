//! Sweeps with the real llama-server, Slurm and lm-eval, and of InferenceX's own catalog.

use std::collections::BTreeSet;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::curve::write_traces;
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

/// Puts GSM8K where lm-eval looks before it asks the hub, and returns lm-eval's path.
fn write_gsm8k(rig: &Rig) -> String {
    for split in ["train", "test"] {
        let questions = fs_err::read_to_string(shared(&format!("data/gsm8k/{split}.jsonl"))).expect("a text");
        rig.write(&format!("openai/gsm8k/{split}.jsonl"), &questions);
    }
    write_card(rig, "openai/gsm8k", "main", &["train", "test"]);
    format!("{}/bin/lm_eval", component("TRACEMILL_TEST_LM_EVAL"))
}

fn write_card(rig: &Rig, dataset: &str, config: &str, splits: &[&str]) {
    let files: Vec<_> = splits.iter().map(|split| json!({"split": split, "path": format!("{split}.jsonl")})).collect();
    let card = json!({"configs": [{"config_name": config, "data_files": files}]});
    rig.write(&format!("{dataset}/README.md"), &format!("---\n{card}\n---\n"));
}

#[test]
#[ignore = "needs lm-eval and ../shared"]
fn lm_eval_scores_a_known_share() {
    let questions = fs_err::read_to_string(shared("data/gsm8k/test.jsonl")).unwrap();
    let known: Vec<Value> = questions.lines().take(3).map(|line| serde_json::from_str(line).unwrap()).collect();
    let url = mock::serve(move |body| {
        // The check that the server is there has no body.
        let Ok(request) = serde_json::from_str::<Value>(body) else { return String::new() };
        let asked = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let found = known.iter().position(|item| asked.contains(item["question"].as_str().unwrap()));
        let number = |index: usize| known[index]["answer"].as_str().unwrap().rsplit(' ').next().unwrap();
        let chosen =
            |choice: &str| asked.split_once(&format!(") {choice}")).map(|(start, _)| &start[start.len() - 1..]);
        let message = match found {
            Some(0) => json!({"content": format!("#### 1\nNo, wait.\n#### ${}.", number(0))}),
            Some(1) => json!({"content": null, "reasoning_content": format!("#### {}", number(1))}),
            Some(_) => json!({"content": format!("Not 5, but ${}.", number(2))}),
            None => json!({"content": format!("Not A. It is ({})", chosen("liked").unwrap_or("-").to_lowercase())}),
        };
        json!({"choices": [{"index": 0, "message": message}]}).to_string()
    });
    let rig = Rig::empty();
    let program = write_gsm8k(&rig);
    let question = |right: &str, wrong: &str| {
        let answers = json!({"Correct Answer": right, "Incorrect Answer 1": wrong, "Incorrect Answer 2": "x", "Incorrect Answer 3": "y", "Question": "?"});
        format!("{answers}\n")
    };
    rig.write("Idavidrein/gpqa/train.jsonl", &(question("liked", "z") + &question("z", "liked").repeat(3)));
    write_card(&rig, "Idavidrein/gpqa", "gpqa_diamond", &["train"]);
    let line = format!("eval --url {url} --model owl --program {program}");
    let (gsm8k, gpqa) = std::thread::scope(|scope| {
        let gpqa = scope.spawn(|| rig.json(&format!("{line} --task gpqa -o gpqa"), 1));
        (rig.json(&format!("{line} --limit 4"), 1), gpqa.join().unwrap())
    });
    assert_eq!([&gsm8k[0]["value"], &gsm8k[1]["value"], &gsm8k[0]["threshold"]], [0.5, 0.75, 0.9]);
    assert_eq!([&gpqa[0]["value"], &gpqa[0]["threshold"]], [0.25, 0.3]);
    rig.run("results ingest gpqa", 0);
    assert_eq!(rig.stored("--evals", "samples"), [8]);
}

fn sweep_llama_server(rig: impl FnOnce(Rig) -> Rig, executor: &str) {
    let agentic = "agentic-coding: [{search-space: [{tp: 1, kv-offloading: none, conc-list: [2]}]}]";
    let rig = rig(Rig::with(&entry("owl", "llama.cpp", &format!("{}\n    {agentic}", fixed("2"))), ""));
    write_traces(&rig);
    let settings = format!(
        r#"[sweep]
executor = "{executor}"
fixed-args = ["--tokenizer=builtin"]
agentic-args = ["--tokenizer=builtin", "--input-file=small.jsonl", "--request-count=6", "--warmup-requests-per-lane=1",
    "--ignore-trace-delays", "--benchmark-grace-period=120"]
slurm.client-node = true
eval = {{ program = "{}", limit = 2, args = ["--num_fewshot=1", "--gen_kwargs=max_tokens=16"] }}
[[sweep.launcher]]
preset = "llama.cpp"
weights = "{}"
args = ["--threads", "1", "--threads-batch", "1", "--ctx-size", "16384", "--parallel", "4", "--no-webui"]
env = {{ OMP_NUM_THREADS = "1", MKL_NUM_THREADS = "1" }}"#,
        write_gsm8k(&rig),
        component("TRACEMILL_TEST_LLAMA_MODEL")
    );
    rig.write("tracemill.toml", &settings);
    rig.write("utils/evals/thresholds.yaml", "default: {gsm8k: 0}\n");
    rig.program("llama-server", &format!("exec '{}' \"$@\"", component("TRACEMILL_TEST_LLAMA_SERVER")));
    rig.commit_a_change();
    rig.run("sweep changes --base-ref HEAD^ -o out", 0);
    let names: Vec<Value> = rig.points().iter().map(|point| point["name"].clone()).collect();
    assert_eq!(names, ["owl_64_8_tp2_c2", "owl_agentic_tp1_c2", "owl_agentic_tp1_c2_eval"]);
    assert_eq!(rig.stored("", "simulated"), [false, false]);
    assert_eq!(rig.stored("--evals", "samples"), [2]);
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
