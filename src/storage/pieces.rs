//! Large copies on the host.
//!
//! One core copies several times slower than the bus brings the bytes. So a large copy goes in pieces,
//! each on a thread that lasts as long as its copy.

use std::thread;

use crate::Result;

const LEAST_PIECE: usize = 2 << 20;
const MOST_PIECES: usize = 8;
const PAGE: usize = 4096;

struct Piece<'a> {
    source: &'a mut [u8],
    target: &'a mut [u8],
    is_copied: bool,
}

impl Piece<'_> {
    fn copy(&mut self) {
        self.target.copy_from_slice(self.source);
        self.is_copied = true;
    }
}

/// The two have one length, which is not 0.
pub(super) fn copy(source: &mut [u8], target: &mut [u8]) -> Result<()> {
    fetch_and_copy(source, target, |_, _| Ok(()))
}

/// The same, but `fetch` first fills each piece of `source`. It is given the piece's offset.
pub(super) fn fetch_and_copy(
    source: &mut [u8],
    target: &mut [u8],
    fetch: impl Fn(usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let count = (source.len() / LEAST_PIECE).clamp(1, MOST_PIECES);
    let size = source.len().div_ceil(count).next_multiple_of(PAGE);
    let pairs = source.chunks_mut(size).zip(target.chunks_mut(size));
    let mut pieces: Vec<_> =
        pairs.map(|(source, target)| Piece { source, target, is_copied: false }).collect();
    let last = pieces.len() - 1;
    thread::scope(|scope| -> Result<()> {
        for (index, piece) in pieces.iter_mut().enumerate() {
            fetch(index * size, piece.source)?;
            if index == last {
                piece.copy();
            } else {
                // A piece that gets no thread is copied below.
                _ = thread::Builder::new().spawn_scoped(scope, || piece.copy());
            }
        }
        Ok(())
    })?;
    pieces.iter_mut().filter(|piece| !piece.is_copied).for_each(Piece::copy);
    Ok(())
}
