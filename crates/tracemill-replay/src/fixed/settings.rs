//! The flags, checked and resolved.

use serde_json::{Map, Value, json};
use tracemill_wire::Trust;
use tracemill_workload::hub::Hub;

use super::flags::{Flags, ForeignFlags, ServerFlags};
use super::plan::Shape;
use crate::error::usage;
use crate::target::{Target, command_line};
use crate::{Error, pairs};

const COMPLETION_BACKENDS: [&str; 5] = ["vllm", "sglang", "openai", "lmdeploy", "scalellm"];
const CHAT_BACKEND: &str = "openai-chat";
const KEY_VARIABLES: [&str; 2] = ["TRACEMILL_API_KEY", "OPENAI_API_KEY"];

/// A fixed-length load whose flags agree with each other.
pub struct Settings {
    pub(super) flags: Flags,
    pub(super) target: Target,
    pub(super) hub: Hub,
    pub(super) shape: Shape,
    pub(super) dialect: Dialect,
    pub(super) metadata: Map<String, Value>,
    /// Without credentials.
    pub(super) command_line: String,
}

/// What is the same in the body of every request.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) is_chat: bool,
    best_of: u32,
    logprobs: Option<u32>,
    ignore_eos: bool,
}

impl Settings {
    /// `arguments` are the command line without the program's name, for the record.
    pub fn resolve(
        flags: Flags,
        arguments: &[String],
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        refuse_unsupported(&flags.foreign)?;
        let (server, prompts, load) = (&flags.server, &flags.prompts, &flags.load);
        let (is_chat, route) = route(server)?;
        let host = if server.host.parse::<std::net::Ipv6Addr>().is_ok() {
            &format!("[{}]", server.host)
        } else {
            &server.host
        };
        let url = server.base_url.clone().unwrap_or_else(|| format!("{host}:{}", server.port));
        let headers = pairs::headers(&server.header).map_err(|cause| usage(format!("--header: {cause}")))?;
        // A key that merely lies in the environment gives way to credentials on the command line.
        let has_own = url.contains('@') || headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let inherited = KEY_VARIABLES.into_iter().filter_map(variable).find(|key| !has_own && !key.trim().is_empty());
        let key = server.api_key.clone().or(inherited);
        let mut target = Target::new(&[&url], route, headers, key.as_deref(), Trust::System)?;

        let shape = Shape {
            seed: prompts.seed,
            requests: load.num_prompts,
            prefix_tokens: prompts.random_prefix_len,
            input_tokens: prompts.random_input_len,
            output_tokens: prompts.random_output_len,
            range_ratio: prompts.random_range_ratio,
            rate: load.request_rate,
            burstiness: load.burstiness,
        };
        if shape.input_tokens + shape.prefix_tokens == 0 {
            return Err(usage("--random-input-len is 0 and there is no prefix, so the prompts would be empty"));
        }
        Ok(Self {
            shape,
            hub: Hub::from_variables(variable),
            dialect: Dialect { is_chat, best_of: load.best_of, logprobs: load.logprobs, ignore_eos: load.ignore_eos },
            metadata: metadata(&flags.results.metadata, &mut target)?,
            command_line: target.secrets.scrub(&command_line(arguments)),
            target,
            flags,
        })
    }

    pub fn shows_progress(&self) -> bool {
        !self.flags.results.disable_tqdm
    }

    /// The most requests in flight. Upstream takes 0 for no limit.
    pub(super) fn slots(&self) -> u32 {
        self.flags.load.max_concurrency.filter(|&slots| slots > 0).unwrap_or(u32::MAX)
    }

    /// How many connections are certain to be open at once.
    pub(super) fn connections(&self) -> u32 {
        let is_paced = self.shape.rate.is_finite() && self.slots() == u32::MAX;
        let measured = if is_paced { 1 } else { self.shape.requests };
        self.slots().min(measured.max(self.flags.load.num_warmups))
    }
}

impl Dialect {
    /// Upstream's fields in upstream's order.
    pub(super) fn body(self, model: &str, prompt: &str, output_tokens: u32) -> Value {
        let mut body = match self.is_chat {
            true => json!({
                "model": model,
                "messages": [{"role": "user", "content": [{"type": "text", "text": prompt}]}],
                "temperature": 0.0,
                "max_completion_tokens": output_tokens,
            }),
            false => json!({
                "model": model,
                "prompt": prompt,
                "temperature": 0.0,
                "best_of": self.best_of,
                "max_tokens": output_tokens,
                "logprobs": self.logprobs,
            }),
        };
        body["stream"] = true.into();
        body["stream_options"] = json!({"include_usage": true});
        if self.ignore_eos {
            body["ignore_eos"] = true.into();
        }
        body
    }
}

fn refuse_unsupported(flags: &ForeignFlags) -> Result<(), Error> {
    let message = if flags.dataset_name != "random" {
        format!("--dataset-name {} is not supported; use random, or replay traces with `profile`", flags.dataset_name)
    } else if flags.dataset_path.is_some() {
        "--dataset-path is not supported, since prompts are generated; leave it out".to_owned()
    } else if flags.profile {
        "--profile is not supported; POST to the server's /start_profile and /stop_profile around the run".to_owned()
    } else {
        return Ok(());
    };
    Err(usage(message))
}

/// Whether the backend speaks chat, and its route.
fn route(flags: &ServerFlags) -> Result<(bool, &str), Error> {
    let is_chat = flags.backend == CHAT_BACKEND;
    if !is_chat && !COMPLETION_BACKENDS.contains(&flags.backend.as_str()) {
        let (backend, known) = (&flags.backend, COMPLETION_BACKENDS.join(", "));
        return Err(usage(format!("--backend {backend} is not supported; use one of {known} or {CHAT_BACKEND}")));
    }
    let route = flags.endpoint.as_deref().unwrap_or(if is_chat { "/v1/chat/completions" } else { "/v1/completions" });
    let path = route.split('?').next().unwrap_or(route).trim_end_matches('/');
    if path.ends_with("completions") && path.ends_with("chat/completions") != is_chat {
        return Err(usage(format!(
            "--endpoint {path} does not go with --backend {}; chat needs {CHAT_BACKEND} and /v1/chat/completions",
            flags.backend
        )));
    }
    Ok((is_chat, route))
}

fn metadata(items: &[String], target: &mut Target) -> Result<Map<String, Value>, Error> {
    let pair = |(item, number): (&String, u32)| {
        let (key, value) = (item.split_once('=').filter(|(key, _)| !key.trim().is_empty()))
            .ok_or_else(|| usage(format!("item {number} of --metadata is not KEY=VALUE")))?;
        Ok((key.trim().to_owned(), target.secrets.scrub(value.trim()).into()))
    };
    let fields = Value::Object(items.iter().zip(1..).map(pair).collect::<Result<_, Error>>()?);
    Ok(target.secrets.hide_fields(&fields).as_object().cloned().unwrap_or_default())
}
