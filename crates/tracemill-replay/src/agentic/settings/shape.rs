//! What every request has in common.

use serde_json::{Map, Value};

use crate::agentic::choices::{CacheBust, Connections};
use crate::agentic::flags::Flags;
use crate::agentic::scenario::Defaults;
use crate::agentic::variables::{DYNAMO_SESSION_HEADER, Variables};
use crate::error::usage;
use crate::{Error, pairs, target};

#[derive(Clone)]
pub(crate) struct RequestShape {
    pub(crate) is_streaming: bool,
    /// The name of the output limit.
    pub(crate) limit_field: &'static str,
    pub(crate) extra_inputs: Map<String, Value>,
    pub(crate) server_token_counts: bool,
    pub(crate) cache_bust: CacheBust,
    pub(crate) connections: Connections,
    /// The headers that hold a stream's correlation id.
    pub(crate) session_headers: Vec<String>,
    pub(crate) names_dynamo_parent: bool,
    /// Set when requests carry Dynamo's session control.
    pub(crate) dynamo_timeout_seconds: Option<u32>,
}

impl RequestShape {
    pub(super) fn resolve(flags: &Flags, variables: &Variables, defaults: &Defaults) -> Result<Self, Error> {
        let request = &flags.request;
        let invalid = |cause: &str| usage(format!("--extra-inputs: {cause}"));
        let extra_inputs = pairs::parse(&request.extra_inputs, pairs::typed).map_err(|cause| invalid(&cause))?;
        if extra_inputs.contains_key("messages") {
            return Err(invalid("messages would replace the traces' prompts; leave it out"));
        }
        for field in ["stream_options", "nvext"] {
            if extra_inputs.get(field).is_some_and(|value| !value.is_object()) {
                return Err(invalid(&format!("{field} must be an object; write it as JSON: {{\"{field}\":{{...}}}}")));
            }
        }
        target::check_header(&request.session_header, "")?;
        let mut session_headers = vec![request.session_header.clone()];
        let affinity =
            variables.affinity_headers.iter().filter(|name| !name.eq_ignore_ascii_case(&request.session_header));
        session_headers.extend(affinity.map(|&name| name.to_owned()));
        let is_streaming = !request.no_streaming && request.streaming != Some(false);
        Ok(Self {
            is_streaming: extra_inputs.get("stream").map_or(is_streaming, |value| *value == true),
            limit_field: if request.use_legacy_max_tokens { "max_tokens" } else { "max_completion_tokens" },
            extra_inputs,
            server_token_counts: flags.results.use_server_token_count.unwrap_or(defaults.server_token_counts),
            cache_bust: request.cache_bust,
            connections: if variables.force_close { Connections::Never } else { request.connection_reuse_strategy },
            session_headers,
            names_dynamo_parent: variables.affinity_headers.contains(&DYNAMO_SESSION_HEADER),
            dynamo_timeout_seconds: request
                .use_dynamo_conv_aware_routing
                .then_some(request.dynamo_session_timeout_seconds),
        })
    }
}
