//! The fields of a request's body besides its messages, serialised once per run.

use serde_json::{Map, Value, json};

use super::settings::RequestShape;

/// A part of what follows the messages.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Field {
    Text(String),
    Model,
    OutputLimit,
    SessionControl,
}

impl RequestShape {
    /// The fields after `messages`, in upstream's order. The user's own replace those of the same name.
    fn fields(&self, model: Value, output_limit: Value) -> Map<String, Value> {
        let built_in = [("model", model), ("stream", self.is_streaming.into()), (self.limit_field, output_limit)];
        let mut fields: Map<_, _> = built_in.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        fields.extend(self.extra_inputs.clone());
        fields.entry("ignore_eos").or_insert(true.into());
        if self.is_streaming && self.server_token_counts {
            ask_for_usage(&mut fields);
        }
        fields
    }

    /// The rest of the body, from the comma after the messages to the closing brace.
    pub(super) fn template(&self) -> Vec<Field> {
        let mut fields = self.fields(Value::Null, Value::Null);
        if self.dynamo_timeout_seconds.is_some() {
            fields.entry("nvext").or_insert(json!({}));
        }
        let mut template = Vec::new();
        for (name, value) in fields {
            let is_own = !self.extra_inputs.contains_key(&name);
            template.push(Field::Text(format!(",{}:", Value::from(name.as_str()))));
            match (name.as_str(), value) {
                ("model", _) if is_own => template.push(Field::Model),
                (name, _) if is_own && name == self.limit_field => template.push(Field::OutputLimit),
                ("nvext", Value::Object(mut others)) if self.dynamo_timeout_seconds.is_some() => {
                    others.shift_remove("session_control");
                    let others: String =
                        others.iter().map(|(name, value)| format!("{}:{value},", json!(name))).collect();
                    let opening = Field::Text(format!("{{{others}\"session_control\":"));
                    template.extend([opening, Field::SessionControl, Field::Text("}".to_owned())]);
                }
                (_, value) => template.push(Field::Text(value.to_string())),
            }
        }
        template.push(Field::Text("}".to_owned()));
        template
    }

    /// The limit that a body states, given the one that its turn asks for.
    pub(super) fn stated_limit(&self, asked: u32) -> Option<u32> {
        let own = self.extra_inputs.get(self.limit_field);
        own.map_or(Some(asked), |limit| limit.as_u64().and_then(|limit| limit.try_into().ok()))
    }

    /// A body like those of the load, for preflight.
    pub(super) fn probe(&self, model: &str, prompt: &str, output_limit: u32) -> Value {
        let mut body = Map::from_iter([("messages".to_owned(), json!([{"role": "user", "content": prompt}]))]);
        body.extend(self.fields(model.into(), Value::Null));
        // The user's own limits could make a probe take minutes.
        body.retain(|name, _| !matches!(name.as_str(), "max_tokens" | "max_completion_tokens" | "min_tokens"));
        body.insert(self.limit_field.to_owned(), output_limit.into());
        if self.is_streaming {
            ask_for_usage(&mut body);
        }
        body.into()
    }
}

fn ask_for_usage(fields: &mut Map<String, Value>) {
    if let Value::Object(options) = fields.entry("stream_options").or_insert(json!({})) {
        options.entry("include_usage").or_insert(true.into());
    }
}
