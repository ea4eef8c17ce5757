//! Chat templates.

use serde_json::{Value, json};
use tracemill_workload::Error;
use tracemill_workload::text::ChatTemplate;

use crate::support::*;

const MESSAGES: [(&str, &str); 2] = [("system", " Be brief. "), ("user", "a < b & {{ c }}")];

fn template(settings: Value, others: &[(&str, &[u8])]) -> Result<Option<ChatTemplate>, Error> {
    let settings = settings.to_string();
    let folder = folder(&[&[("tokenizer_config.json", settings.as_bytes())], others].concat());
    ChatTemplate::load(&folder.path().to_string_lossy(), "main", &no_hub(), &drop)
}

fn render(source: &str) -> Result<String, Error> {
    let settings = json!({ "chat_template": source, "bos_token": "<s>", "eos_token": { "content": "</s>" } });
    template(settings, &[])?.expect("there is a template").render(&MESSAGES)
}

#[test]
fn a_template_renders_as_in_transformers() {
    let source = "{{ bos_token }}{% for m in messages %}\r\n  {% if tools is not none %}{% break %}{% endif %}\n\
        {%- generation %}[{{ m['role'].upper() }}]{{ m.content.strip() + eos_token }}{% endgeneration %}\n\
        {% endfor %}\n{% if add_generation_prompt %}{{ strftime_now('%Y') | length }}:{% endif %}\n";
    assert_eq!(render(source).unwrap(), "<s>[SYSTEM]Be brief.</s>[USER]a < b & {{ c }}</s>4:");
}

#[test]
fn the_template_is_found_wherever_models_keep_it() {
    let found = |settings, others| template(settings, others).unwrap().map(|found| found.render(&MESSAGES).unwrap());
    let named = json!([{ "name": "tool_use", "template": "tools" }, { "name": "default", "template": "default" }]);
    assert_eq!(found(json!({ "chat_template": named }), &[]).unwrap(), "default");
    assert_eq!(
        found(json!({ "chat_template": "old" }), &[("chat_template.jinja", b"\xef\xbb\xbfnew\n")]).unwrap(),
        "new"
    );
    assert_eq!(found(json!({}), &[("chat_template.json", br#"{"chat_template": "legacy"}"#)]).unwrap(), "legacy");
    assert_eq!(found(json!({ "chat_template": null }), &[]), None);
    assert!(ChatTemplate::load("builtin", "main", &no_hub(), &drop).unwrap().is_none());
}

#[test]
fn a_bad_template_ends_with_its_cause() {
    for (source, cause) in [
        ("{% if %}", "cannot be read"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "fuel"),
        ("{% set n = namespace(s='x') %}{% for _ in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}", "fuel"),
        ("{% include 'tokenizer_config.json' %}", "not found"),
    ] {
        assert_says(render(source).unwrap_err(), &["chat template", cause]);
    }
}

#[test]
fn the_fuel_lasts_for_a_long_conversation() {
    let source =
        "{% set n = namespace(s='') %}{% for m in messages %}{% set n.s = n.s + m.content %}{% endfor %}{{ n.s }}";
    let template = template(json!({ "chat_template": source }), &[]).unwrap().unwrap();
    assert_eq!(template.render(&vec![("user", "x".repeat(2000)); 500]).unwrap().len(), 1_000_000);
}

#[test]
#[ignore = "needs the hub"]
fn a_real_template_renders() {
    let load = |name| ChatTemplate::load(name, "main", &real_hub(), &drop).unwrap();
    assert_eq!(
        load("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap().render(&MESSAGES).unwrap(),
        "<|im_start|>system\n Be brief. <|im_end|>\n<|im_start|>user\na < b & {{ c }}<|im_end|>\n<|im_start|>assistant\n"
    );
    assert!(load("openai-community/gpt2").is_none());
}
