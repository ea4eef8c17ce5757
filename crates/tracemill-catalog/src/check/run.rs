use std::collections::HashSet;

use super::baseline;
use super::report::{Finding, Report};
use super::rules::{Check, ECHOES, RULES, Rule};
use super::scope::{Keeps, Proposal, Review, Scope};
use crate::catalog::Catalog;
use crate::change::Change;
use crate::changelog::Changelog;
use crate::fault::{Error, Fault};
use crate::settings::{Settings, Severity};
use crate::words::suggest;

impl Catalog {
    /// An error means that the check could not be made. What it finds is in the report.
    pub fn check(&self, proposal: &Proposal) -> Result<Report, Error> {
        Error::unless_empty(unknown_rules(&self.settings))?;
        let change = proposal.base_ref.as_deref().map(|base_ref| Change::since(self, base_ref)).transpose()?;
        let change = change.as_ref();
        let keeps = Keeps::of(&Vec::from_iter([self].into_iter().chain(change.map(|change| &change.base))));
        let changelog = match change {
            Some(change) => &change.head_log,
            None => &Changelog::of(self),
        };
        let head = Scope::new(self, changelog, keeps, proposal);
        let base = change.map(|change| Scope::new(&change.base, &change.base_log, keeps, proposal));
        let review = change.map(|change| Review::new(change, proposal));

        let mut report = Report::default();
        for (rule, severity) in RULES.iter().filter_map(|rule| Some((rule, severity(rule, &self.settings)?))) {
            let faults = match (rule.check, &base, &review) {
                (Check::Tree(check) | Check::Either(check, _), None, _) => distinct(check(&head)),
                (Check::Tree(check), Some(base), _) => {
                    let faults = distinct(check(&head));
                    report.inherited += faults.len();
                    let new =
                        if faults.is_empty() { faults } else { baseline::only_new(faults, &distinct(check(base))) };
                    report.inherited -= new.len();
                    new
                }
                (Check::Change(check) | Check::Either(_, check), _, review) => {
                    distinct(review.as_ref().map(check).unwrap_or_default())
                }
                (Check::Wording(check), ..) => check(proposal),
            };
            report.findings.extend(faults.into_iter().map(|fault| {
                let severity = if fault.doubtful { Severity::Warning } else { severity };
                Finding { rule: rule.name, severity, fault }
            }));
        }
        drop_echoes(&mut report.findings);
        report.findings.sort_by_cached_key(|finding| (finding.fault.place.file().to_owned(), finding.fault.place.line));
        Ok(report)
    }

    /// The way from the top of the git repository to the catalog's root: empty, or ending in `/`.
    pub fn repository_prefix(&self) -> String {
        self.tree.git().prefix()
    }
}

fn unknown_rules(settings: &Settings) -> impl Iterator<Item = Fault> {
    let names = || RULES.iter().map(|rule| rule.name);
    settings.levels.iter().filter(move |level| !names().any(|name| name == level.rule)).map(move |level| {
        let fix = suggest(&level.rule, names(), "`tracemill check --list-rules` lists the rules");
        Fault::new(&level.place, format!("there is no rule `{}`", level.rule), fix)
    })
}

/// `None` if the rule is off.
fn severity(rule: &Rule, settings: &Settings) -> Option<Severity> {
    match settings.levels.iter().find(|level| level.rule == rule.name) {
        Some(level) => level.severity,
        None => (rule.applies)(settings).then_some(rule.severity),
    }
}

/// One mistake gets one finding, from the rule that knows most about it.
fn drop_echoes(findings: &mut Vec<Finding>) {
    let mut seen = HashSet::new();
    findings.retain(|Finding { fault, .. }| seen.insert((fault.place.to_string(), fault.message.clone())));
    for (better, echo) in ECHOES {
        let line = |finding: &Finding| finding.fault.place.to_string();
        let explained: HashSet<String> = findings.iter().filter(|finding| finding.rule == better).map(line).collect();
        findings.retain(|finding| finding.rule != echo || !explained.contains(&line(finding)));
    }
}

/// Items that share a line of a recipe or script have one fault there, not one each.
fn distinct(mut faults: Vec<Fault>) -> Vec<Fault> {
    let mut seen = HashSet::new();
    faults.retain(|fault| seen.insert((fault.place.to_string(), fault.message.clone())));
    faults
}
