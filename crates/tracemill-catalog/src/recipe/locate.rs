//! From an item's reference to the recipes that it stands for.

use std::rc::Rc;
use std::sync::Arc;

use super::bundle;
use super::view::{Recipe, Role};
use crate::catalog::Catalog;
use crate::fault::Fault;
use crate::layout::{Layout, recipe_folder};
use crate::master::{Entry, Item, Located, ScenarioType};
use crate::topology::Topology;
use crate::tree::{normalise, split};
use crate::words::suggest;
use crate::yaml::{Document, Node};

/// llm-d recipes have a format of their own, so only their existence is checked.
const LLM_D: &str = "llmd-vllm";

/// Why a reference gives no recipe.
#[derive(Clone)]
pub(crate) enum Missing {
    File(Fault),
    /// The file is not in the catalog, and no srt-slurm checkout is set to look in.
    MaybeExternal(Fault),
    Variant(Fault),
    /// The file is not YAML.
    Syntax(Fault),
}

impl From<Missing> for Fault {
    fn from(missing: Missing) -> Self {
        let (Missing::File(fault) | Missing::MaybeExternal(fault) | Missing::Variant(fault) | Missing::Syntax(fault)) =
            missing;
        fault
    }
}

fn split_selector(reference: &str) -> (&str, Option<&str>) {
    reference.rsplit_once(':').map_or((reference, None), |(path, selector)| (path, Some(selector)))
}

/// The file that a reference names, from the catalog's root.
pub(crate) fn file_of(catalog: &Catalog, entry: &Entry, reference: &Located) -> Result<String, Missing> {
    let (written, _) = split_selector(&reference.text);
    let fault = |cause: &str, fix: &str| {
        Fault::new(&reference.place, format!("{}: the recipe `{written}` {cause}", entry.key), fix)
    };
    let path = normalise(written).unwrap_or_default();
    let (own, roots) = match path.strip_prefix("recipes/") {
        Some(rest) => (format!("{}/{rest}", recipe_folder(true)), Some(&catalog.settings.recipe_roots)),
        None if path.starts_with("benchmarks/") => (path.clone(), None),
        None if &*entry.identity.framework == LLM_D && !path.is_empty() => {
            (format!("benchmarks/multi_node/llm-d-recipes/{path}"), None)
        }
        None => {
            return Err(Missing::File(fault(
                "is outside the recipe folders",
                "start the path with `recipes/` or `benchmarks/`",
            )));
        }
    };
    let own = catalog.layout.path(&own);
    let external = roots.into_iter().flatten().map(|root| format!("{}/{path}", root.trim_end_matches('/')));
    let candidates: Vec<String> = std::iter::once(own.clone()).chain(external).collect();
    if let Some(found) = candidates.iter().find(|path| catalog.tree.exists(path)) {
        return Ok(found.clone());
    }
    if roots.is_some_and(Vec::is_empty) {
        let fix = "if it is in srt-slurm, name that checkout with `--recipe-root` or `recipe-roots` in tracemill.toml";
        return Err(Missing::MaybeExternal(fault("is not in the catalog", fix)));
    }
    let siblings: Vec<String> = candidates.iter().flat_map(|path| catalog.tree.files_in(split(path).0, "")).collect();
    let names = siblings.iter().map(|path| split(path).1).filter(|name| strsim::osa_distance(name, split(&own).1) <= 2);
    Err(Missing::File(fault(
        "does not exist",
        &suggest(split(&own).1, names, &format!("add {own}, or correct the path")),
    )))
}

/// Every variant that a reference selects, as its file has it. There is none in a format other than srt-slurm's.
pub(crate) fn load(catalog: &Catalog, entry: &Entry, reference: &Located) -> Result<Vec<Recipe>, Missing> {
    let path = file_of(catalog, entry, reference)?;
    let Some(document) = catalog.tree.document(&path).filter(|_| &*entry.identity.framework != LLM_D) else {
        return Ok(Vec::new());
    };
    let fault = |cause: &str, fix: &str| Fault::new(&reference.place, format!("{}: {path} {cause}", entry.key), fix);
    let root = match (&document.root, document.defects.last()) {
        (Some(root), _) if root.is_map() => root,
        (None, Some(defect)) => return Err(Missing::Syntax(defect.fault.clone())),
        _ => return Err(Missing::Variant(fault("is not a recipe", "write the recipe as a YAML mapping"))),
    };
    let mut selector = split_selector(&reference.text).1;
    if !entry.multinode
        && selector.is_none()
        && root.get("base").is_some()
        && root.without(&["schema"]).fields().len() == 1
    {
        selector = Some("base");
    }
    let variants = bundle::select(root, selector).map_err(|error| {
        let related = error.line.map(|line| document.source.at(line));
        Missing::Variant(Fault { related, ..fault(&error.message, &error.fix) })
    })?;
    Ok(variants
        .into_iter()
        .map(|(selector, node)| Recipe { source: Arc::clone(&document.source), selector, node })
        .collect())
}

/// The block that the later layout merges under every recipe of a workload, where the checkout has one.
pub(crate) fn shared_block(catalog: &Catalog, kind: ScenarioType, multinode: bool) -> Option<Rc<Document>> {
    (catalog.layout == Layout::Later)
        .then(|| catalog.tree.document(&shared_block_path(catalog.layout, kind, multinode)))?
}

pub(crate) fn shared_block_path(layout: Layout, kind: ScenarioType, multinode: bool) -> String {
    let name = match (kind, multinode) {
        (ScenarioType::Agentic, _) => "agentic",
        (ScenarioType::Fixed, true) => "fixed-sequence-multi",
        (ScenarioType::Fixed, false) => "fixed-sequence-single",
    };
    layout.path(&format!("configs/srt-recipes/{name}.yaml"))
}

/// Of an item's variants, those that serve one concurrency. A single-node bundle holds variants for many points.
pub(crate) fn variants_for<'a>(
    entry: &Entry,
    item: &Item,
    reference: &Located,
    variants: &'a [Recipe],
    concurrency: u32,
) -> Result<Vec<&'a Recipe>, Missing> {
    let Topology::SingleNode(server) = &item.topology else { return Ok(variants.iter().collect()) };
    let mut left: Vec<&Recipe> =
        variants.iter().filter(|v| v.tied_concurrency().is_none_or(|tied| tied == concurrency)).collect();
    if left.is_empty() && !variants.is_empty() {
        let message = format!("{}: `{}` has no variant for the concurrency {concurrency}", entry.key, reference.text);
        return Err(Missing::Variant(Fault::new(
            &reference.place,
            message,
            "add a variant with that `benchmark.env.CONC`",
        )));
    }
    let uses_dp_attention = |variant: &Recipe| {
        let argument = |name| variant.argument(Role::Aggregated, name);
        argument("enable-dp-attention").or(argument("enable-attention-dp")).and_then(Node::flag) == Some(true)
            || argument("data-parallel-size").and_then(Node::loose_count).is_some_and(|size| size > 1)
    };
    let preferences: [&dyn Fn(&Recipe) -> bool; 3] = [
        &|variant| variant.worker_gpus(Role::Aggregated).is_none_or(|(gpus, _)| gpus == server.gpus()),
        &|variant| uses_dp_attention(variant) == server.dp_attention,
        &|variant| variant.tied_concurrency().is_some(),
    ];
    for prefers in preferences {
        if left.iter().any(|variant| prefers(variant)) {
            left.retain(|variant| prefers(variant));
        }
    }
    Ok(left)
}

impl Recipe {
    pub(crate) fn over(&self, shared: &Node) -> Self {
        Self { node: bundle::merge(shared, &self.node), ..self.clone() }
    }
}
