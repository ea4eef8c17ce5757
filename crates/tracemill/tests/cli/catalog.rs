//! `tracemill plan`, `check`, `changelog` and `retire`. The catalog crate tests the rules; these test the command line.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, read_json, run, shared, tracemill};

const MASTER: &str = "bench/configs/acme-master.yaml";

/// The catalog crate's sample, in the folder `bench` of a git repository.
struct Checkout(tempfile::TempDir);

impl Checkout {
    fn new() -> Self {
        let checkout = Self(tempfile::tempdir().expect("a temporary folder"));
        copy(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("../tracemill-catalog/tests/fixtures/root"),
            &checkout.0.path().join("bench"),
        );
        for arguments in
            [&["init", "--initial-branch", "main"][..], &["add", "--all"], &["commit", "--message", "Start"]]
        {
            let mut git = Command::new("git");
            git.current_dir(checkout.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
            run(git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]).args(arguments))
                .expect_status(0);
        }
        checkout
    }

    /// Runs in a folder below the catalog's root.
    fn run(&self, arguments: &str) -> Ran {
        run(tracemill().current_dir(self.0.path().join("bench/configs")).args(arguments.split(' ')))
    }

    fn json(&self, arguments: &str, status: i32) -> Value {
        serde_json::from_str(&self.run(arguments).expect_status(status).stdout).expect("the output is JSON")
    }

    fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.0.path().join(path)).expect("the file exists")
    }

    fn replace(&self, path: &str, old: &str, new: &str) {
        fs_err::write(self.0.path().join(path), self.read(path).replacen(old, new, 1))
            .expect("the file can be written");
    }
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs_err::copy(from, to).expect("the file can be copied");
        return;
    }
    fs_err::create_dir(to).expect("the folder can be made");
    fs_err::read_dir(from)
        .expect("the folder exists")
        .flatten()
        .for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
}

#[test]
fn plan_prints_a_table_by_key() {
    let ran = Checkout::new().run("plan test-config --config-keys owl-*-vllm").expect_status(0);
    let expected = "  \
  SCENARIO     RUNNER            TOPOLOGY       GPUS  GPU-HOURS  EVALS AT  CONCURRENCIES
owl-fp8-h200-vllm
  1k1k         h200              TP4               4          -  -         4,8
  8k1k         h200              TEP8              8          -  32,48     4,8,16,32,48
owl-fp8-h200-dynamo-vllm
  agentic mtp  cluster:h200-lab  3P2D TEP8/TP8    40        120  -         8,16,32

keys: 2  jobs: 10  GPU-hours: 120 (agentic measuring time only)
";
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (expected, ""));
}

#[test]
fn a_huge_cell_is_cut() {
    let checkout = Checkout::new();
    checkout.replace(MASTER, "runner: h200", &format!("runner: {}", "h".repeat(70_000)));
    assert!(checkout.run("plan full-sweep").expect_status(0).stdout.lines().all(|line| line.len() < 300));
}

#[test]
fn plan_takes_upstreams_flags() {
    let checkout = Checkout::new();
    let concurrencies = |flags: &str| -> Value {
        let rows = checkout.json(&format!("plan full-sweep --json --config-files acme-master.yaml {flags}"), 0);
        rows.as_array().unwrap().iter().map(|row| row["conc"].clone()).collect()
    };
    assert_eq!(concurrencies("--multi-node --model-prefix owl yak --chunk-size 2"), json!([[8, 16], [32]]));
    assert_eq!(
        concurrencies("--runner-type h200 --precision fp8 --seq-lens 8k1k --step-size 3 --max-conc 40"),
        json!([4, 12, 36, 40])
    );
    assert_eq!(concurrencies("--single-node --framework vllm --scenario-type agentic-coding --evals-only"), json!([8]));
    assert_eq!(concurrencies("--single-node --max-tp -1 --min-conc 2"), json!([2, 8]));
}

#[test]
fn bad_input_exits_2_and_names_the_place() {
    let checkout = Checkout::new();
    let refusal = |arguments: &str| checkout.run(arguments).expect_status(2).stderr;
    assert!(refusal("plan full-sweep --no-evals --all-evals").contains("cannot be used with"));
    assert!(refusal("plan full-sweep --runner-type h20").contains("did you mean `h200`?"));
    assert!(refusal("plan full-sweep --config-files none.yaml").contains("none.yaml"));
    assert!(refusal("plan changes --base-ref mian").contains("no revision `mian`"));
    assert!(refusal("check --body-file none.md").contains("none.md"));
    assert!(refusal("check -C configs --body-file none.md").contains("configs/none.md"));
    assert!(refusal("check -C ../..").contains("there is no catalog"));
    checkout.replace(MASTER, "num-worker: 3", "num_worker: 3");
    let expected = "\
error: owl-fp8-h200-dynamo-vllm: unknown field `num_worker` in `prefill`
  --> configs/acme-master.yaml:59
   | num_worker: 3
  fix: did you mean `num-worker`?
";
    assert_eq!(refusal("plan full-sweep"), expected);
}

#[test]
fn check_prints_three_formats_and_fails_only_on_errors() {
    let checkout = Checkout::new();
    assert_eq!(checkout.json("check --json", 0), json!({"findings": []}));
    checkout.replace(MASTER, "precision: fp4", "precision: \"100%\\n::error::\\e[2J\"");
    let annotation = checkout.run("check --format github").expect_status(0).stdout;
    assert!(
        annotation.starts_with("::warning file=bench/configs/acme-master.yaml,line=83,title=recipe-precision::"),
        "{annotation}"
    );
    assert!(
        annotation.contains("100%25\\n::error::") && annotation.lines().count() == 1 && !annotation.contains('\x1b')
    );

    let checkout = Checkout::new();
    checkout.replace(MASTER, "conc-start: 4", "conc-start: [4]");
    let (message, fix) = (
        "owl-fp8-h200-vllm: `conc-start` must be one whole number, but is a list",
        "remove the brackets: `conc-start: 4`",
    );
    let excerpt = "- { tp: 8, ep: 8, conc-start: [4], conc-end: 48 }  # 64 runs out of memory";
    let ran = checkout.run("check").expect_status(1);
    assert_eq!(
        ran.stdout,
        format!("error[schema]: {message}\n  --> configs/acme-master.yaml:21\n   | {excerpt}\n  fix: {fix}\n")
    );
    assert_eq!(ran.stderr, "\nerrors: 1  warnings: 0\n");
    let finding = json!({
        "rule": "schema", "severity": "error", "file": "configs/acme-master.yaml", "line": 21, "message": message, "excerpt": excerpt, "fix": fix,
    });
    assert_eq!(checkout.json("check --json", 1), json!({"findings": [finding]}));
}

#[test]
fn a_change_goes_from_edit_to_plan() {
    let checkout = Checkout::new();
    checkout.replace(MASTER, "[4, 8]", "[4, 8, 16]");
    assert_eq!(checkout.json("check --base-ref main --pr 3 --json", 1)["findings"][0]["rule"], "changelog-coverage");
    checkout.run("changelog add -m More --append-only").expect_status(0);
    checkout.run("check --base-ref main --pr 3").expect_status(0);
    checkout.run("check --base-ref main").expect_status(1);
    checkout.run("changelog link 3").expect_status(0);
    checkout.run("check --base-ref main").expect_status(0);
    let plan = checkout.json("plan changes --base-ref main --json", 0);
    assert_eq!((&plan["single_node"]["1k1k"][0]["conc"], &plan["single_node"]["1k1k"][1]), (&json!(16), &Value::Null));
    assert_eq!(plan["changelog_metadata"]["entries"][0]["pr-link"], "https://git.test/acme/bench/pull/3");
}

#[test]
fn retire_has_a_dry_run() {
    let checkout = Checkout::new();
    let master = checkout.read(MASTER);
    let dry = checkout.json("retire elk-* --purge --dry-run --json", 0);
    assert_eq!(
        dry["actions"][1],
        json!({"action": "delete", "file": "benchmarks/multi_node/srt-slurm-recipes/elk/agg.yaml"})
    );
    assert_eq!(checkout.read(MASTER), master);
    assert_eq!(checkout.json("retire elk-* --purge --json", 0)["actions"], dry["actions"]);
    assert!(!checkout.read(MASTER).contains("elk"));
    checkout.run("check --base-ref main --pr 3").expect_status(0);
}

#[test]
#[ignore = "needs ../shared"]
fn matrices_are_upstreams() {
    let index = read_json(shared("expected/matrix/index.json"));
    let cases = index["invocations"].as_array().unwrap();
    assert!(cases.len() >= 10);
    for case in cases {
        let arguments = case["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
        let ran = run(tracemill().current_dir(shared("data/inferencex")).arg("plan").args(arguments).arg("--json"));
        let Some(file) = case["file"].as_str() else {
            ran.expect_status(2);
            continue;
        };
        let bytes = fs_err::read(shared("expected/matrix").join(file)).unwrap();
        let expected: Value = match file.ends_with(".gz") {
            true => serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&bytes[..]))).unwrap(),
            false => serde_json::from_slice(&bytes).unwrap(),
        };
        assert!(
            serde_json::from_str::<Value>(&ran.expect_status(0).stdout).unwrap() == expected,
            "{} differs",
            case["name"]
        );
    }
}
