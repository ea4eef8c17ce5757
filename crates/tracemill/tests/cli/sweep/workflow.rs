//! The scripts of the workflow in the docs, as they stand there.

use super::rig::{LAUNCHER, Rig, entry, fixed};

const PAGE: &str = include_str!("../../../../../docs/pull-requests.md");

fn script(step: &str) -> String {
    let (_, rest) = PAGE.split_once(&format!("- name: {step}")).expect("the step exists");
    let lines = rest.split_once("run: |\n").expect("it has a script").1.lines();
    let own = lines.map_while(|line| line.strip_prefix("          ").or(line.is_empty().then_some("")));
    own.flat_map(|line| [line, "\n"]).collect()
}

fn pull_request() -> Rig {
    let mut rig = Rig::with(&entry("owl", "vllm", &fixed("1, 2")), LAUNCHER);
    rig.commit_a_change();
    rig.program("gh", "if [ $2 = view ]; then cat comments; else cat >posted; fi");
    rig.write("comments", "Do not /reuse-sweep-run yet");
    let home = rig.path("home").display().to_string();
    let variables =
        [("PR", "2"), ("HEAD_SHA", "HEAD"), ("GITHUB_ENV", "exported"), ("REPORT", "https://r"), ("HOME", &home)];
    rig.variables.extend(variables.map(|(name, value)| (name, value.to_owned())));
    rig.variables.push(("SWEEP", format!("{home}/sweeps/pr-2")));
    rig
}

fn sweep(labels: &str, is_merged: bool) -> String {
    format!("LABELS='{:?}' MERGED={is_merged}\n{}", Vec::from_iter(labels.split(' ')), script("Sweep"))
}

#[test]
fn each_label_gives_the_flags_of_the_table_and_the_sweep_takes_them() {
    let rig = pull_request();
    let flags = |labels: &str, is_merged: bool| {
        let traced = sweep(labels, is_merged).replace("exec tracemill", "set -x; exec tracemill").trim_end().to_owned();
        let printed = rig.shell(&format!("{traced} --help"), 0).stderr;
        Some(printed.split_once("HEAD^")?.1.split_once("--output")?.0.trim_matches([' ', '\'']).to_owned())
    };
    for row in PAGE.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<Vec<&str>> = row.split('|').map(|cell| cell.split('`').skip(1).step_by(2).collect()).collect();
        let primary = if row.contains("beside") { "non-canary-full-sweep-enabled" } else { "other" };
        let expected = [&cells[2][..], &["--unofficial"]].concat().join(" ");
        assert_eq!(flags(&format!("{primary} {}", cells[1].join(" ")), false), Some(expected));
    }
    assert_eq!([flags("all-evals", false), flags("sweep-enabled", true)], [None, Some(String::new())]);
    rig.shell(&sweep("sweep-enabled full-sweep-enabled", false), 1);
}

#[test]
fn a_pull_requests_sweep_is_reported_and_published_at_the_merge() {
    let rig = pull_request();
    let published = || rig.stored("--db home/tracemill.db", "conc");
    rig.shell(&script("Check"), 0);
    rig.shell(&sweep("sweep-enabled", false), 0);
    rig.shell(&sweep("full-sweep-fail-fast", false), 0);
    assert_eq!(
        rig.read("exported").lines().last(),
        Some(&*format!("SWEEP={}", rig.path("home/sweeps/pr-2").display()))
    );
    rig.shell(&[script("Stop"), script("Report"), script("Comment")].concat(), 0);
    assert!(rig.read("report.html").contains("Pull request 2") && published().is_empty());
    let posted = rig.read("posted");
    assert!(posted.starts_with("## Sweep complete: 2 succeeded") && posted.ends_with("[The report](https://r)\n"));

    rig.shell(&sweep("full-sweep-enabled", false).replace("HEAD^ \"", "absent \""), 2);
    rig.shell(&script("Comment"), 0);
    assert_eq!(rig.read("posted").trim(), "## The sweep did not finish");

    rig.write("comments", "Good.\r\n/reuse-sweep-run\r\n");
    rig.shell(&sweep("full-sweep-enabled agentx-fast", true), 1);
    rig.shell(&sweep("full-sweep-enabled", true), 0);
    assert_eq!((published(), rig.started()), (vec![1.into(), 2.into()], vec![1, 2]));
}
