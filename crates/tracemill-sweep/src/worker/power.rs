//! Logs the power of a server's GPUs with the vendor's tool, where there is one.

use std::path::Path;
use std::process::Command;

use super::process::Process;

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

/// Starts the first tool that is installed.
pub(super) fn sample(commands: &[Vec<String>], folder: &Path) -> Option<Process> {
    let log = folder.join("gpu_metrics.csv");
    let errors = log.with_extension("log");
    let started = commands.iter().find_map(|words| {
        let mut command = Command::new(words.first()?);
        // amd-smi is a Python program, which would keep its last samples in a buffer.
        command.args(&words[1..]).env("PYTHONUNBUFFERED", "1");
        Process::start(command, &log, &errors).ok()
    });
    if started.is_none() {
        // An empty log would count as a broken one.
        let _ = [log, errors].map(std::fs::remove_file);
    }
    started
}
