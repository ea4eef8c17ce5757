//! The text of prompts: a tokenizer, and one pool of text from which every message is a few slices.

mod chat;
mod generator;
mod model_files;
mod pool;
mod tiktoken;
mod tokenizer;

pub use chat::ChatTemplate;
pub use generator::sample;
pub use pool::{Pool, Prompts};
pub use tokenizer::{BUILTIN, Tokenizer};
