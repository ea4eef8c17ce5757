//! The text of prompts: a tokenizer, and one pool of text from which every message is a few slices.

mod chat;
mod generator;
mod model_files;
mod pool;
mod prompts;
mod tiktoken;
mod tokenizer;

pub use chat::ChatTemplate;
pub use generator::sample;
pub use pool::Pool;
pub use prompts::Prompts;
pub use tokenizer::{BUILTIN, Tokenizer};
