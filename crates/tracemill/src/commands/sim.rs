use crate::exit::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Outcome {
    Err(anyhow::anyhow!("this command is not built yet").into())
}
