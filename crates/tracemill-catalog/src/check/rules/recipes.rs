//! Recipes against their master entries. The recipe decides what runs, and the master labels the result.

use std::collections::{BTreeSet, HashSet};

use crate::check::scope::{Review, Scope, Usage};
use crate::fault::Fault;
use crate::recipe::{self, BOUND_FIELDS, Missing, Recipe, Role};
use crate::topology::Topology;
use crate::words::join;
use crate::yaml::Node;

/// Names that launchers replace by the master's image.
const IMAGE_ALIASES: [&str; 7] =
    ["dynamo-trtllm", "dynamo-sglang", "dynamo-vllm", "latest", "v0.5.11", "v0.5.13.post1", "sglang-v0.5.11-cu130"];

fn unresolved(scope: &Scope, is_wanted: fn(&Missing) -> bool) -> Vec<Fault> {
    scope.missing.iter().filter(|missing| is_wanted(missing)).cloned().map(Fault::from).collect()
}

pub(super) fn missing(scope: &Scope) -> Vec<Fault> {
    unresolved(scope, |missing| matches!(missing, Missing::File(_)))
}

pub(super) fn maybe_external(scope: &Scope) -> Vec<Fault> {
    unresolved(scope, |missing| matches!(missing, Missing::MaybeExternal(_)))
}

pub(super) fn bad_variants(scope: &Scope) -> Vec<Fault> {
    unresolved(scope, |missing| matches!(missing, Missing::Variant(_)))
}

/// What a recipe says at one of its values, and what the master says instead.
struct Disagreement<'a> {
    node: &'a Node,
    recipe: String,
    master: String,
    is_doubtful: bool,
}

fn disagreement(node: &Node, recipe: String, master: String) -> Option<Disagreement<'_>> {
    Some(Disagreement { node, recipe, master, is_doubtful: false })
}

/// Compares each item with each recipe that it runs, for throughput or for evals.
fn compare(
    scope: &Scope,
    fix: &str,
    check: impl for<'a> Fn(&Usage, &'a Recipe) -> Option<Disagreement<'a>>,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for usage in &scope.usages {
        // Variants that take a value from their base share the fault.
        let mut lines = HashSet::new();
        for (recipe, place) in usage.runs() {
            let found = check(usage, recipe).filter(|found| lines.insert((recipe.file(), found.node.line)));
            faults.extend(found.map(|found| {
                let message = format!("the master has {}, but {} has {}", found.master, recipe.name(), found.recipe);
                usage.fault(&place, &message, fix).related(recipe.place(found.node)).doubtful(found.is_doubtful)
            }));
        }
    }
    faults
}

/// The value of a field, unless the layout forbids the recipe to have it.
fn unbound<'a>(scope: &Scope, usage: &Usage, recipe: &'a Recipe, path: [&str; 2]) -> Option<&'a Node> {
    recipe.node.at(&path).filter(|_| !binds(scope, usage))
}

fn binds(scope: &Scope, usage: &Usage) -> bool {
    recipe::shared_block(scope.catalog, usage.scenario.kind(), usage.entry.multinode).is_some()
}

fn plain(node: &Node) -> String {
    node.text().map_or_else(|| node.to_json().to_string(), str::to_owned)
}

pub(super) fn bound_fields(scope: &Scope) -> Vec<Fault> {
    let recipes = scope
        .usages
        .iter()
        .filter(|usage| binds(scope, usage))
        .flat_map(|usage| usage.recipes.iter().chain(&usage.eval_recipes));
    let faults = recipes.flat_map(|recipe| {
        BOUND_FIELDS.iter().filter_map(move |path| {
            let message = format!("`{}` comes from the master entry, so a recipe may not set it", path.join("."));
            Some(Fault::new(&recipe.place(recipe.node.at(path)?), message, "remove it from the recipe"))
        })
    });
    faults.collect()
}

pub(super) fn images(scope: &Scope) -> Vec<Fault> {
    compare(scope, "use one image in both; results carry the master's", |usage, recipe| {
        let node = unbound(scope, usage, recipe, ["model", "container"])?;
        let (container, image) = (plain(node), &usage.entry.identity.image);
        let is_alias = IMAGE_ALIASES.contains(&&*container) || scope.catalog.runners.image_aliases.contains(&container);
        // Enroot writes `registry#name` for `registry/name`.
        let agrees = is_alias || image.is_empty() || container.replace('#', "/") == image.replace('#', "/");
        disagreement(node, format!("`{container}`"), format!("the image `{image}`")).filter(|_| !agrees)
    })
}

pub(super) fn precisions(scope: &Scope) -> Vec<Fault> {
    compare(scope, "correct the one that is wrong", |usage, recipe| {
        let node = unbound(scope, usage, recipe, ["model", "precision"])?;
        let (stated, precision) = (plain(node), &usage.entry.identity.precision);
        let class = |name: &str| name.to_lowercase().replace("mxfp", "fp").replace("nvfp", "fp");
        let agrees = precision.is_empty() || class(&stated) == class(precision);
        disagreement(node, format!("`{stated}`"), format!("the precision `{precision}`")).filter(|_| !agrees)
    })
}

pub(super) fn lengths(scope: &Scope) -> Vec<Fault> {
    let of = |name: &'static str| {
        compare(scope, "use the same lengths in both", move |usage, recipe| {
            let lengths = usage.scenario.lengths()?;
            let length = if name == "isl" { lengths.input } else { lengths.output };
            let node =
                unbound(scope, usage, recipe, ["benchmark", name]).filter(|node| node.loose_count() != Some(length))?;
            disagreement(node, plain(node), format!("an `{name}` of {length}"))
        })
    };
    [of("isl"), of("osl")].concat()
}

pub(super) fn concurrencies(scope: &Scope) -> Vec<Fault> {
    compare(scope, "list the same concurrencies in both; the recipe's are the ones measured", |usage, recipe| {
        let node = recipe.node.at(&["benchmark", "concurrencies"]).filter(|_| usage.entry.multinode)?;
        // An eval takes its concurrency from the job, and the variants of a group share the item's between them.
        usage.recipes.first().filter(|first| std::ptr::eq(*first, recipe))?;
        let lists = usage.recipes.iter().filter_map(|recipe| recipe.node.at(&["benchmark", "concurrencies"]));
        let stated: Option<BTreeSet<u32>> = lists.flat_map(concurrency_values).collect();
        let listed = usage.item.concurrencies();
        let shown = stated.as_ref().map_or_else(|| plain(node), |stated| join(stated, ", "));
        let agrees = stated.as_ref() == Some(&listed);
        disagreement(node, shown, format!("the concurrencies {}", join(&listed, ", "))).filter(|_| !agrees)
    })
}

/// A list, one number, or text such as `4x8x16`.
fn concurrency_values(node: &Node) -> Vec<Option<u32>> {
    match node.text() {
        Some(text) => text.split('x').map(|value| value.trim().parse().ok()).collect(),
        None if node.is_list() => node.items().iter().map(Node::loose_count).collect(),
        None => vec![node.loose_count()],
    }
}

pub(super) fn disaggregation(scope: &Scope) -> Vec<Fault> {
    compare(scope, "correct `disagg`, or move the item to an entry of its own", |usage, recipe| {
        let role = Role::ALL.into_iter().find(|&role| recipe.has_role(role))?;
        let node = recipe
            .nodes(role)
            .or(recipe.node.get("roles"))
            .filter(|_| recipe.is_disaggregated() != usage.entry.disagg)?;
        let shape = if usage.entry.disagg { "aggregated workers" } else { "prefill and decode workers" };
        disagreement(node, shape.to_owned(), format!("`disagg: {}`", usage.entry.disagg))
    })
}

/// The workers and GPUs that the master gives to a role of the recipe.
fn pool(usage: &Usage, recipe: &Recipe, role: Role) -> Option<(u64, u64)> {
    match (&usage.item.topology, role, recipe.is_disaggregated()) {
        (Topology::SingleNode(server), Role::Aggregated, false) => Some((1, server.gpus())),
        (whole @ Topology::MultiNode { prefill, decode }, Role::Aggregated, false) => {
            Some(((prefill.workers + decode.workers).into(), whole.gpus()))
        }
        (Topology::MultiNode { prefill: pool, .. }, Role::Prefill, true)
        | (Topology::MultiNode { decode: pool, .. }, Role::Decode, true) => Some((pool.workers.into(), pool.gpus())),
        _ => None,
    }
}

pub(super) fn workers(scope: &Scope) -> Vec<Fault> {
    let of = |role: Role| {
        compare(scope, "make `num-worker` the recipe's number of workers", move |usage, recipe| {
            let ((workers, gpus), node) = (pool(usage, recipe, role)?, recipe.workers(role)?);
            let stated = u64::from(node.loose_count()?);
            // The master may count the data-parallel ranks of one worker, which leaves the GPU count right.
            let ranks = recipe.argument(role, "data-parallel-size").and_then(Node::loose_count).map_or(1, u64::from);
            let is_doubtful = stated * ranks == workers
                && recipe.worker_gpus(role).is_some_and(|(each, _)| each.checked_mul(stated) == Some(gpus));
            let found = disagreement(node, stated.to_string(), format!("{workers} {} workers", role.name()))?;
            (stated != workers).then_some(Disagreement { is_doubtful, ..found })
        })
    };
    Role::ALL.map(of).concat()
}

pub(super) fn gpus(scope: &Scope) -> Vec<Fault> {
    let of = |role: Role| {
        compare(
            scope,
            "make `tp` x `pp` x `pcp-size` the GPUs of one worker; rates per GPU divide by it",
            move |usage, recipe| {
                let ((workers, gpus), (each, node)) = (pool(usage, recipe, role)?, recipe.worker_gpus(role)?);
                let stated =
                    each.saturating_mul(recipe.workers(role).and_then(Node::loose_count).map_or(workers, u64::from));
                disagreement(node, stated.to_string(), format!("{gpus} {} GPUs", role.name()))
                    .filter(|_| stated != gpus)
            },
        )
    };
    Role::ALL.map(of).concat()
}

pub(super) fn same_fingerprints(review: &Review) -> Vec<Fault> {
    let faults = review.change.edited_recipes().into_iter().map(|(entry, reference)| {
        let message = format!(
            "{}: `{}` changes, but fingerprints cover only its path, so old and new results look like one recipe",
            entry.key, reference.text
        );
        Fault::new(&reference.place, message, "sweep all of its points again, or give the new recipe a new file name")
    });
    faults.collect()
}
