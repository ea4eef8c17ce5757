//! Logs the power of a server's GPUs with the vendor's tool, where there is one.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::process::Process;

/// A tool that finds no driver exits sooner.
const TIME_TO_FAIL: Duration = Duration::from_millis(500);

/// For NVIDIA and for AMD, each sampling once a second the first `count` GPUs that are visible.
pub(super) fn commands(count: u64, variable: &dyn Fn(&str) -> Option<String>) -> [Vec<String>; 2] {
    let gpus = |names: &[&str]| -> Vec<String> {
        match names.iter().find_map(|name| variable(name).filter(|list| !list.is_empty())) {
            Some(list) => list.split(',').map(|id| id.trim().to_owned()).take(count as usize).collect(),
            None => (0..count).map(|index| index.to_string()).collect(),
        }
    };
    let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let nvidia = words("nvidia-smi --query-gpu=timestamp,index,power.draw --format=csv -l 1 -i");
    let amd = words("amd-smi metric -p -w 1 --csv -g");
    [
        [nvidia, vec![gpus(&["CUDA_VISIBLE_DEVICES"]).join(",")]].concat(),
        [amd, gpus(&["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])].concat(),
    ]
}

/// Starts the first tool that works. The log of one that is installed and fails stays, and so the row says that its
/// power is invalid. `zone` is the job's, in which the aggregator reads the times.
pub(super) fn sample(commands: &[Vec<String>], folder: &Path, zone: Option<&str>) -> Option<Process> {
    let log = folder.join("gpu_metrics.csv");
    let (errors, mut of_failed) = (log.with_extension("log"), None);
    for (program, args) in commands.iter().filter_map(|words| words.split_first()) {
        let mut command = Command::new(program);
        // amd-smi is a Python program, which would keep its last samples in a buffer.
        command.args(args).env("PYTHONUNBUFFERED", "1").envs(zone.map(|zone| ("TZ", zone)));
        if let Ok(mut process) = Process::start(command, &log, &errors) {
            if process.wait_at_most(TIME_TO_FAIL).is_none_or(|status| status.success()) {
                return Some(process);
            }
            of_failed = std::fs::read(&log).ok();
        }
        // An empty log would count as a broken one.
        let _ = std::fs::remove_file(&log);
    }
    let _ = of_failed.map_or_else(|| std::fs::remove_file(errors), |text| std::fs::write(log, text));
    None
}
