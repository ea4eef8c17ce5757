//! The published AgentX corpora, and how a data set on the hub is read.

use std::path::PathBuf;

use crate::hub::{Hub, Repo, RepoKind};
use crate::{Error, Notice, Notify, weka};

const ALIAS_PREFIX: &str = "semianalysis_cc_traces_weka";
const REPO_PREFIX: &str = "semianalysisai/cc-traces-weka";
/// The one repository that the scenarios accept by name.
pub const SCENARIO_REPO: &str = "semianalysisai/cc-traces-weka-062126";
/// The alias to suggest.
pub const SCENARIO_ALIAS: &str = "semianalysis_cc_traces_weka_062126";

/// What a `--public-dataset` alias stands for.
#[derive(Debug, PartialEq, Eq)]
pub struct Dataset {
    pub repo: String,
    pub accepted_by_scenarios: bool,
}

pub fn by_alias(alias: &str) -> Option<Dataset> {
    let ending = alias.strip_prefix(ALIAS_PREFIX)?;
    if matches!(ending, "" | "_no_subagents") {
        return Some(Dataset { repo: format!("{REPO_PREFIX}-no-subagents-051826"), accepted_by_scenarios: false });
    }
    let (ending, size) = ending.strip_suffix("_256k").map_or((ending, ""), |ending| (ending, "-256k"));
    let release = match ending {
        "_with_subagents" => "-062126".to_owned(),
        "_with_subagents_060226"
        | "_with_subagents_060526"
        | "_with_subagents_060826"
        | "_061326"
        | "_061526"
        | "_062126" => ending.replace('_', "-"),
        _ => return None,
    };
    Some(Dataset { repo: format!("{REPO_PREFIX}{release}{size}"), accepted_by_scenarios: true })
}

/// The files of a data set's `train` split: `traces.jsonl`, or else the JSON files that belong to no other split.
pub(crate) fn fetch(hub: &Hub, name: &str, notify: Notify) -> Result<Vec<PathBuf>, Error> {
    let repo = Repo::new(RepoKind::Dataset, name, "main")?;
    let listing = match hub.fetch(&repo, "traces.jsonl", notify) {
        Ok(Some(path)) => return Ok(vec![path]),
        Ok(None) => hub.list(&repo),
        Err(error) => Err(error),
    };
    let mut paths = Vec::new();
    if let Ok(Some(listed)) = &listing {
        for file in train_files(listed) {
            let missing = || repo.error(format!("the hub lists {file} but does not serve it; try again later"));
            paths.push(hub.fetch(&repo, file, notify)?.ok_or_else(missing)?);
        }
    } else if let (folder, cached) = hub.cached(&repo)
        && let files @ [_, ..] = &train_files(&cached)[..]
    {
        paths.extend(files.iter().map(|file| folder.join(file)));
        let message = format!(
            "using the {} cached file(s) of {name}; run once with the hub in reach to be sure that they are all",
            paths.len()
        );
        notify(Notice::Warning { code: "hub_unreachable", message });
    }
    if !paths.is_empty() {
        return Ok(paths);
    }
    Err(repo.error(if listing?.iter().flatten().any(|file| file.ends_with(".parquet")) {
        "its traces are stored as Parquet; export them as JSONL and name that file instead".to_owned()
    } else {
        format!("has no traces.jsonl or other JSON traces {}", hub.advice_when_missing(&repo))
    }))
}

fn train_files(listed: &[String]) -> Vec<&String> {
    let names_split =
        |file: &str, splits: &[&str]| file.split(|c: char| !c.is_ascii_alphabetic()).any(|word| splits.contains(&word));
    let mut files: Vec<_> = (listed.iter())
        .filter(|file| {
            let name = file.rsplit('/').next().unwrap_or(file);
            weka::is_trace_file_name(name) && !name.starts_with("dataset_info") && name != "config.json"
        })
        .filter(|file| !names_split(file, &["test", "validation", "valid", "dev", "eval"]))
        .collect();
    if files.iter().any(|file| names_split(file, &["train"])) {
        files.retain(|file| names_split(file, &["train"]));
    }
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_name_their_repositories() {
        for (ending, repo, accepted) in [
            ("", "-no-subagents-051826", false),
            ("_no_subagents", "-no-subagents-051826", false),
            ("_with_subagents", "-062126", true),
            ("_with_subagents_256k", "-062126-256k", true),
            ("_with_subagents_060526_256k", "-with-subagents-060526-256k", true),
            ("_061326", "-061326", true),
        ] {
            let expected = Dataset { repo: format!("{REPO_PREFIX}{repo}"), accepted_by_scenarios: accepted };
            assert_eq!(by_alias(&format!("{ALIAS_PREFIX}{ending}")), Some(expected));
        }
        assert_eq!(by_alias(SCENARIO_ALIAS).unwrap().repo, SCENARIO_REPO);
        assert_eq!(by_alias("semianalysis_cc_traces_weka_256k"), None);
        assert_eq!(by_alias("sharegpt"), None);
    }

    #[test]
    fn only_the_train_split_is_read() {
        let pick = |names: &[&str]| {
            let listed: Vec<String> = names.iter().map(|name| name.to_string()).collect();
            train_files(&listed).into_iter().cloned().collect::<Vec<_>>()
        };
        assert_eq!(
            pick(&["README.md", "stats.json", "data/train-1.jsonl", "data/test-1.jsonl"]),
            ["data/train-1.jsonl"]
        );
        assert_eq!(pick(&["b.json", "a.json.gz", "dataset_infos.json", "test.jsonl"]), ["a.json.gz", "b.json"]);
    }
}
