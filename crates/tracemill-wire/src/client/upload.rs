//! Writes a request from the slices that it is made of, without ever holding it in one piece.

use std::io::{self, IoSlice};
use std::ops::Range;

/// The kernel copies pieces below this size at a fraction of its speed, so they are gathered first.
const SMALL_PART_BYTES: usize = 2 << 10;
const MAX_WRITE_BYTES: usize = 512 << 10;

/// The bytes of an HTTP request, head and body.
pub trait Payload {
    /// The parts in order, and `None` after the last.
    fn part(&self, index: usize) -> Option<&[u8]>;

    /// Called once the bytes are no longer needed.
    fn release(&mut self) {}
}

/// How far a payload has been written.
#[derive(Default, Clone, Copy)]
pub(super) struct Upload {
    part: usize,
    offset: usize,
}

enum Piece<'a> {
    Direct(&'a [u8]),
    Gathered(Range<usize>),
}

impl Upload {
    pub(super) fn is_complete(self, payload: &impl Payload) -> bool {
        payload.part(self.part).is_none()
    }

    /// Offers the next bytes to `write`, and moves past those that it took.
    pub(super) fn write(
        &mut self,
        payload: &impl Payload,
        scratch: &mut Vec<u8>,
        write: impl FnOnce(&[IoSlice]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        scratch.clear();
        let mut pieces = Vec::new();
        let (mut next, mut room) = (*self, MAX_WRITE_BYTES);
        while room > 0
            && let Some(part) = payload.part(next.part)
        {
            let part = &part[next.offset..part.len().min(next.offset + room)];
            (next, room) = (Self { part: next.part + 1, offset: 0 }, room - part.len());
            match pieces.last_mut() {
                _ if part.len() >= SMALL_PART_BYTES => {
                    pieces.push(Piece::Direct(part));
                    continue;
                }
                Some(Piece::Gathered(range)) => range.end += part.len(),
                _ => pieces.push(Piece::Gathered(scratch.len()..scratch.len() + part.len())),
            }
            scratch.extend_from_slice(part);
        }
        let slices = pieces.into_iter().map(|piece| match piece {
            Piece::Direct(part) => IoSlice::new(part),
            Piece::Gathered(range) => IoSlice::new(&scratch[range]),
        });
        let written = write(&slices.collect::<Vec<_>>())?;

        self.offset += written;
        while let Some(part) = payload.part(self.part).filter(|part| part.len() <= self.offset) {
            *self = Self { part: self.part + 1, offset: self.offset - part.len() };
        }
        Ok(written)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    impl Payload for Vec<Vec<u8>> {
        fn part(&self, index: usize) -> Option<&[u8]> {
            self.get(index).map(Vec::as_slice)
        }
    }

    #[test]
    fn short_writes_of_any_parts_give_the_plain_concatenation() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(3);
        for _ in 0..40 {
            let sizes = [0, 1, 30, SMALL_PART_BYTES - 1, SMALL_PART_BYTES, 9000, MAX_WRITE_BYTES + 5];
            let parts: Vec<Vec<u8>> = (0..rng.random_range(1..12))
                .map(|_| {
                    let mut part = vec![0; sizes[rng.random_range(0..sizes.len())]];
                    rng.fill(&mut part[..]);
                    part
                })
                .collect();
            let (mut upload, mut sent, mut scratch) = (Upload::default(), Vec::new(), Vec::new());
            while !upload.is_complete(&parts) {
                let write = |slices: &[IoSlice]| {
                    let offered = slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat();
                    assert!(offered.len() <= MAX_WRITE_BYTES);
                    let taken = rng.random_range(0..=offered.len());
                    sent.extend_from_slice(&offered[..taken]);
                    Ok(taken)
                };
                upload.write(&parts, &mut scratch, write).unwrap();
            }
            assert!(sent == parts.concat());
        }
    }
}
