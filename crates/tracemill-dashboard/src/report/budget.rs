//! Room in a report.

use serde::Serialize;

/// Bytes of JSON.
pub(super) struct Budget(pub(super) usize);

impl Budget {
    /// Takes the room that `value` needs, if that is left.
    pub(super) fn admits(&mut self, value: &impl Serialize) -> bool {
        let size = serde_json::to_vec(value).expect("plain data goes into memory").len();
        self.0.checked_sub(size).inspect(|&left| self.0 = left).is_some()
    }
}
