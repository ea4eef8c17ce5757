//! `tracemill check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;
use tracemill_catalog::{Catalog, Proposal, RULES, Severity};

use super::location::LocationArgs;
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Change")]
pub(crate) struct Args {
    /// Check the working tree as a change to this revision, and report only what it brings
    #[arg(long, value_name = "REV")]
    base_ref: Option<String>,
    /// The pull request's number, to which new changelog entries must link
    #[arg(long, value_name = "N", requires = "base_ref")]
    pr: Option<u64>,
    /// The pull request's title
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    title: Option<String>,
    /// A file with the pull request's text
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text", help_heading = "Output")]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format", help_heading = "Output")]
    json: bool,
    /// List the rules and their default severities
    #[arg(long, help_heading = "Output")]
    list_rules: bool,
    #[command(flatten)]
    location: LocationArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

pub(super) fn run(args: Args) -> Outcome {
    let format = if args.json { Format::Json } else { args.format };
    if args.list_rules {
        return list_rules(format);
    }
    let location = args.location.location();
    let read = |path: PathBuf| fs_err::read(&path).map(|bytes| (path.display().to_string(), bytes));
    let from_folder = |path| if location.folder == Path::new(".") { path } else { location.folder.join(path) };
    let body = args.body_file.map(from_folder).map(read).transpose()?;
    let catalog = Catalog::open(&location)?;
    let Args { base_ref, pr, title, .. } = args;
    let report = catalog.check(&Proposal { base_ref, pr, title, body, sweep_faults: Some(tracemill_sweep::faults) })?;
    let printed = match format {
        Format::Json => terminal::print_json(&report.to_json()),
        _ if report.findings.is_empty() => Ok(()),
        Format::Text => terminal::print(&report.to_text()),
        Format::Github => terminal::print(&report.to_annotations(&catalog.repository_prefix())),
    };
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let gap = if format == Format::Text && errors + warnings > 0 { "\n" } else { "" };
    let inherited =
        if report.inherited > 0 { format!("  already in the base: {}", report.inherited) } else { String::new() };
    terminal::note(&format!("{gap}errors: {errors}  warnings: {warnings}{inherited}"));
    // A closed pipe must not turn errors into a pass.
    if errors > 0 {
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn list_rules(format: Format) -> Outcome {
    if format == Format::Json {
        let rules = RULES
            .iter()
            .map(|rule| json!({"rule": rule.name, "severity": rule.severity.name(), "summary": rule.summary}));
        terminal::print_json(&json!({"rules": rules.collect::<Vec<_>>()}))?;
    } else {
        let rows = RULES.iter().map(|rule| [rule.name, rule.severity.name(), rule.summary].map(str::to_owned).to_vec());
        terminal::print(&terminal::table(&rows.collect::<Vec<_>>(), 3))?;
    }
    Ok(ExitCode::SUCCESS)
}
