//! The compact form of a sparse list of changes. Each is a gap to the previous position and a new value.
//!
//! Most values are counts that grow a little, so a change usually takes two bytes. Nothing is rounded.

use tracemill_measure::varint;

/// The value of a series that a page does not have.
pub(crate) const ABSENT: f64 = f64::NAN;

const CODE_ABSENT: u64 = 0;
/// Eight bytes follow.
const CODE_FLOAT: u64 = 1;
/// This and higher codes are a whole step from the previous value, with the sign in the lowest bit.
const CODE_STEP: u64 = 2;
/// Whole numbers up to this size, and their differences, are exact as floats.
const MAX_WHOLE: f64 = (1u64 << 52) as f64;

pub(crate) fn put_value(bytes: &mut Vec<u8>, old: f64, new: f64) {
    let is_whole = |value: f64| value.abs() <= MAX_WHOLE && value as i64 as f64 == value;
    if new.is_nan() {
        varint::put(CODE_ABSENT, bytes);
    } else if is_whole(old) && is_whole(new) {
        let step = new as i64 - old as i64;
        varint::put(CODE_STEP + (step << 1 ^ step >> 63) as u64, bytes);
    } else {
        varint::put(CODE_FLOAT, bytes);
        bytes.extend(new.to_le_bytes());
    }
}

pub(crate) fn take_value(bytes: &mut &[u8], old: f64) -> Option<f64> {
    Some(match varint::take(bytes)? {
        CODE_ABSENT => ABSENT,
        CODE_FLOAT => f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?),
        code => old + (((code - CODE_STEP) >> 1) as i64 ^ -((code & 1) as i64)) as f64,
    })
}

/// The bytes of the next value, which can be copied without knowing the value before it.
pub(crate) fn take_value_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let all = *bytes;
    take_value(bytes, 0.0)?;
    Some(&all[..all.len() - bytes.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_comes_back_exactly() {
        let values = [ABSENT, 0.0, 1.0, -1.0, 300.0, 0.1, MAX_WHOLE, -MAX_WHOLE, 2.0 * MAX_WHOLE + 2.0, 1e300, 5e-324];
        for (old, new) in values.into_iter().flat_map(|old| values.map(|new| (old, new))) {
            let mut bytes = Vec::new();
            put_value(&mut bytes, old, new);
            let mut rest = bytes.as_slice();
            assert_eq!(take_value(&mut rest, old).unwrap().to_bits(), new.to_bits(), "{old} to {new}");
            assert!(rest.is_empty());
            assert_eq!(take_value(&mut &bytes[..bytes.len() - 1], old), None);
        }
    }
}
