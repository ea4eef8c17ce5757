//! The demo's two deployments, as a catalog and a table of prices.

use std::path::Path;

use tracemill_catalog::{Catalog, Evals, Location, Selection};
use tracemill_store::{PriceRow, Prices};
use tracemill_sweep::{Plan, Settings};
use tracemill_workload::text::{Pool, Tokenizer};

use super::traces;

/// Each made-up chip with its dollars per hour and its all-in kW.
const CHIPS: [(&str, f64, f64); 2] = [("sim-swift", 2.4, 1.5), ("sim-wide", 2.0, 1.4)];
const TIER: &str = "made_up";

/// Writes the catalog into a folder, which must last as long as the sweep.
pub(super) fn plan(folder: &Path, concurrencies: &[u32], seconds: u32) -> anyhow::Result<Plan> {
    // Given this, no server has to load the tokenizer.
    let bytes_per_token = Pool::new(&Tokenizer::builtin()?)?.bytes_per_token();
    let settings = include_str!("settings.toml")
        .replace("$BYTES_PER_TOKEN", &bytes_per_token.to_string())
        .replace("$SECONDS", &seconds.to_string());
    let master = include_str!("master.yaml").replace("$CONCURRENCIES", &format!("{concurrencies:?}"));
    fs_err::create_dir(folder.join("configs"))?;
    fs_err::write(folder.join("tracemill.toml"), settings)?;
    fs_err::write(folder.join("configs/demo-master.yaml"), master)?;
    fs_err::write(folder.join("configs/runners.yaml"), include_str!("runners.yaml"))?;
    traces::write_for_demo(&folder.join("traces.jsonl"))?;

    let catalog = Catalog::open(&Location::of(folder))?;
    let matrix = catalog.plan(&Selection::all(), &Default::default(), Evals::None)?;
    Ok(Plan::of_catalog(&catalog, &matrix.points, None, &Settings::of(&catalog)?)?)
}

pub(super) fn prices() -> Prices {
    let row = |(chip, dollars, kilowatts): (&str, f64, f64)| PriceRow {
        date: jiff::civil::date(2026, 1, 1),
        hardware: chip.to_owned(),
        tdp_w: None,
        all_in_kw: Some(kilowatts),
        dollars_per_gpu_hour: [(TIER.to_owned(), dollars)].into(),
    };
    Prices { tiers: vec![TIER.to_owned()], rows: CHIPS.map(row).into() }
}
