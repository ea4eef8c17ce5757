//! Throughput runs must force the golden acceptance length, and evals must force none.

use std::collections::BTreeMap;

use crate::acceptance::{Engine, SGLANG_COMPANIONS, ScriptSpeculation, Speculation, Thinking};
use crate::check::scope::{Scope, Usage};
use crate::fault::Fault;
use crate::layout::Layout;
use crate::master::{Lengths, Located, ScenarioType, SpecDecoding};
use crate::recipe::{Recipe, Role};
use crate::scripts;
use crate::source::Place;
use crate::words::join;
use crate::yaml::Node;

const INJECT: &str = "SYNTHETIC_ACCEPTANCE";
const INJECTED_LENGTH: &str = "SYNTHETIC_ACCEPTANCE_LENGTH";
/// Golden lengths have two decimals.
const TOLERANCE: f64 = 0.001;

fn injection(usage: &Usage) -> Option<Located> {
    usage.item.setting(INJECT).filter(|setting| setting.text == "true")
}

fn speculations(recipes: &[Recipe]) -> impl Iterator<Item = (&Recipe, Speculation)> {
    recipes.iter().flat_map(|recipe| Speculation::while_decoding(recipe).map(move |speculation| (recipe, speculation)))
}

/// The launcher of the later layout picks the length for an `srt-recipe` itself.
fn is_automatic(scope: &Scope, usage: &Usage) -> bool {
    scope.catalog.layout == Layout::Later && injection(usage).is_none()
}

/// A catalog without golden files has not taken up synthetic acceptance.
fn has_golden(scope: &Scope) -> bool {
    !scope.golden.is_empty()
        || (scope.catalog.settings.inferencex && scope.golden.defects.is_empty() && scope.keeps.scripts)
}

fn thinking(usage: &Usage) -> Thinking {
    let in_recipe = || Some(usage.recipes.first()?.node.at(&["benchmark", "env", "THINKING_MODE"])?.text()?.to_owned());
    let mode = usage.item.setting("THINKING_MODE").map(|setting| setting.text).or_else(in_recipe);
    if mode.as_deref() == Some(Thinking::Off.name()) { Thinking::Off } else { Thinking::On }
}

/// Each script that a wanted item runs, with the first such item.
fn used_scripts<'a>(
    scope: &'a Scope,
    is_wanted: impl Fn(&Usage) -> bool,
) -> impl Iterator<Item = (&'a Usage<'a>, Place, ScriptSpeculation)> {
    let mut users = BTreeMap::new();
    for usage in scope.usages.iter().filter(|usage| scope.keeps.scripts && !usage.entry.multinode && is_wanted(usage)) {
        for lookup in scripts::lookups(scope.catalog, usage.entry, usage.scenario.kind(), usage.item) {
            lookup.found(scope.catalog).map(|path| users.entry(path.clone()).or_insert(usage));
        }
    }
    let sources = users.into_iter().filter_map(|(path, usage)| Some((usage, scope.catalog.tree.source(&path)?)));
    sources.map(|(usage, source)| (usage, source.at(1), ScriptSpeculation::of(&source)))
}

fn draft_words(drafts: &[u32]) -> String {
    if drafts.is_empty() { "any draft length".to_owned() } else { format!("the draft length {}", join(drafts, " or ")) }
}

/// A fault unless `length` is golden for one of the draft lengths, or for any if none is known.
fn unless_golden(
    scope: &Scope,
    usage: &Usage,
    drafts: &[u32],
    (length, place): (f64, &Place),
    offset: f64,
) -> Option<Fault> {
    let (prefix, thinking) = (&*usage.entry.identity.model_prefix, thinking(usage));
    let golden = match drafts {
        [] => scope.golden.lengths(prefix, thinking, None),
        _ => drafts.iter().flat_map(|&draft| scope.golden.lengths(prefix, thinking, Some(draft))).collect(),
    };
    if prefix.is_empty() || golden.iter().any(|(golden, _)| (golden - length).abs() < TOLERANCE) {
        return None;
    }
    let forced = if length.is_nan() {
        "a length that is not a number".to_owned()
    } else {
        format!("the acceptance length {length:.2}")
    };
    let draft = draft_words(drafts);
    let Some((_, golden_place)) = golden.first() else {
        let message = format!("{forced} is forced, but `{prefix}` has no golden length for {draft}");
        return Some(usage.fault(
            place,
            &message,
            &format!("measure one, and add it to {}", scope.catalog.layout.golden()),
        ));
    };
    let values = |offset: f64| join(golden.iter().map(|(golden, _)| format!("{:.2}", golden - offset)), " or ");
    let message =
        format!("{forced} is forced, but the golden one for {draft} ({}) is {}", thinking.name(), values(0.0));
    let reason = if offset > 0.0 { ", since TensorRT-LLM counts one token less" } else { "" };
    Some(usage.fault(place, &message, &format!("set {}{reason}", values(offset))).related((*golden_place).clone()))
}

pub(super) fn wrong_lengths(scope: &Scope) -> Vec<Fault> {
    let mut faults = Vec::new();
    if !has_golden(scope) {
        return faults;
    }
    for usage in scope.usages.iter().filter(|usage| !is_automatic(scope, usage)) {
        let injected = injection(usage).and(usage.item.setting(INJECTED_LENGTH));
        let injected = injected.as_ref().map(|setting| (setting.text.parse().unwrap_or(f64::NAN), &setting.place));
        for (_, speculation) in speculations(&usage.recipes) {
            let written = speculation.forced.as_ref().map(|(length, place)| (*length, place));
            let offset = if injected.is_some() { 0.0 } else { speculation.engine.offset() };
            let drafts = speculation.draft_length.as_slice();
            faults.extend(injected.or(written).and_then(|forced| unless_golden(scope, usage, drafts, forced, offset)));
        }
    }
    for (usage, _, script) in used_scripts(scope, |_| true) {
        for (length, engine, place) in &script.forced {
            faults.extend(unless_golden(scope, usage, &script.draft_lengths, (*length, place), engine.offset()));
        }
    }
    faults
}

pub(super) fn unforced(scope: &Scope) -> Vec<Fault> {
    let mut faults = Vec::new();
    let is_agentic = |usage: &Usage| usage.scenario.kind() == ScenarioType::Agentic && has_golden(scope);
    for usage in scope.usages.iter().filter(|usage| is_agentic(usage) && injection(usage).is_none()) {
        for (recipe, speculation) in speculations(&usage.recipes) {
            let golden =
                scope.golden.lengths(&usage.entry.identity.model_prefix, thinking(usage), speculation.draft_length);
            if is_automatic(scope, usage) && golden.is_empty() {
                let message = format!(
                    "`{}` has no golden acceptance length for {}",
                    usage.entry.identity.model_prefix,
                    draft_words(speculation.draft_length.as_slice())
                );
                faults.push(usage.fault(
                    usage.place(),
                    &message,
                    "choose a draft length that the golden file has, or measure this one",
                ));
            } else if !is_automatic(scope, usage) && speculation.forced.is_none() {
                let message =
                    format!("{} drafts tokens with real acceptance, so its throughput does not compare", recipe.name());
                let fix = format!(
                    "add the settings `{INJECT}=true` and `{INJECTED_LENGTH}`, or force the length in the recipe"
                );
                faults.push(usage.fault(usage.place(), &message, &fix));
            }
        }
    }
    let speculates = |usage: &Usage| is_agentic(usage) && usage.item.spec_decoding != SpecDecoding::None;
    for (_, place, script) in used_scripts(scope, speculates) {
        if !script.draft_lengths.is_empty() && script.forcing.is_none() {
            // It may be forced in a file that the script reads.
            let message = "the script drafts tokens, but does not seem to force an acceptance length";
            faults
                .push(Fault::new(&place, message, "force the golden length unless `EVAL_ONLY` is true").doubtful(true));
        }
    }
    faults
}

pub(super) fn bad_setups(scope: &Scope) -> Vec<Fault> {
    let mut faults = Vec::new();
    for usage in &scope.usages {
        faults.extend(bad_injection(usage));
        for (recipe, speculation) in speculations(&usage.recipes) {
            let Some((_, place)) = &speculation.forced else { continue };
            if is_automatic(scope, usage) {
                let message = "a recipe of this layout may not force an acceptance length";
                faults.push(Fault::new(place, message, "remove it; the launcher sets the golden one"));
            } else if speculation.engine == Engine::Sglang {
                let is_set = |(name, value): &(&str, &str)| {
                    recipe.variable(speculation.role, name).and_then(Node::text) == Some(value)
                };
                for (name, value) in SGLANG_COMPANIONS.iter().filter(|companion| !is_set(companion)) {
                    let message = format!("SGLang's acceptance length is forced without `{name}: {value}`");
                    faults.push(Fault::new(place, message, "add that variable beside it"));
                }
            }
        }
    }
    faults
}

fn bad_injection(usage: &Usage) -> Option<Fault> {
    let length = usage.item.setting(INJECTED_LENGTH);
    let Some(switch) = injection(usage) else {
        let message = format!("`{INJECTED_LENGTH}` has no effect without `{INJECT}=true`");
        return Some(usage.fault(&length?.place, &message, "add that setting, or remove this one"));
    };
    let in_any_role = |holds: fn(&Speculation) -> bool| {
        usage
            .recipes
            .iter()
            .any(|recipe| Role::ALL.into_iter().filter_map(|role| Speculation::of(recipe, role)).any(|s| holds(&s)))
    };
    let (cause, fix) = match &*usage.entry.identity.framework {
        "" => return None,
        framework if !["dynamo-vllm", "dynamo-sglang"].contains(&framework) => {
            ("it works only for `dynamo-vllm` and `dynamo-sglang`", "force the length in the recipe")
        }
        _ if length.is_none() => ("the length is not given", "add the setting `SYNTHETIC_ACCEPTANCE_LENGTH`"),
        _ if usage.reference.is_none() => ("the item has no recipe", "add the setting `CONFIG_FILE`"),
        _ if !usage.recipes.is_empty() && !in_any_role(|_| true) => {
            ("the recipe has no speculative decoding", "configure it in the recipe, or remove the setting")
        }
        "dynamo-sglang" if usage.recipes.iter().any(|recipe| !recipe.has_role_variables()) => {
            ("no role of the recipe has an environment block to add it to", "give the decoding role one")
        }
        "dynamo-sglang" if in_any_role(|speculation| speculation.forced.is_some()) => {
            ("the recipe forces one already", "remove the `SGLANG_SIMULATE_ACC` variables from the recipe")
        }
        _ => return None,
    };
    Some(usage.fault(&switch.place, &format!("an acceptance length cannot be injected, since {cause}"), fix))
}

pub(super) fn forced_evals(scope: &Scope) -> Vec<Fault> {
    const WHY: &str = "which commits wrong tokens and makes the score meaningless";
    let can_have_evals = |usage: &Usage| usage.scenario.lengths().is_none_or(|lengths| lengths == Lengths::LONG);
    let mut faults = Vec::new();
    for usage in scope.usages.iter().filter(|usage| can_have_evals(usage) && !is_automatic(scope, usage)) {
        let (recipes, place, fix) = match usage.item.eval_recipe() {
            Some(reference) => (&usage.eval_recipes, reference.place, "remove the forced length from the eval recipe"),
            None => (
                &usage.recipes,
                usage.place().clone(),
                "add an `EVAL_CONFIG_FILE` setting that names a recipe without it",
            ),
        };
        // The launcher deletes TensorRT-LLM's variable for an eval.
        for (recipe, speculation) in
            speculations(recipes).filter(|(_, speculation)| speculation.engine != Engine::TensorRt)
        {
            let message = format!("evals run {} with forced acceptance, {WHY}", recipe.name());
            faults
                .extend(speculation.forced.map(|(_, forced_at)| usage.fault(&place, &message, fix).related(forced_at)));
        }
    }
    for (_, _, script) in used_scripts(scope, can_have_evals).filter(|(.., script)| !script.knows_evals) {
        let (message, fix) = (
            format!("evals run this script with forced acceptance, {WHY}"),
            "force it only when `EVAL_ONLY` is not true",
        );
        faults.extend(
            script.forcing.map(|(engine, place)| Fault::new(&place, message, fix).doubtful(engine == Engine::TensorRt)),
        );
    }
    faults
}
