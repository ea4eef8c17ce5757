use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::body::Body;
use super::http::{HttpRequest, Progress, Reader};
use super::{Api, Completion};
use crate::config::Counting;

const BYTEWISE: Counting = Counting::Estimate { bytes_per_token: 1.0 };

/// Text that looks like the request's own structure, at lengths on both sides of what skimming keeps.
fn awkward_text(rng: &mut Pcg64) -> String {
    let pieces = ["\\", "\"", "\\\\\"", "\n", "é", "word ", r#""max_tokens":7,"#, r#""}],"stream":false}"#];
    let count = *[0, 3, 28, 32, 400].choose(rng).unwrap();
    (0..count).map(|_| *pieces.choose(rng).unwrap()).collect()
}

fn read_in_pieces(mut bytes: &[u8], skims: bool, rng: &mut Pcg64) -> HttpRequest {
    let (mut reader, longest) = (Reader::new(skims), *[1, 3, 100, 100_000].choose(rng).unwrap());
    loop {
        let (mut piece, rest) = bytes.split_at(rng.random_range(1..=longest).min(bytes.len()));
        if let Progress::Complete(request) = reader.read(&mut piece).unwrap() {
            assert!(piece.is_empty() && rest.is_empty());
            return request;
        }
        assert!(!rest.is_empty(), "the request never ended");
        bytes = rest;
    }
}

#[test]
fn skimming_reads_what_full_parsing_reads_for_any_cut_and_order_of_keys() {
    for seed in 0..300 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let texts: Vec<String> = (0..rng.random_range(1..5)).map(|_| awkward_text(rng)).collect();
        let messages = texts.iter().map(|text| match rng.random_range(0..3) {
            0 => json!({"role": "user", "content": text}),
            1 => json!({"content": text, "name": awkward_text(rng), "role": "tool"}),
            _ => json!({"role": "user", "content": [{"type": "image_url"}, {"text": text, "type": "text"}]}),
        });
        let mut members = [
            ("messages", Value::from_iter(messages)),
            ("model", json!("m")),
            ("stream", json!(true)),
            ("max_completion_tokens", json!(64.0)),
            ("stream_options", json!({"include_usage": true})),
            ("nvext", json!({"max_tokens": 9, "model": "other", "note": awkward_text(rng)})),
        ];
        members.shuffle(rng);
        let body = Value::from_iter(members);
        let body = if rng.random() { format!("{body}") } else { format!("\u{feff}{body:#}\r\n") };
        let http = format!("POST /x?y HTTP/1.1\r\nCONTENT-length: {}\r\n\r\n{body}", body.len());

        let [whole, skimmed] = [false, true].map(|skims| read_in_pieces(http.as_bytes(), skims, rng));
        assert_eq!((whole.path.as_str(), whole.body.json()), ("/x", body.as_bytes()));
        let [whole, skimmed] =
            [whole, skimmed].map(|request| Completion::parse(Api::Chat, &request.body, &BYTEWISE, None));
        assert_eq!(skimmed, whole, "seed {seed}");
        let Completion { model, prompt, max_tokens, streams, wants_usage } = skimmed.unwrap();
        assert_eq!((model.as_deref(), max_tokens, streams, wants_usage), (Some("m"), Some(64), true, true));
        let escaped_bytes: usize = texts.iter().map(|text| json!(text).to_string().len() - 2).sum();
        assert_eq!(prompt.tokens as usize, escaped_bytes.max(1), "seed {seed}");
    }
}

#[test]
fn skimming_does_not_keep_the_prompt() {
    let mut body = Body::new(true);
    let json = json!({"prompt": "say \"hi\"\n".repeat(40_000)}).to_string();
    json.as_bytes().chunks(1000).for_each(|piece| body.push(piece));
    assert_eq!(body.json(), br#"{"prompt":""}"#);
    assert_eq!(Completion::parse(Api::Text, &body, &BYTEWISE, None).unwrap().prompt.tokens, 480_000);
}

#[test]
fn damaged_bodies_never_panic() {
    let long = "x\\\"".repeat(200);
    let json =
        format!(r#"{{"prompt":["{long}"],"messages":[{{"role":"user","content":[{{"text":"{long}"}}]}}],"n":1}}"#);
    let (rng, mut parsed) = (&mut Pcg64::seed_from_u64(1), 0);
    for round in 0..2000 {
        let mut bytes = json.clone().into_bytes();
        let at = rng.random_range(0..bytes.len());
        bytes[at] = *b"\"\\[]{},:0x\xff".choose(rng).unwrap();
        let skims = round % 2 == 0;
        let mut body = Body::new(skims);
        body.push(&bytes);
        for api in [Api::Chat, Api::Text] {
            parsed += usize::from(Completion::parse(api, &body, &BYTEWISE, (!skims).then_some(16)).is_ok());
        }
    }
    assert!((1..4000).contains(&parsed), "{parsed} were accepted");
}
