//! The binary form of plain values. It is spelled out, not derived, so that reordering a struct cannot change it.

use std::sync::Arc;

use uuid::Uuid;

use crate::varint;

pub(super) trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Stores a struct as the named fields, in this order. It does not compile if one is left out.
macro_rules! stored_fields {
    ($type:ty: $($field:ident)+) => {
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)+
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Field::take(input)?),+ })
            }
        }
    };
}
pub(super) use stored_fields;

macro_rules! stored_integers {
    ($($type:ty)+) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                varint::put(u64::from(*self), out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                varint::take(input)?.try_into().ok()
            }
        }
    )+};
}
stored_integers!(bool u16 u32 u64);

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

/// A list of times, each stored as its distance from the one before.
impl Field for Vec<u64> {
    fn put(&self, out: &mut Vec<u8>) {
        varint::put(self.len() as u64, out);
        let mut previous = 0;
        for &time in self {
            varint::put(time.wrapping_sub(std::mem::replace(&mut previous, time)), out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut time = 0_u64;
        let count = varint::take(input)?;
        let next = |_| {
            time = time.wrapping_add(varint::take(input)?);
            Some(time)
        };
        (0..count).map(next).collect()
    }
}

impl Field for Uuid {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.as_bytes());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_slice(input.split_off(..16)?).ok()
    }
}

macro_rules! stored_texts {
    ($($type:ty)+) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                varint::put(self.len() as u64, out);
                out.extend(self.as_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                let length = usize::try_from(varint::take(input)?).ok()?;
                str::from_utf8(input.split_off(..length)?).ok().map(Self::from)
            }
        }
    )+};
}
stored_texts!(String Arc<str>);
