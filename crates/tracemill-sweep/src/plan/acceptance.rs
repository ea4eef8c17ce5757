//! Gives agentic throughput jobs the golden acceptance length, and takes any forced length from evals.

use tracemill_catalog::{Engine, Golden, Point, Recipe, SpecDecoding, Thinking, vllm_config};

use super::client::value_of;
use crate::job::Job;
use crate::process::container_runtime;
use crate::settings::{Acceptance, Launcher};
use crate::word::{Variables, Word};

const VLLM_CONFIG: &str = "--speculative-config";
const ATOM_LENGTH: &str = "--spec-decode-acceptance-length";

pub(super) struct Policy<'a> {
    pub(super) golden: &'a Golden,
    pub(super) launcher: &'a Launcher,
    pub(super) point: &'a Point,
    pub(super) is_eval: bool,
}

impl Policy<'_> {
    fn wants_golden(&self) -> bool {
        let setup = &self.point.setup;
        setup.workload.lengths().is_none()
            && setup.spec_decoding != SpecDecoding::None
            && self.launcher.acceptance != Acceptance::Real
    }

    fn golden(&self, draft_length: Option<u32>) -> Result<f64, String> {
        let prefix = &self.point.setup.identity.model_prefix;
        let real = "or set `acceptance = \"real\"` on its launcher";
        let draft = draft_length
            .ok_or_else(|| format!("its server's arguments name no draft length; add `speculative-args`, {real}"))?;
        let thinking = if self.launcher.acceptance == Acceptance::ThinkingOff { Thinking::Off } else { Thinking::On };
        let mut found = self.golden.lengths(prefix, thinking, Some(draft));
        found
            .retain(|(_, place)| self.launcher.golden_file.as_ref().is_none_or(|name| place.file().ends_with(&**name)));
        match &found[..] {
            [] => Err(format!("`{prefix}` has no golden acceptance length for {draft} draft tokens; add one, {real}")),
            [(first, _), rest @ ..] if rest.iter().all(|(length, _)| length == first) => Ok(*first),
            _ => {
                let files: Vec<_> = found.iter().map(|(_, place)| place.file()).collect();
                Err(format!("{} give different acceptance lengths; name one with `golden-file`", files.join(" and ")))
            }
        }
    }

    /// The length that the config's additional settings ask to inject.
    fn requested(&self, variables: &Variables, draft_length: Option<u32>) -> Result<Option<f64>, String> {
        if variables.get("SYNTHETIC_ACCEPTANCE").is_none_or(|flag| flag.as_str() != "true") {
            return Ok(None);
        }
        let Some(stated) = variables.get("SYNTHETIC_ACCEPTANCE_LENGTH") else {
            return self.golden(draft_length).map(Some);
        };
        let length = stated.as_str().parse().ok().filter(|length: &f64| length.is_finite() && *length >= 1.0);
        length.map(Some).ok_or_else(|| "SYNTHETIC_ACCEPTANCE_LENGTH is not a number from 1 up".to_owned())
    }

    /// A recipe is run as it is where no golden length is certain, with a warning.
    pub(super) fn recipe(
        &self,
        recipe: &Recipe,
        variables: &Variables,
        warnings: &mut Vec<String>,
    ) -> Result<Recipe, String> {
        if self.is_eval {
            return Ok(recipe.with_acceptance(None));
        }
        if let Some(length) = self.requested(variables, recipe.draft_length())? {
            let forced = recipe.with_acceptance(Some(length));
            let nothing = "SYNTHETIC_ACCEPTANCE is set, but its recipe has no speculative decoding";
            return if forced.forces_acceptance() { Ok(forced) } else { Err(nothing.to_owned()) };
        }
        if self.wants_golden() && !recipe.forces_acceptance() {
            match self.golden(recipe.draft_length()) {
                Ok(length) => return Ok(recipe.with_acceptance(Some(length))),
                Err(reason) => warnings.push(format!("{} runs with real acceptance: {reason}", self.point.key)),
            }
        }
        Ok(recipe.clone())
    }

    pub(super) fn command(&self, words: &mut Vec<Word>, variables: &mut Variables) -> Result<(), String> {
        let texts: Vec<String> =
            words.iter().map(|word| word.as_str().replacen("--speculative_config", VLLM_CONFIG, 1)).collect();
        let (engine, draft_length) = speculation(&texts).unzip();
        let length = match self.is_eval {
            true => None,
            false => match self.requested(variables, draft_length)? {
                None if self.wants_golden() => Some(self.golden(draft_length)?),
                None => return Ok(()),
                stated => stated,
            },
        };
        if length.is_some() && engine.is_none() {
            return Err("SYNTHETIC_ACCEPTANCE is set, but its server's arguments name no draft length".to_owned());
        }
        let is_written_in = |name: &&str| texts.iter().any(|text| text.contains(&format!("{name}=")));
        if let Some(name) = Engine::forcing_variables().find(is_written_in).filter(|_| self.is_eval) {
            return Err(format!(
                "its command sets {name}, which would spoil an eval; move that to the launcher's `env`"
            ));
        }
        Engine::forcing_variables().for_each(|name| _ = variables.remove(name));
        let forced = engine.into_iter().flat_map(|engine| engine.variables(length));
        variables.extend(forced.filter_map(|(name, value)| Some((name.to_owned(), Word::of(value?)))));
        let is_passed = |name: &str| texts.iter().any(|text| text.contains(name) || text.contains(Job::VARIABLES_FILE));
        let mut lost = Engine::forcing_variables().filter(|name| variables.contains_key(*name) && !is_passed(name));
        if let Some((name, _)) = lost.next().zip(container_runtime(words)) {
            return Err(format!("{name} would not reach its container; add \"--env-file={{env_file}}\" to `prefix`"));
        }
        let rewritten = texts.iter().enumerate().filter_map(|(index, text)| {
            let before = index.checked_sub(1).map_or("", |before| &*texts[before]);
            match text.strip_prefix(VLLM_CONFIG).and_then(|rest| rest.strip_prefix('=')) {
                _ if text.starts_with(ATOM_LENGTH) || before == ATOM_LENGTH => None,
                Some(config) => Some(format!("{VLLM_CONFIG}={}", vllm_config(config, length))),
                None if before == VLLM_CONFIG => Some(vllm_config(text, length)),
                None => Some(text.clone()),
            }
        });
        *words = rewritten.map(Word::own).collect();
        if self.is_eval && is_forced_in(&words.iter().map(Word::as_str).collect::<Vec<_>>().join(" ")) {
            return Err("its command forces an acceptance length inside other text, which would spoil an eval; give \
                        that flag as an argument of its own"
                .to_owned());
        }
        words.extend(
            length.filter(|_| engine == Some(Engine::Atom)).map(|length| Word::of(format!("{ATOM_LENGTH}={length}"))),
        );
        Ok(())
    }
}

fn is_forced_in(command: &str) -> bool {
    let is_synthetic = |rest: &str| rest.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with("synthetic");
    command.contains(ATOM_LENGTH) || command.split("rejection_sample_method").skip(1).any(is_synthetic)
}

/// The engine and the draft length that a server's arguments show.
fn speculation(args: &[String]) -> Option<(Engine, u32)> {
    let count = |flag| value_of(args, flag)?.parse::<u32>().ok();
    let vllm = || {
        let config: serde_json::Value = serde_json::from_str(value_of(args, VLLM_CONFIG)?).ok()?;
        u32::try_from(config["num_speculative_tokens"].as_u64()?).ok()
    };
    let sglang = count("--speculative-dspark-block-size").or_else(|| count("--speculative-num-steps"));
    let found = [(Engine::Vllm, vllm()), (Engine::Sglang, sglang), (Engine::Atom, count("--num-speculative-tokens"))];
    found.into_iter().find_map(|(engine, draft)| Some((engine, draft?)))
}
