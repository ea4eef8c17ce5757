//! The parts of a chat or text completion's JSON that matter for timing. Reading them allocates nothing.

use std::marker::PhantomData;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Usage;

/// A member as it stands in the JSON text, or nothing if it is null or absent.
#[derive(Deserialize, Default, Clone, Copy)]
pub(super) struct Raw<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Raw<'a> {
    /// What stands between the quotes, if it is a string.
    pub(super) fn escaped(self) -> Option<&'a str> {
        self.0?.get().strip_prefix('"')?.strip_suffix('"')
    }

    pub(super) fn is_absent(self) -> bool {
        self.0.is_none()
    }

    pub(super) fn is(self, json: &str) -> bool {
        self.0.is_some_and(|raw| raw.get() == json)
    }

    pub(super) fn is_filled(self) -> bool {
        self.0.is_some_and(|raw| match raw.get().as_bytes() {
            [b'[' | b'{', inner @ .., _] => !inner.trim_ascii().is_empty(),
            other => !matches!(other, b"\"\"" | b"false"),
        })
    }

    /// Engines write counts as integers, but a proxy may not.
    fn count(self) -> Option<u32> {
        self.0?
            .get()
            .parse::<f64>()
            .ok()
            .filter(|count| (0.0..=f64::from(u32::MAX)).contains(count))
            .map(|count| count as u32)
    }
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a chat completion")]
pub(super) struct Chunk<'a> {
    pub object: Raw<'a>,
    pub choices: Option<First<Choice<'a>>>,
    pub usage: Option<UsageJson<'a>>,
    pub error: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Choice<'a> {
    pub delta: Option<Delta<'a>>,
    pub message: Option<Delta<'a>>,
    pub text: Raw<'a>,
    pub finish_reason: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Delta<'a> {
    content: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning: Raw<'a>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    function: Option<Function<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Raw<'a>,
    arguments: Raw<'a>,
}

/// Adds the inside of a JSON string to `text`. One that holds half a surrogate pair adds a replacement character.
pub(super) fn append_unescaped(escaped: &str, text: &mut String) {
    if escaped.contains('\\') {
        text.push_str(serde_json::from_str::<String>(&format!("\"{escaped}\"")).as_deref().unwrap_or("\u{fffd}"));
    } else {
        text.push_str(escaped);
    }
}

impl<'a> Delta<'a> {
    pub(super) fn of_text(content: Raw<'a>) -> Self {
        Self { content, ..Self::default() }
    }

    /// Some servers send the same text under both names.
    pub(super) fn reasoning(&self) -> Raw<'a> {
        if self.reasoning_content.is_filled() { self.reasoning_content } else { self.reasoning }
    }

    pub(super) fn output(&self) -> impl Iterator<Item = Raw<'a>> {
        let functions = self.tool_calls.iter().flatten().filter_map(|call| call.function.as_ref());
        std::iter::once(self.content).chain(functions.flat_map(|function| [function.name, function.arguments]))
    }
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct UsageJson<'a> {
    prompt_tokens: Raw<'a>,
    completion_tokens: Raw<'a>,
    total_tokens: Raw<'a>,
    completion_tokens_details: Option<Details<'a>>,
    prompt_tokens_details: Option<Details<'a>>,
    input_tokens_details: Option<Details<'a>>,
    cache_read_input_tokens: Raw<'a>,
    prompt_cache_hit_tokens: Raw<'a>,
    cached_tokens: Raw<'a>,
    cache_creation_input_tokens: Raw<'a>,
    prompt_cache_miss_tokens: Raw<'a>,
}

#[derive(Deserialize, Default, Clone, Copy)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Details<'a> {
    reasoning_tokens: Raw<'a>,
    cached_tokens: Raw<'a>,
}

impl UsageJson<'_> {
    /// `None` if it holds no count.
    pub(super) fn counts(&self) -> Option<Usage> {
        let cached = [
            self.prompt_tokens_details.unwrap_or_default().cached_tokens,
            self.input_tokens_details.unwrap_or_default().cached_tokens,
            self.cache_read_input_tokens,
            self.prompt_cache_hit_tokens,
            self.cached_tokens,
        ];
        let usage = Usage {
            prompt: self.prompt_tokens.count(),
            completion: self.completion_tokens.count(),
            total: self.total_tokens.count(),
            reasoning: self.completion_tokens_details.unwrap_or_default().reasoning_tokens.count(),
            cache_read: cached.into_iter().find_map(Raw::count),
            cache_write: self.cache_creation_input_tokens.count(),
            cache_miss: self.prompt_cache_miss_tokens.count(),
        };
        (usage != Usage::default()).then_some(usage)
    }
}

/// The first element of a list.
pub(super) struct First<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FirstVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for FirstVisitor<T> {
            type Value = First<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a list of choices")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
                let first = list.next_element()?;
                while first.is_some() && list.next_element::<IgnoredAny>()?.is_some() {}
                Ok(First(first))
            }
        }
        deserializer.deserialize_seq(FirstVisitor(PhantomData))
    }
}
