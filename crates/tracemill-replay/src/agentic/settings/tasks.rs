//! Which part of a run this process takes.

use std::time::Duration;

use tracemill_measure::MAX_TASKS;
use tracemill_schedule::Share;

use crate::Error;
use crate::agentic::flags::TaskFlags;
use crate::agentic::variables::Lookup;
use crate::error::usage;
use crate::values::whole;

pub(crate) struct Tasks {
    pub(crate) share: Share,
    pub(crate) host: String,
    pub(crate) timeout: Duration,
}

impl Tasks {
    pub(super) fn resolve(flags: &TaskFlags, lanes: u32, variable: Lookup) -> Result<Self, Error> {
        let slurm = |name: &str| {
            let parse =
                |text: String| whole(&text).map_err(|expected| usage(format!("{name} is {text:?}: {expected}")));
            variable(name).filter(|text| !text.is_empty()).map(parse).transpose()
        };
        // Not SLURM_NTASKS, which a lone process in a batch script sees too.
        let in_step = slurm("SLURM_STEP_NUM_TASKS")?;
        let tasks = flags.tasks.or(in_step).unwrap_or(1).max(1);
        let task = match flags.task_index {
            Some(task) => Some(task),
            None if tasks == 1 => Some(0),
            None if in_step == Some(tasks) => slurm("SLURM_PROCID")?,
            None => None,
        };
        let task = task.filter(|&task| task < tasks);
        let task =
            task.ok_or_else(|| usage(format!("--tasks {tasks} needs a --task-index from 0 to {}", tasks - 1)))?;
        if tasks > lanes.min(MAX_TASKS) {
            return Err(usage(format!(
                "--tasks is {tasks}, by the flag or the srun step, for {lanes} lanes; use at most {MAX_TASKS} tasks \
                 and no more than lanes, or --tasks 1 for a run of this process alone"
            )));
        }
        let own_name = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let host = variable("SLURMD_NODENAME").unwrap_or_else(own_name);
        Ok(Self { share: Share { task, tasks }, host, timeout: flags.task_timeout })
    }
}
