//! The format's scalar types, which are read as leniently as is unambiguous: `64.0` and `"64"` are 64.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Unexpected, Visitor};
use serde::{Serialize, Serializer};

use super::recording::{MAX_IDS, MAX_TOKENS};
use crate::BlockIds;
use crate::ids::Run;

/// Times up to this many seconds are accepted, which leaves room for Unix timestamps.
const MAX_SECONDS: f64 = 1e10;
/// Doubles stop telling neighbouring integers apart here.
const MAX_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// A signed or unsigned 64-bit integer, as its bit pattern.
pub(super) struct Whole(pub u64);

impl<'de> Deserialize<'de> for Whole {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WholeVisitor;
        impl Visitor<'_> for WholeVisitor {
            type Value = Whole;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a whole number of at most 64 bits")
            }

            fn visit_u64<E>(self, value: u64) -> Result<Whole, E> {
                Ok(Whole(value))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Whole, E> {
                Ok(Whole(value as u64))
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<Whole, E> {
                if value.fract() == 0.0 && value.abs() < MAX_EXACT_FLOAT {
                    Ok(Whole(value as i64 as u64))
                } else {
                    Err(E::invalid_value(Unexpected::Float(value), &self))
                }
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Whole, E> {
                let number: Option<serde_json::Number> = text.trim().parse().ok();
                let whole = number.and_then(|number| number.deserialize_any(WholeVisitor).ok());
                whole.ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(WholeVisitor)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tokens(pub u32);

impl<'de> Deserialize<'de> for Tokens {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Whole::deserialize(deserializer)?.0 {
            count if count <= u64::from(MAX_TOKENS) => Ok(Self(count as u32)),
            count => Err(de::Error::custom(format!("{} is not a token count from 0 to {MAX_TOKENS}", count as i64))),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Seconds(pub f64);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SecondsVisitor;
        impl Visitor<'_> for SecondsVisitor {
            type Value = f64;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number of seconds")
            }

            fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
                Ok(value as f64)
            }

            fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
                Ok(value as f64)
            }

            fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
                Ok(value)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
                serde_json::from_str(text).map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
            }
        }
        match deserializer.deserialize_any(SecondsVisitor)? {
            // Adding 0 turns -0.0 into 0.0, so that equal times sort as equal.
            seconds if seconds.abs() <= MAX_SECONDS => Ok(Self(seconds + 0.0)),
            seconds => Err(de::Error::custom(format!(
                "{seconds:e} is past the limit of {MAX_SECONDS:e}; times must be in seconds"
            ))),
        }
    }
}

impl<'de> Deserialize<'de> for BlockIds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct IdsVisitor;
        impl<'de> Visitor<'de> for IdsVisitor {
            type Value = BlockIds;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list of hash ids")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<BlockIds, A::Error> {
                let mut ids = BlockIds::default();
                let mut open = Run { first: 0, len: 0 };
                while let Some(Whole(id)) = list.next_element()? {
                    if open.first.checked_add(u64::from(open.len)) == Some(id) {
                        open.len += 1;
                    } else {
                        ids.push(std::mem::replace(&mut open, Run { first: id, len: 1 }));
                    }
                    if ids.len() + open.len > MAX_IDS {
                        return Err(de::Error::custom(format!("the list is past the limit of {MAX_IDS} hash ids")));
                    }
                }
                ids.push(open);
                Ok(ids)
            }
        }
        deserializer.deserialize_seq(IdsVisitor)
    }
}

impl Serialize for BlockIds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
