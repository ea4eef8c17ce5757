//! The routes that only describe the server.

use serde_json::{Value, json};

use super::Service;
use crate::SERVER_NAME;
use crate::reply::JSON;
use crate::request::Refusal;
use crate::request::http::HttpRequest;

impl Service {
    /// The page's content type and text.
    pub(super) fn page(&self, request: &HttpRequest) -> Result<(&'static str, String), Refusal> {
        let reads = matches!(request.method.as_str(), "GET" | "HEAD");
        match request.path.as_str() {
            "/health" if reads => Ok(("text/plain", String::new())),
            "/metrics" if reads => {
                let page = self.metrics.page(self.first_model(), self.engine.as_ref());
                Ok(("text/plain; version=0.0.4; charset=utf-8", page))
            }
            "/v1/models" if reads => {
                self.authorize(request)?;
                let limit = self.config.context_limit();
                let models: Vec<_> = self.config.models.iter().map(|id| model_card(id, limit)).collect();
                Ok((JSON, json!({"object": "list", "data": models}).to_string()))
            }
            "/health" | "/metrics" | "/v1/models" => Err(Refusal::new(405, "This route takes GET.")),
            "/v1/chat/completions" | "/v1/completions" => Err(Refusal::new(405, "This route takes POST.")),
            _ => {
                let routes = "/v1/chat/completions, /v1/completions, /v1/models, /health and /metrics";
                Err(Refusal::new(404, format!("There is no such route. The simulated engine serves {routes}.")))
            }
        }
    }
}

fn model_card(id: &str, max_model_len: u32) -> Value {
    json!({"id": id, "object": "model", "created": 0, "owned_by": SERVER_NAME, "max_model_len": max_model_len})
}
