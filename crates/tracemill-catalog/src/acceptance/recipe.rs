//! How each engine's recipe states its draft length and forces an acceptance length.

use crate::recipe::{Recipe, Role};
use crate::source::Place;
use crate::yaml::Node;

pub(super) const SGLANG_LENGTH: &str = "SGLANG_SIMULATE_ACC_LEN";
pub(super) const TRT_ACCEPTED: &str = "TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS";
/// Without these, SGLang does not reach the forced length with real tokens.
pub(crate) const SGLANG_COMPANIONS: [(&str, &str); 2] =
    [("SGLANG_SIMULATE_ACC_METHOD", "match-expected"), ("SGLANG_SIMULATE_ACC_TOKEN_MODE", "real-draft-token")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Vllm,
    Sglang,
    TensorRt,
    Atom,
}

impl Engine {
    /// What the engine's setting leaves out: TensorRT-LLM does not count the target's own token.
    pub(crate) fn offset(self) -> f64 {
        if self == Self::TensorRt { 1.0 } else { 0.0 }
    }
}

/// The speculative decoding of one role.
pub(crate) struct Speculation {
    pub role: Role,
    pub engine: Engine,
    pub draft_length: Option<u32>,
    /// The acceptance length that the recipe forces, which is NaN if its setting is no number.
    pub forced: Option<(f64, Place)>,
}

impl Speculation {
    pub(crate) fn of(recipe: &Recipe, role: Role) -> Option<Self> {
        let argument = |name| recipe.argument(role, name);
        let number = |node: &Node| (node.loose_number().unwrap_or(f64::NAN), recipe.place(node));
        let found = |engine: Engine, draft: Option<&Node>, forced: Option<&Node>| {
            let forced = forced.map(number).map(|(value, place)| (value + engine.offset(), place));
            (draft.is_some() || forced.is_some()).then(|| Self {
                role,
                engine,
                draft_length: draft.and_then(Node::loose_count),
                forced,
            })
        };
        // TensorRT-LLM has an argument of the same name as vLLM's.
        let config = argument("speculative-config");
        let trt_draft =
            config.and_then(|config| config.get("max_draft_len").or(config.get("num_nextn_predict_layers")));
        // SGLang takes a length that is not above 0 for none.
        let sglang_forced =
            recipe.variable(role, SGLANG_LENGTH).filter(|node| node.loose_number().is_none_or(|n| n > 0.0));
        let sglang_draft = argument("speculative-dspark-block-size").or(argument("speculative-num-steps"));
        found(Engine::TensorRt, trt_draft, recipe.variable(role, TRT_ACCEPTED))
            .or_else(|| Some(Self::of_vllm(recipe, role, config?)))
            .or_else(|| found(Engine::Sglang, sglang_draft, sglang_forced))
            .or_else(|| {
                found(Engine::Atom, argument("num-speculative-tokens"), argument("spec-decode-acceptance-length"))
            })
    }

    fn of_vllm(recipe: &Recipe, role: Role, config: &Node) -> Self {
        let json =
            config.text().map_or_else(|| config.to_json(), |text| serde_json::from_str(text).unwrap_or_default());
        let number = |name: &str| json[name].as_f64().or_else(|| json[name].as_str()?.parse().ok());
        let is_forced = json["rejection_sample_method"] == "synthetic";
        Self {
            role,
            engine: Engine::Vllm,
            draft_length: number("num_speculative_tokens").map(|tokens| tokens as u32),
            forced: is_forced
                .then(|| (number("synthetic_acceptance_length").unwrap_or(f64::NAN), recipe.place(config))),
        }
    }

    /// Prefill workers generate too few tokens for their setting to matter.
    pub(crate) fn while_decoding(recipe: &Recipe) -> impl Iterator<Item = Self> {
        Role::DECODING.into_iter().filter(|&role| recipe.has_role(role)).filter_map(|role| Self::of(recipe, role))
    }
}

impl Recipe {
    /// How many tokens its decoding workers draft in a step, which selects the golden acceptance length.
    pub fn draft_length(&self) -> Option<u32> {
        Speculation::while_decoding(self).find_map(|speculation| speculation.draft_length)
    }
}
