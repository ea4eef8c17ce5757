use serde_json::{Value, json};
use tracemill_workload::hub::Hub;

use super::*;

const SHAPE: Shape = Shape {
    seed: 0,
    requests: 30,
    prefix_tokens: 0,
    input_tokens: 300,
    output_tokens: 1,
    range_ratio: 0.0,
    rate: f64::INFINITY,
    burstiness: 1.0,
};

fn texts(prompts: &Prompts) -> Vec<String> {
    let text = |index| {
        let escaped: String = prompts.slices(index).into_iter().map(|range| &prompts.escaped[range]).collect();
        serde_json::from_str(&format!("\"{escaped}\"")).unwrap()
    };
    (0..prompts.plan.requests.len()).map(text).collect()
}

/// Checks that each prompt encodes to its stated length, and gives the tokens.
fn encode_exactly(shape: Shape, tokenizer: &Tokenizer, frame: &Frame) -> Vec<Vec<u32>> {
    let (prompts, warning) = Prompts::new(shape, tokenizer, frame).unwrap();
    assert_eq!(warning, None);
    let encoded: Vec<_> = texts(&prompts).iter().map(|text| tokenizer.encode(text).unwrap()).collect();
    let stated: Vec<_> = prompts.plan.requests.iter().map(|each| each.input_tokens as usize).collect();
    assert_eq!(encoded.iter().map(Vec::len).collect::<Vec<_>>(), stated, "{}", tokenizer.name());
    encoded
}

fn longest_shared_prefix(mut prompts: Vec<Vec<u32>>) -> usize {
    prompts.sort();
    prompts.windows(2).map(|pair| pair[0].iter().zip(&pair[1]).take_while(|(a, b)| a == b).count()).max().unwrap()
}

/// A BPE tokenizer with the letters, `mark` for the space, and these merges.
fn made_tokenizer(mark: &str, merges: &[[String; 2]], mut file: Value) -> Tokenizer {
    let singles = [mark.to_owned(), "1".to_owned()].into_iter().chain(('a'..='z').map(String::from));
    let vocab: Value = singles.chain(merges.iter().map(|pair| pair.concat())).zip(0..).collect();
    file["model"] = json!({"type": "BPE", "vocab": vocab, "merges": merges});
    let path = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&path, file.to_string()).unwrap();
    Tokenizer::load(path.path().to_str().unwrap(), "main", &Hub::from_variables(&|_| None), &|_| {}).unwrap()
}

fn letter_words(mark: &str) -> Vec<[String; 2]> {
    ('a'..='z').map(|letter| [mark.to_owned(), letter.to_string()]).collect()
}

#[test]
fn prompts_have_their_stated_lengths_and_share_only_what_is_asked_for() {
    let tokenizer = Tokenizer::builtin().unwrap();
    assert_eq!(longest_shared_prefix(encode_exactly(SHAPE, &tokenizer, &Frame::default())), 0);
    let with_prefix = Shape { prefix_tokens: 50, range_ratio: 0.5, ..SHAPE };
    assert_eq!(longest_shared_prefix(encode_exactly(with_prefix, &tokenizer, &Frame::default())), 50);
    let quoting = Frame { before: "<s>\"user\\\n".to_owned(), after: "</s>\n\"model\": ".to_owned() };
    encode_exactly(with_prefix, &tokenizer, &quoting);
    encode_exactly(Shape { requests: 2, input_tokens: 8192, ..with_prefix }, &tokenizer, &Frame::deepseek_v4());
}

#[test]
fn more_prompts_than_words_still_start_differently() {
    let tokenizer = made_tokenizer(" ", &letter_words(" "), json!({"decoder": {"type": "Fuse"}}));
    let shape = Shape { requests: 26 * 26 + 1, input_tokens: 60, range_ratio: 0.1, ..SHAPE };
    assert_eq!(longest_shared_prefix(encode_exactly(shape, &tokenizer, &Frame::default())), 2);
}

#[test]
fn a_tokenizer_that_adds_a_space_or_knows_only_letters_gets_exact_lengths() {
    let replace = |from: &str, to: &str| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let strip = json!({"type": "Strip", "content": " ", "start": 1, "stop": 0});
    let sentence_piece = json!({
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]},
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "Fuse"}, strip]},
    });
    let letters = made_tokenizer(" ", &[], json!({"decoder": {"type": "Fuse"}}));
    for tokenizer in [made_tokenizer("▁", &letter_words("▁"), sentence_piece), letters] {
        encode_exactly(Shape { range_ratio: 0.5, ..SHAPE }, &tokenizer, &Frame::default());
    }
}

#[test]
fn a_tokenizer_that_joins_words_gets_a_warning() {
    let mut merges = letter_words(" ");
    merges.extend([" a", " b"].map(|first| [first.to_owned(), " x".to_owned()]));
    merges.extend([[" b".to_owned(), " d".to_owned()]]);
    let tokenizer = made_tokenizer(" ", &merges, json!({"decoder": {"type": "Fuse"}}));
    let (_, warning) = Prompts::new(SHAPE, &tokenizer, &Frame::default()).unwrap();
    assert_eq!(warning.unwrap().code, "prompt_length_inexact");
}

#[test]
#[ignore = "downloads tokenizers from the hub"]
fn real_tokenizers_and_a_real_template_get_exact_lengths() {
    let hub = Hub::from_variables(&|name| std::env::var(name).ok());
    let shape = Shape { requests: 8, input_tokens: 8192, range_ratio: 0.8, ..SHAPE };
    let chat_model = "HuggingFaceTB/SmolLM2-135M-Instruct";
    for name in ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-cased", chat_model] {
        let tokenizer = Tokenizer::load(name, "main", &hub, &|_| {}).unwrap();
        assert_eq!(longest_shared_prefix(encode_exactly(shape, &tokenizer, &Frame::default())), 0);
        if name == chat_model {
            let template = ChatTemplate::load(name, "main", &hub, &|_| {}).unwrap().unwrap();
            encode_exactly(shape, &tokenizer, &Frame::of(&template).unwrap());
        }
    }
}
