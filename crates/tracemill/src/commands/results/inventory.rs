use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tracemill_catalog::{Catalog, Evals, Location, Selection};
use tracemill_store::{CatalogKey, Holding, Inventory, Query, Store, SupportedModel};

use super::show::{self, counted, joined};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Also say which of this catalog's keys have no results, and which results have no key
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
    /// Print the table of supported models, in Markdown
    #[arg(long)]
    models: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(db: &Path, args: &Args) -> Outcome {
    let store = Store::open_read_only(db)?;
    let keys = args.catalog.as_deref().map(catalog_keys).transpose()?;
    let inventory = tracemill_store::inventory(&store.points(&Query::default())?, keys.as_deref(), &store.listings()?);
    match (args.models, args.json) {
        (true, true) => terminal::print_json(&inventory.supported_models()),
        (true, false) => terminal::print(&markdown(&inventory.supported_models())),
        (false, true) => terminal::print_json(&inventory),
        (false, false) => print(&inventory),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn catalog_keys(folder: &Path) -> anyhow::Result<Vec<CatalogKey>> {
    let matrix = Catalog::open(&Location::of(folder))?.plan(&Selection::all(), &Default::default(), Evals::None)?;
    Ok(matrix.points.iter().map(tracemill_sweep::catalog_key).collect())
}

fn print(inventory: &Inventory) -> io::Result<()> {
    let row = |Holding { combination: c, workloads, points, last_date, simulated, keys }: &Holding| {
        let keys = keys.as_ref().map(|keys| if keys.is_empty() { "NO KEY".to_owned() } else { joined(keys) });
        let notes = joined(simulated.then(|| "simulated".to_owned()).into_iter().chain(keys));
        let names = [&c.model, &c.hardware, &c.framework, &c.precision, &c.spec_method].map(String::clone);
        names.into_iter().chain([joined(workloads), last_date.to_string(), points.to_string(), notes]).collect()
    };
    let last = if inventory.keys_without_results.is_some() { "keys" } else { "" };
    let header = ["model", "hardware", "framework", "precision", "spec", "workloads", "last", "points", last];
    show::table(&header, inventory.results.iter().map(row), header.len())?;
    let Some(bare) = &inventory.keys_without_results else { return Ok(()) };
    let keyless = inventory.results.iter().filter(|holding| holding.keys.iter().flatten().next().is_none()).count();
    let (keyless, total) = (counted(keyless, "combination"), counted(bare.len(), "key"));
    terminal::print(&format!("\n{keyless} with results and no key\n{total} with no results"))?;
    bare.iter().try_for_each(|bare| {
        let listed = bare.listed_upstream.map(|date| format!(" (InferenceX lists results of {date})"));
        terminal::print(&format!("  {}{}", bare.key, listed.unwrap_or_default()))
    })
}

fn markdown(models: &[SupportedModel]) -> String {
    let escape = |c: char| if "\\|<>[]`*\n".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
    let line = |model: &SupportedModel| {
        let name = format!("{}{}", model.model, if model.active == Some(false) { " (retired)" } else { "" });
        let lists =
            [joined(&model.workloads), joined(&model.hardware), joined(&model.frameworks), joined(&model.precisions)];
        let cells = [name].into_iter().chain(lists).chain([model.last_date.to_string()]);
        format!("| {} |\n", cells.map(|cell| cell.chars().map(escape).collect()).collect::<Vec<String>>().join(" | "))
    };
    let header = "| Model | Workloads | Hardware | Frameworks | Precisions | Last result |\n";
    format!("{header}|{}\n{}", " --- |".repeat(6), models.iter().map(line).collect::<String>())
}
