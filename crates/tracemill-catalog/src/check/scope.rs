//! What rules look at, read once for all of them.

use std::collections::BTreeSet;

use crate::acceptance::Golden;
use crate::catalog::Catalog;
use crate::change::{Change, Touch};
use crate::changelog::{Changelog, Comparison, LogEntry};
use crate::fault::{Defect, Fault, Kind};
use crate::layout::{is_archived, recipe_folder};
use crate::master::{Entry, Item, Located, Scenario};
use crate::recipe::{self, Missing, Recipe};
use crate::scripts;
use crate::source::Place;
use crate::yaml::{Document, Reader};

/// The change to check. With nothing set, the tree is checked as it is.
#[derive(Clone, Default)]
pub struct Proposal {
    pub base_ref: Option<String>,
    pub pr: Option<u64>,
    pub title: Option<String>,
    /// The name of the file that holds the pull request's text, and its bytes.
    pub body: Option<(String, Vec<u8>)>,
    /// Finds the mistakes in `[sweep]`, which only the crate that runs sweeps understands.
    pub sweep_faults: Option<fn(&Catalog) -> Vec<Fault>>,
}

/// Which kinds of script a catalog keeps. One that starts its servers another way is not asked for them.
#[derive(Clone, Copy)]
pub(super) struct Keeps {
    pub launchers: bool,
    pub scripts: bool,
}

impl Keeps {
    /// Both sides of a change must be judged alike.
    pub(super) fn of(catalogs: &[&Catalog]) -> Self {
        let launchers = catalogs.iter().any(|catalog| scripts::has_launchers(catalog));
        let has_scripts = |catalog: &&Catalog| scripts::all(catalog).iter().any(|path| path.contains("/single_node/"));
        Self { launchers, scripts: launchers || catalogs.iter().any(has_scripts) }
    }
}

/// One revision of the catalog.
pub(super) struct Scope<'a> {
    pub catalog: &'a Catalog,
    pub changelog: &'a Changelog,
    pub keeps: Keeps,
    pub proposal: &'a Proposal,
    pub golden: Golden,
    pub usages: Vec<Usage<'a>>,
    /// Why references gave no recipe.
    pub missing: Vec<Missing>,
    /// The recipes that are in the catalog or that it uses.
    pub recipe_files: BTreeSet<String>,
    defects: Vec<Defect>,
}

/// One item, with its recipes.
pub(super) struct Usage<'a> {
    pub entry: &'a Entry,
    pub scenario: &'a Scenario,
    pub item: &'a Item,
    pub reference: Option<Located>,
    pub recipes: Vec<Recipe>,
    pub eval_recipes: Vec<Recipe>,
}

impl Usage<'_> {
    pub(super) fn fault(&self, place: &Place, message: &str, fix: &str) -> Fault {
        Fault::new(place, format!("{}: {message}", self.entry.key), fix)
    }

    /// The line that names the recipe, or else the item's first.
    pub(super) fn place(&self) -> &Place {
        self.reference.as_ref().map_or(&self.item.place, |reference| &reference.place)
    }

    /// The recipes that the item's jobs run, each with the line that names it.
    pub(super) fn runs(&self) -> impl Iterator<Item = (&Recipe, Place)> {
        let for_throughput = self.recipes.iter().map(|recipe| (recipe, self.place().clone()));
        for_throughput
            .chain(self.eval_recipes.iter().filter_map(|recipe| Some((recipe, self.item.eval_recipe()?.place))))
    }
}

/// The variants that an item runs at any of its concurrencies.
fn in_use(catalog: &Catalog, entry: &Entry, item: &Item, reference: &Located) -> Result<Vec<Recipe>, Missing> {
    let mut variants = recipe::load(catalog, entry, reference)?;
    let mut selectors = BTreeSet::new();
    for concurrency in item.concurrencies() {
        let serving = recipe::variants_for(entry, item, reference, &variants, concurrency)?;
        selectors.extend(serving.into_iter().map(|variant| variant.selector.clone()));
    }
    variants.retain(|variant| selectors.contains(&variant.selector));
    Ok(variants)
}

impl<'a> Scope<'a> {
    pub(super) fn new(catalog: &'a Catalog, changelog: &'a Changelog, keeps: Keeps, proposal: &'a Proposal) -> Self {
        let folders = [recipe_folder(true), recipe_folder(false), "configs/srt-recipes"]
            .map(|folder| catalog.layout.path(folder));
        let own_files = folders.iter().flat_map(|folder| catalog.tree.files_under(folder, ".yaml"));
        let mut recipe_files: BTreeSet<String> = own_files.filter(|path| !is_archived(path)).collect();
        let (mut usages, mut missing) = (Vec::new(), Vec::new());
        for entry in &catalog.entries {
            for (scenario, item) in entry.items() {
                let [recipes, eval_recipes] = [item.recipe(), item.eval_recipe()].map(|reference| {
                    let Some(reference) = reference else { return Vec::new() };
                    recipe_files.extend(recipe::file_of(catalog, entry, &reference));
                    in_use(catalog, entry, item, &reference).map_err(|why| missing.push(why)).unwrap_or_default()
                });
                usages.push(Usage { entry, scenario, item, reference: item.recipe(), recipes, eval_recipes });
            }
        }
        let golden = Golden::read(catalog);
        let mut defects = [&catalog.defects[..], &changelog.defects, &golden.defects].concat();
        defects.extend(
            recipe_files.iter().filter_map(|path| catalog.tree.document(path)).flat_map(|file| file.defects.clone()),
        );
        defects.extend(
            catalog.tree.document(&catalog.layout.thresholds()).iter().flat_map(|file| threshold_defects(file)),
        );
        Self { catalog, changelog, keeps, proposal, golden, usages, missing, recipe_files, defects }
    }

    pub(super) fn defects(&self, kinds: &[Kind]) -> Vec<Fault> {
        self.defects.iter().filter(|defect| kinds.contains(&defect.kind)).map(|defect| defect.fault.clone()).collect()
    }
}

/// The minimum eval scores: `default.TASK` and `models.PREFIX.TASK`.
pub(crate) fn threshold_defects(document: &Document) -> Vec<Defect> {
    let reader = Reader::new(&document.source, "");
    if let Some(file) =
        document.root.as_ref().and_then(|root| reader.fields("thresholds.yaml", root, &["default", "models"]))
    {
        let models = file.mapping("models");
        let by_model = models.iter().flat_map(|models| models.names().filter_map(|name| models.mapping(name)));
        for table in file.mapping("default").into_iter().chain(by_model) {
            // An empty one must not fall back on a lower default.
            let is_wrong =
                |task: &&str| !table.has(task) || table.number(task).is_some_and(|score| !(0.0..=1.0).contains(&score));
            for task in table.names().filter(is_wrong) {
                table.reject(
                    task,
                    &format!("the minimum score for `{task}` is not from 0 to 1"),
                    "write a share, such as 0.90",
                );
            }
        }
    }
    [document.defects.clone(), reader.finish()].concat()
}

/// A change, with what its changelog says of it.
pub(super) struct Review<'a> {
    pub change: &'a Change<'a>,
    pub proposal: &'a Proposal,
    pub touches: Vec<Touch<'a>>,
    /// Empty if either changelog cannot be read.
    pub new_entries: Vec<&'a LogEntry>,
    pub log_is_readable: bool,
}

impl<'a> Review<'a> {
    pub(super) fn new(change: &'a Change<'a>, proposal: &'a Proposal) -> Self {
        let log_is_readable = change.base_log.is_readable && change.head_log.is_readable;
        let new_entries =
            if log_is_readable { Comparison::of(&change.base_log, &change.head_log).added } else { Vec::new() };
        Self { change, proposal, touches: change.touches(), new_entries, log_is_readable }
    }
}
