//! The table of rules. A new rule is a function that returns its faults, a row here, and a row in the docs.

mod acceptance;
mod changelog;
mod documents;
mod entries;
mod recipes;
mod references;
mod scripts;

use self::Check::{Change, Either, Tree, Wording};
use super::scope::{Proposal, Review, Scope};
use crate::fault::{Fault, Kind};
use crate::settings::{Settings, Severity};

pub struct Rule {
    pub name: &'static str,
    /// Unless the settings give another.
    pub severity: Severity,
    pub summary: &'static str,
    pub(super) check: Check,
    /// Whether the rule is on when the settings do not name it.
    pub(super) applies: fn(&Settings) -> bool,
}

#[derive(Clone, Copy)]
pub(super) enum Check {
    /// Looks at one revision. For a change it runs on both, and only new faults count.
    Tree(fn(&Scope) -> Vec<Fault>),
    Change(fn(&Review) -> Vec<Fault>),
    /// The first without a change, the second with one.
    Either(fn(&Scope) -> Vec<Fault>, fn(&Review) -> Vec<Fault>),
    /// Looks at the pull request's title or text.
    Wording(fn(&Proposal) -> Vec<Fault>),
}

const fn error(name: &'static str, check: Check, summary: &'static str) -> Rule {
    Rule { name, severity: Severity::Error, summary, check, applies: |_| true }
}

const fn warning(name: &'static str, check: Check, summary: &'static str) -> Rule {
    Rule { severity: Severity::Warning, ..error(name, check, summary) }
}

impl Rule {
    const fn when(self, applies: fn(&Settings) -> bool) -> Self {
        Self { applies, ..self }
    }

    const fn of_inferencex(self) -> Self {
        self.when(|settings| settings.inferencex)
    }
}

/// Where both rules of a pair have a finding on one line, the second only repeats the first.
pub(super) const ECHOES: [(&str, &str); 3] = [
    ("dangling-reference", "stale-path"),
    ("dangling-reference", "recipe-external"),
    ("changelog-plan", "recipe-fingerprint"),
];

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    error("yaml-syntax", Tree(|scope| scope.defects(&[Kind::Syntax])), "A file is not YAML"),
    error("repeated-key", Tree(|scope| scope.defects(&[Kind::RepeatedKey])), "A key occurs twice"),
    error("unknown-field", Tree(|scope| scope.defects(&[Kind::UnknownField])), "A field is not in the schema"),
    error("schema", Tree(|scope| scope.defects(&[Kind::Schema, Kind::Outdated])), "A value is missing, mistyped or at odds with another"),
    error("value-range", Tree(entries::out_of_range), "No server could run with a value"),
    warning("master-name", Tree(entries::misnamed_masters), "A file is named almost like a master, and is not read"),
    error("runner-label", Tree(entries::unknown_runners), "A runner is not a label of runners.yaml"),
    error("runner-cluster", Tree(entries::cluster_membership), "A node is not in exactly one cluster"),
    error("runner-hardware", Tree(entries::unplannable), "A DRAM budget or node count cannot be worked out"),
    warning("setting-repeated", Tree(entries::repeated_settings), "An item sets one variable to two values"),
    warning("sequence-length", Tree(entries::lengths_without_jobs), "InferenceX has no job for a scenario's lengths").of_inferencex(),

    error("recipe-missing", Tree(recipes::missing), "A recipe does not exist"),
    warning("recipe-external", Tree(recipes::maybe_external), "A recipe is not in the catalog, and may be in srt-slurm"),
    error("recipe-variant", Tree(recipes::bad_variants), "A selector or a concurrency has no variant"),
    error("recipe-bound-field", Tree(recipes::bound_fields), "A recipe sets what the master binds"),
    error("recipe-image", Tree(recipes::images), "The recipe runs another image"),
    error("recipe-disagg", Tree(recipes::disaggregation), "Only one of master and recipe is disaggregated"),
    error("recipe-workers", Tree(recipes::workers), "The recipe has another number of workers"),
    warning("recipe-gpus", Tree(recipes::gpus), "The recipe's workers use another number of GPUs"),
    error("recipe-concurrency", Tree(recipes::concurrencies), "The recipe measures other concurrencies"),
    error("recipe-lengths", Tree(recipes::lengths), "The recipe measures other sequence lengths"),
    warning("recipe-precision", Tree(recipes::precisions), "The recipe names another precision"),
    warning("recipe-fingerprint", Change(recipes::same_fingerprints), "A recipe changes while its fingerprint stays"),

    error("acceptance-length", Tree(acceptance::wrong_lengths), "A forced acceptance length is not the golden one"),
    error("acceptance-missing", Tree(acceptance::unforced), "An agentic speculative run has no golden length forced"),
    error("acceptance-setup", Tree(acceptance::bad_setups), "An acceptance length cannot take effect as it is set"),
    error("eval-verification", Tree(acceptance::forced_evals), "An eval would run with forced acceptance"),

    error("launcher-missing", Tree(scripts::missing_launchers), "A node has no launcher"),
    error("script-missing", Tree(scripts::missing_scripts), "An item has no script"),
    error("script-chat-template", Tree(scripts::without_chat_template), "An MTP script benchmarks without the chat template"),
    error("sweep-settings", Tree(scripts::sweep_settings), "A sweep cannot use what tracemill.toml says under [sweep]"),

    error("changelog-format", Tree(changelog::format), "The changelog breaks a byte rule"),
    error("changelog-append", Change(changelog::not_appended), "A change does more than append, or correct links"),
    error("changelog-link", Either(changelog::old_links, changelog::new_links), "An entry does not link to its pull request"),
    error("changelog-coverage", Change(changelog::uncovered), "No new entry names a key that the change touches"),
    error("changelog-plan", Change(changelog::unplannable), "The new entries do not give the sweep that they ask for"),
    error("changelog-retired", Change(changelog::not_retired), "An entry logs a removal that does not happen"),
    warning("changelog-behind", Change(changelog::behind), "The base has appended entries too, so a merge will conflict"),
    warning("base-unreadable", Change(changelog::unreadable_base), "A file of the base is broken, so the change is not wholly checked"),
    error("changelog-single-entry", Change(changelog::several_entries), "A change in the later layout has several entries").of_inferencex(),
    error("changelog-english", Change(changelog::not_english), "An entry in the later layout is not in English").of_inferencex(),

    error("dangling-reference", Change(references::dangling), "A file names a file or key that the change deletes"),
    warning("stale-path", Tree(references::stale_paths), "A comment names a file that does not exist"),
    error("paired-documents", Change(documents::unpaired), "A document changes without its twin"),
    warning("models-page", Change(documents::unrecorded), "Keys are removed and MODELS.md stays the same").of_inferencex(),
    error("bilingual-title", Wording(documents::title), "The title lacks its English or Chinese half").when(|settings| settings.bilingual),
    error("bilingual-body", Wording(documents::body), "The text lacks its English or Chinese section").when(|settings| settings.bilingual),
];
