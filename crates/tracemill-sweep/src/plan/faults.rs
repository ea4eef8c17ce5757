//! The mistakes in `[sweep]`, for `tracemill check`.

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use tracemill_catalog::{Catalog, Evals, Fault, Filter, Lengths, Point, Selection};

use super::client::Load;
use super::means::Means;
use super::{launcher, variables};
use crate::settings::{Launcher, Settings};
use crate::word::{self, Word};

/// Where the flags for all launchers stand.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Places {
    sweep: Option<Box<Self>>,
    agentic_args: Option<Spanned<IgnoredAny>>,
    fixed_args: Option<Spanned<IgnoredAny>>,
}

pub fn faults(catalog: &Catalog) -> Vec<Fault> {
    let Some(file) = catalog.settings_file() else { return Vec::new() };
    let settings = match Settings::parse(&file) {
        Ok(settings) => settings,
        Err(fault) => return vec![fault],
    };
    let places = toml::from_str::<Places>(file.text()).ok().and_then(|places| places.sweep).unwrap_or_default();
    let places = [places.agentic_args, places.fixed_args].map(|place| place.map_or(0, |place| place.span().start));
    let mut found: Vec<_> = places.into_iter().zip(refusals(&settings.agentic_args, &settings.fixed_args)).collect();
    // Other rules report what stops a plan.
    let points = catalog.plan(&Selection::all(), &Filter::default(), Evals::None).map(|matrix| matrix.points);
    for spanned in &settings.launchers {
        let launcher = spanned.get_ref();
        let is_its = |point: &&Point| settings.launcher(point).is_some_and(|own| std::ptr::eq(own, launcher));
        let unfilled =
            points.iter().flatten().filter(is_its).find_map(|point| fill(catalog, &settings, launcher, point).err());
        let own = refusals(&launcher.agentic_args, &launcher.fixed_args).into_iter().chain([unfilled]);
        found.extend(own.map(|message| (spanned.span().start, message)));
    }
    let fault = |(offset, message): (usize, Option<String>)| {
        let message = message?;
        let (message, fix) = message.split_once("; ").unwrap_or((&message, "correct it"));
        Some(file.fault(offset, message, fix))
    };
    found.into_iter().filter_map(fault).collect()
}

fn refusals(agentic_args: &[String], fixed_args: &[String]) -> [Option<String>; 2] {
    let url = Word::default();
    let load = |args| Load { url: &url, model: None, concurrency: 1, args };
    [
        load(agentic_args).agentic(None, false).err(),
        load(fixed_args).fixed(Lengths { input: 1, output: 1 }, false).err(),
    ]
}

fn fill(catalog: &Catalog, settings: &Settings, launcher: &Launcher, point: &Point) -> Result<(), String> {
    // Other rules report a missing script or recipe.
    let Ok(means) = Means::of(catalog, launcher, point, false) else { return Ok(()) };
    let mut variables = variables::of(point, "", false);
    launcher::command(launcher, &means, point, &catalog.workspace(), &mut variables)?;
    word::render(&[&settings.slurm.args[..], &launcher.slurm_args].concat(), &variables).map(drop)
}
