//! What a server says of its models.

use std::time::Duration;

use serde_json::Value;
use tracemill_wire::Fetcher;

use crate::target::{Server, Target};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The `Server` header of `tracemill sim`.
const SIMULATOR: &str = "tracemill-sim";
/// vLLM and SGLang, Dynamo, and gateways.
const CONTEXT_FIELDS: [&str; 3] = ["max_model_len", "context_window", "context_length"];

#[derive(Default)]
pub(super) struct Listing {
    /// `None` if the server did not answer.
    pub(super) status: Option<u16>,
    pub(super) models: Vec<Model>,
    pub(super) is_simulated: bool,
}

pub(super) struct Model {
    pub(super) id: String,
    pub(super) max_context: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Listed,
    /// Engines that accept any name list the model under a path or a part of one.
    Unclear,
    Missing,
}

impl Listing {
    /// Empty when the server has no such route.
    pub(super) fn fetch(target: &Target, server: &Server) -> Self {
        let path = server.url.path();
        let base = path.strip_suffix("/chat/completions").or(path.strip_suffix("/completions")).unwrap_or("/v1");
        let fetcher = Fetcher::new(&server.url, &target.trust, TIMEOUT);
        let get = |path: &str| fetcher.get(&server.at_root(path), &server.headers).ok();
        let Some(page) = get(&format!("{base}/models")) else { return Self::default() };
        let json = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap_or_default();
        let mut models = parse(&json(&page.body));
        if page.server == "llama.cpp" {
            let props = get("/props").map(|page| json(&page.body)).unwrap_or_default();
            let slot_context = props["default_generation_settings"]["n_ctx"].as_u64().filter(|&tokens| tokens > 0);
            models.iter_mut().for_each(|model| model.max_context = slot_context);
        }
        Self { status: Some(page.status), models, is_simulated: page.server.starts_with(SIMULATOR) }
    }

    pub(super) fn judge(&self, name: &str) -> Verdict {
        let last_part = |id: &str| id.trim_end_matches('/').rsplit('/').next().unwrap_or(id).to_lowercase();
        let may_be = |id: &str| id.starts_with('/') || last_part(id) == last_part(name);
        match () {
            () if self.models.iter().any(|model| model.id == name) => Verdict::Listed,
            () if self.models.is_empty() || self.models.iter().any(|model| may_be(&model.id)) => Verdict::Unclear,
            () => Verdict::Missing,
        }
    }

    /// The first few models, for a message.
    pub(super) fn names(&self) -> String {
        let names: Vec<_> = self.models.iter().take(8).map(|model| format!("{:?}", model.id)).collect();
        names.join(", ") + if self.models.len() > names.len() { ", ..." } else { "" }
    }
}

fn parse(page: &Value) -> Vec<Model> {
    let model = |entry: &Value| {
        let max_context = CONTEXT_FIELDS.iter().find_map(|field| entry[field].as_u64()).filter(|&tokens| tokens > 0);
        Some(Model { id: entry["id"].as_str()?.to_owned(), max_context })
    };
    page["data"].as_array().into_iter().flatten().filter_map(model).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_model_is_missing_only_when_no_entry_could_be_it() {
        for (listed, verdict) in [
            (json!([{"id": "a"}, {"id": "org/Big"}]), Verdict::Listed),
            (json!([{"id": "big"}]), Verdict::Unclear),
            (json!([{"id": "/model"}]), Verdict::Unclear),
            (json!("nonsense"), Verdict::Unclear),
            (json!([{"id": "org/Small"}, {"id": 3}]), Verdict::Missing),
        ] {
            let listing = Listing { models: parse(&json!({"data": listed})), ..Listing::default() };
            assert_eq!(listing.judge("org/Big"), verdict, "{listed}");
        }
    }
}
