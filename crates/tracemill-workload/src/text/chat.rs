//! A model's chat template, which turns messages into the text that a server tokenizes.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};

use super::BUILTIN;
use super::model_files::{self, ModelFiles, failure};
use crate::hub::Hub;
use crate::{Error, Notify};

const TEMPLATE: &str = "chat template";

type Settings = BTreeMap<String, serde_json::Value>;

/// A Jinja template, set up as the `transformers` library does. It can reach no file and runs for a bounded time.
pub struct ChatTemplate {
    name: String,
    environment: Environment<'static>,
}

impl ChatTemplate {
    /// The template that goes with the tokenizer of this name, or `None` if it has none.
    pub fn load(name: &str, revision: &str, hub: &Hub, notify: Notify) -> Result<Option<Self>, Error> {
        if name == BUILTIN {
            return Ok(None);
        }
        let files = ModelFiles::new(name, revision, hub, notify)?;
        let settings: Settings = files.settings("tokenizer_config.json")?;
        let source = match (files.find("chat_template.jinja"), template_in(&settings)) {
            (Ok(Some(path)), _) => Some(String::from_utf8_lossy(&model_files::read(&path)?).into_owned()),
            // When the hub is out of reach, the cached settings serve.
            (_, Some(source)) => Some(source),
            (Ok(None), None) => template_in(&files.settings("chat_template.json")?),
            (Err(error), None) => return Err(error),
        };
        source.map(|source| Self::compile(name, &source, &settings)).transpose()
    }

    fn compile(name: &str, source: &str, settings: &Settings) -> Result<Self, Error> {
        let invalid = |error| failure(name, format!("its chat template cannot be read: {error}"));
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(invalid)?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now())
                .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))
        });
        for (key, token) in settings.iter().filter(|(key, _)| key.ends_with("_token")) {
            if let Some(text) = token.as_str().or(token["content"].as_str()) {
                environment.add_global(key.clone(), text.to_owned());
            }
        }
        environment.add_template_owned(TEMPLATE, plain_jinja(source)).map_err(invalid)?;
        Ok(Self { name: name.to_owned(), environment })
    }

    /// The text for `(role, content)` pairs, ending with the prompt for the assistant's answer.
    pub fn render(&self, messages: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<String, Error> {
        // A unit of fuel is one instruction or 64 bytes. This lets a template copy the whole text for each message.
        let bytes: usize = messages.iter().map(|(_, content)| content.as_ref().len()).sum();
        let mut environment = self.environment.clone();
        environment.set_fuel(Some((messages.len() as u64 + 64) * (20_000 + bytes as u64 / 32)));

        let messages: Value = messages
            .iter()
            .map(|(role, content)| context!(role => role.as_ref(), content => content.as_ref()))
            .collect();
        let variables = context!(messages, add_generation_prompt => true, tools => (), documents => ());
        let rendered = environment.get_template(TEMPLATE).and_then(|template| template.render(variables));
        rendered.map_err(|error| failure(&self.name, format!("its chat template failed: {error}")))
    }
}

/// The template itself, or the default one of a list of named templates.
fn template_in(settings: &Settings) -> Option<String> {
    let entry = settings.get("chat_template")?;
    let default = || entry.as_array()?.iter().find(|named| named["name"] == "default")?["template"].as_str();
    entry.as_str().or_else(default).map(str::to_owned)
}

/// Makes line ends uniform, as Jinja does, and replaces the `generation` block, which only marks text for training.
fn plain_jinja(source: &str) -> String {
    let source = source.replace("\r\n", "\n");
    let replace_tag = |part: &str| {
        let tag = part.split_once("%}").map_or("", |(tag, _)| tag.trim_matches(['-', '+']).trim());
        match tag {
            "generation" => part.replacen(tag, "if true", 1),
            "endgeneration" => part.replacen(tag, "endif", 1),
            _ => part.to_owned(),
        }
    };
    source.split("{%").map(replace_tag).collect::<Vec<_>>().join("{%")
}
