//! How each engine's recipe states its draft length and forces an acceptance length.

use crate::recipe::{Recipe, Role};
use crate::source::Place;
use crate::yaml::Node;

const VLLM_CONFIG: &str = "speculative-config";
const ATOM_LENGTH: &str = "spec-decode-acceptance-length";
pub(super) const SGLANG_LENGTH: &str = "SGLANG_SIMULATE_ACC_LEN";
pub(super) const TRT_ACCEPTED: &str = "TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS";
/// Without these, SGLang does not reach the forced length with real tokens.
pub(crate) const SGLANG_COMPANIONS: [(&str, &str); 2] =
    [("SGLANG_SIMULATE_ACC_METHOD", "match-expected"), ("SGLANG_SIMULATE_ACC_TOKEN_MODE", "real-draft-token")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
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

    /// The names of every engine's [`Self::variables`].
    pub fn forcing_variables() -> impl Iterator<Item = &'static str> {
        [Self::Sglang, Self::TensorRt].into_iter().flat_map(|engine| engine.variables(None)).map(|(name, _)| name)
    }

    /// The variables that force an acceptance length. Without one, they have no value and must be unset.
    pub fn variables(self, length: Option<f64>) -> Vec<(&'static str, Option<String>)> {
        // Rounding hides the binary error of the subtraction.
        let setting = length.map(|length| (((length - self.offset()) * 1e6).round() / 1e6).to_string());
        let companions = SGLANG_COMPANIONS.map(|(name, value)| (name, length.map(|_| value.to_owned())));
        match self {
            Self::Sglang => [(SGLANG_LENGTH, setting)].into_iter().chain(companions).collect(),
            Self::TensorRt => vec![(TRT_ACCEPTED, setting)],
            Self::Vllm | Self::Atom => Vec::new(),
        }
    }
}

/// vLLM's `speculative-config` with an acceptance length forced, or with real verification.
pub fn vllm_config(written: &str, length: Option<f64>) -> String {
    const METHOD: &str = "rejection_sample_method";
    const LENGTH: &str = "synthetic_acceptance_length";
    let Ok(serde_json::Value::Object(mut config)) = serde_json::from_str(written) else { return written.to_owned() };
    match length {
        Some(length) => config.extend([(METHOD.to_owned(), "synthetic".into()), (LENGTH.to_owned(), length.into())]),
        None if config.get(METHOD).is_some_and(|method| method == "synthetic") => {
            config.shift_remove(LENGTH);
            config.insert(METHOD.to_owned(), "block".into());
        }
        None => return written.to_owned(),
    }
    serde_json::Value::Object(config).to_string()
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
        let config = argument(VLLM_CONFIG);
        let trt_draft =
            config.and_then(|config| config.get("max_draft_len").or(config.get("num_nextn_predict_layers")));
        // SGLang takes a length that is not above 0 for none.
        let sglang_forced =
            recipe.variable(role, SGLANG_LENGTH).filter(|node| node.loose_number().is_none_or(|n| n > 0.0));
        let sglang_draft = argument("speculative-dspark-block-size").or(argument("speculative-num-steps"));
        found(Engine::TensorRt, trt_draft, recipe.variable(role, TRT_ACCEPTED))
            .or_else(|| Some(Self::of_vllm(recipe, role, config?)))
            .or_else(|| found(Engine::Sglang, sglang_draft, sglang_forced))
            .or_else(|| found(Engine::Atom, argument("num-speculative-tokens"), argument(ATOM_LENGTH)))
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

    /// Whether its decoding workers have an acceptance length written in.
    pub fn forces_acceptance(&self) -> bool {
        Speculation::while_decoding(self).any(|speculation| speculation.forced.is_some())
    }

    /// The recipe with this acceptance length forced on every role that speculates or, without one, on none.
    pub fn with_acceptance(&self, length: Option<f64>) -> Self {
        let mut recipe = self.clone();
        for role in Role::ALL.into_iter().filter(|&role| self.has_role(role)) {
            let Some(Speculation { engine, .. }) = Speculation::of(self, role) else { continue };
            for (name, value) in engine.variables(length) {
                recipe = recipe.with_variable(role, name, value.as_deref());
            }
            match (engine, self.argument(role, VLLM_CONFIG)) {
                (Engine::Vllm, Some(config)) => {
                    let written = config.text().map_or_else(|| config.to_json().to_string(), str::to_owned);
                    recipe = recipe.with_argument(role, VLLM_CONFIG, Some(&vllm_config(&written, length)));
                }
                (Engine::Atom, _) => {
                    recipe =
                        recipe.with_argument(role, ATOM_LENGTH, length.map(|length| length.to_string()).as_deref());
                }
                _ => {}
            }
        }
        recipe
    }
}
