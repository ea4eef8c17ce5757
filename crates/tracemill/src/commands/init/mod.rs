//! `tracemill init`: a catalog that runs on the simulated engine.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;

use crate::exit::{Failure, Outcome};
use crate::terminal;

const TRACES: &str = "traces.jsonl";
const FILES: [(&str, &str); 3] = [
    ("tracemill.toml", include_str!("settings.toml")),
    ("configs/example-master.yaml", include_str!("master.yaml")),
    ("configs/runners.yaml", include_str!("runners.yaml")),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write it
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub(crate) fn run(Args { dir }: &Args) -> Outcome {
    let paths: Vec<PathBuf> = FILES.iter().map(|(name, _)| *name).chain([TRACES]).map(|name| dir.join(name)).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(anyhow!("{} exists already; give another folder", taken.display()).into());
    }
    fs_err::create_dir_all(dir.join("configs")).map_err(Failure::of_run)?;
    super::demo::write_traces(&dir.join(TRACES)).map_err(Failure::of_run)?;
    FILES.iter().try_for_each(|(name, text)| fs_err::write(dir.join(name), text)).map_err(Failure::of_run)?;
    paths.iter().for_each(|path| terminal::note(&format!("wrote {}", path.display())));
    terminal::note("run it in that folder with `tracemill sweep full-sweep`");
    Ok(ExitCode::SUCCESS)
}
