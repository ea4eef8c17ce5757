//! Tokenizer files of each kind.

use base64::Engine;
use serde_json::json;
use tracemill_workload::text::Tokenizer;

use crate::prompts::{assert_lengths, made_and_short_traces};
use crate::support::*;

/// The start of a real vocabulary, which is a smaller vocabulary in its own right.
pub(crate) fn tiktoken_model(size: u32) -> String {
    let vocabulary = tiktoken_rs::o200k_base_singleton();
    let encoded = |id| base64::engine::general_purpose::STANDARD.encode(vocabulary.decode_bytes(&[id]).expect("known"));
    (0..size).map(|id| format!("{} {id}\n", encoded(id))).collect()
}

fn word_tokenizer() -> serde_json::Value {
    let end = json!({
        "id": 3, "content": "<end>", "special": true,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    });
    json!({
        "added_tokens": [end],
        "truncation": { "max_length": 2, "strategy": "LongestFirst", "stride": 0 },
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "post_processor": { "type": "BertProcessing", "sep": ["<end>", 3], "cls": ["<end>", 3] },
        "model": { "type": "WordLevel", "unk_token": "?", "vocab": { "?": 0, "café": 1, "b": 2 } },
    })
}

#[test]
fn the_builtin_tokenizer_decodes_what_it_encodes() {
    let text = "naïve 日本語 <|endoftext|>\n\tx";
    assert_eq!(BUILTIN.decode(&BUILTIN.encode(text).unwrap()).unwrap(), text);
    let last = BUILTIN.vocab_size() - 1;
    assert!(!BUILTIN.decode(&[last]).unwrap().is_empty() && BUILTIN.decode(&[last + 1]).unwrap().is_empty());
}

#[test]
fn a_tiktoken_model_takes_its_special_tokens_from_the_settings_beside_it() {
    let model = tiktoken_model(20_000);
    let settings = br#"{"added_tokens_decoder": {"20001": {"content": "<|im_user|>"}}}"#;
    let folder = folder(&[("tiktoken.model", model.as_bytes()), ("tokenizer_config.json", settings)]);
    let tokenizer = local_tokenizer(folder.path()).unwrap();
    assert_eq!(tokenizer.vocab_size(), 20_000);
    let ids = tokenizer.encode("<|im_user|>日本語 text").unwrap();
    assert_eq!((ids[0], tokenizer.decode(&ids).unwrap()), (20_001, "<|im_user|>日本語 text".to_owned()));
    assert_lengths(&tokenizer, made_and_short_traces(), 2);
}

#[test]
fn a_tokenizer_json_adds_and_drops_no_token() {
    let folder = folder(&[("tokenizer.json", word_tokenizer().to_string().as_bytes())]);
    let tokenizer = local_tokenizer(folder.path().join("tokenizer.json")).unwrap();
    assert_eq!(tokenizer.encode("café b b <end>").unwrap(), [1, 2, 2, 3]);
    assert_eq!((tokenizer.decode(&[1, 3]).unwrap(), tokenizer.vocab_size()), ("café <end>".to_owned(), 3));
}

#[test]
fn the_digest_follows_the_vocabulary_and_not_its_file() {
    let digest = |content: &[u8]| local_tokenizer(folder(&[("any", content)]).path().join("any")).unwrap().digest();
    let (plain, pretty) = (word_tokenizer().to_string(), format!("\u{feff}{:#}", word_tokenizer()));
    let utf16: Vec<u8> = pretty.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(digest(plain.as_bytes()), digest(pretty.as_bytes()));
    assert_eq!(digest(plain.as_bytes()), digest(&utf16));
    assert_ne!(digest(plain.as_bytes()), digest(plain.replace("café", "cafe").as_bytes()));
    let model = tiktoken_model(300);
    assert_eq!(digest(model.as_bytes()), digest(model.replace('\n', " \r\n\r\n").as_bytes()));
    assert_ne!(digest(model.as_bytes()), digest(tiktoken_model(301).as_bytes()));
}

#[test]
fn a_broken_tokenizer_is_named_with_its_fault() {
    let model = tiktoken_model(300);
    for (name, content, cause) in [
        ("tokenizer.json", &word_tokenizer().to_string()[..99], "is this a complete tokenizer.json?"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.json", "{\0\"\0a\0", "UTF-16 without a byte-order mark"),
        ("tokenizer.json", "GGUF\x03\0\0\0", "this is a GGUF model"),
        ("tiktoken.model", "\n\x0e\n\x05<unk>\x15\0\0\0\0", "SentencePiece"),
        ("tokenizer.json", " \n", "the file is empty"),
        ("tiktoken.model", &format!("{model}?? 300\n"), "line 301 is not a base64 token"),
        ("tiktoken.model", &format!("{model}IQ== 300\n"), "line 301 repeats"),
        ("tiktoken.model", &tiktoken_model(200), "incomplete"),
    ] {
        let error = local_tokenizer(folder(&[(name, content.as_bytes())]).path()).err().unwrap();
        assert_says(error, &[name, cause]);
    }
    let by_python = folder(&[("tiktoken.model", model.as_bytes()), ("tokenizer_config.json", b"{\"a\": Infinity}")]);
    assert_says(local_tokenizer(by_python.path()).err().unwrap(), &["tokenizer_config.json", "JSON has no Infinity"]);
    let only_code = folder(&[("tokenization.py", b"raise SystemExit")]);
    assert_says(local_tokenizer(only_code.path()).err().unwrap(), &["has no tokenizer.json or tiktoken.model"]);
    assert_says(local_tokenizer("/no/such/folder").err().unwrap(), &["neither an existing path nor a hub name"]);
    let offline =
        hub_with(&[("HF_HUB_OFFLINE", "1\r"), ("HF_ENDPOINT", "none"), ("HOME", env!("CARGO_TARGET_TMPDIR"))]);
    let error = Tokenizer::load("owner/name", "main", &offline, &drop).err().unwrap();
    assert_says(error, &["tokenizer owner/name", "offline mode is on"]);
}
