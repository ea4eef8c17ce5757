//! The body of a request to either completion route. Unknown keys are accepted, as vLLM does.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::body::Body;
use super::prompt::{Prompt, PromptBuilder};
use crate::config::Counting;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Text,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Completion {
    pub model: Option<String>,
    pub prompt: Prompt,
    pub max_tokens: Option<u32>,
    pub streams: bool,
    pub wants_usage: bool,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a JSON object")]
struct Json<'a> {
    model: Option<String>,
    messages: Option<Vec<Message<'a>>>,
    prompt: Option<&'a RawValue>,
    max_tokens: Option<f64>,
    max_completion_tokens: Option<f64>,
    n: Option<f64>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a message")]
struct Message<'a> {
    role: &'a RawValue,
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

impl Completion {
    /// With `block_tokens`, which needs a body that was not skimmed, the prompt gets the keys of its blocks.
    pub(crate) fn parse(api: Api, body: &Body, counting: &Counting, block_tokens: Option<u32>) -> Result<Self, String> {
        let text = body.json().strip_prefix("\u{feff}".as_bytes()).unwrap_or(body.json());
        let json: Json = serde_json::from_slice(text).map_err(|error| error.to_string())?;
        let limit = json.max_completion_tokens.or(json.max_tokens);
        if limit.is_some_and(|limit| limit < 1.0 || limit.fract() != 0.0) {
            return Err("the output limit must be a whole number of at least 1".to_owned());
        }
        if json.n.is_some_and(|choices| choices != 1.0) {
            return Err("`n` must be 1".to_owned());
        }
        let mut prompt = PromptBuilder::new(body, counting, block_tokens);
        match api {
            Api::Text => prompt.add_prompt(json.prompt.ok_or("`prompt` is missing")?)?,
            Api::Chat => {
                for message in json.messages.filter(|list| !list.is_empty()).ok_or("`messages` is missing or empty")? {
                    prompt.mark(message.role.get());
                    message.content.map_or(Ok(()), |content| prompt.add_content(content))?;
                }
            }
        }
        Ok(Self {
            model: json.model,
            prompt: prompt.finish(),
            max_tokens: limit.map(|limit| limit as u32),
            streams: json.stream == Some(true),
            wants_usage: json.stream_options.is_some_and(|options| options.include_usage == Some(true)),
        })
    }
}
