//! Large copies on the host.
//!
//! One core copies several times slower than the bus brings the bytes. So a large copy goes in pieces,
//! with helper threads that last as long as the call.

use std::sync::mpsc;
use std::thread::{self, Scope};

use parking_lot::Mutex;

use crate::Result;

const PIECE: usize = 1 << 20;
/// Less is not worth starting a thread for.
const BYTES_FOR_A_THREAD: usize = 2 << 20;
const MOST_HELPERS: usize = 7;

/// The two have one length.
pub(super) fn copy(source: &mut [u8], target: &mut [u8]) -> Result<()> {
    fetch_and_copy(source, target, |_, _| Ok(()))
}

/// The same, but `fetch` first fills each piece of `source`. It is given the piece's offset.
pub(super) fn fetch_and_copy(
    source: &mut [u8],
    target: &mut [u8],
    fetch: impl Fn(usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let helpers = (source.len() / BYTES_FOR_A_THREAD).saturating_sub(1).min(MOST_HELPERS);
    let (fetched, to_copy) = mpsc::channel::<(&mut [u8], &mut [u8])>();
    let to_copy = Mutex::new(to_copy);
    let next = || to_copy.lock().recv().ok();
    let copy_all = || {
        while let Some((source, target)) = next() {
            target.copy_from_slice(source);
        }
    };
    thread::scope(|scope| {
        start_helpers(scope, helpers, &copy_all);
        let pieces = source.chunks_mut(PIECE).zip(target.chunks_mut(PIECE));
        for (index, (source, target)) in pieces.enumerate() {
            fetch(index * PIECE, source)?;
            let _the_receiver_outlives_this = fetched.send((source, target));
        }
        drop(fetched);
        copy_all();
        Ok(())
    })
}

/// Each starts the next, so that the caller can go on fetching.
fn start_helpers<'a>(scope: &'a Scope<'a, '_>, count: usize, work: &'a (impl Fn() + Sync)) {
    if count > 0 {
        let _the_others_do_its_work = thread::Builder::new().spawn_scoped(scope, move || {
            start_helpers(scope, count - 1, work);
            work();
        });
    }
}

#[cfg(test)]
mod tests {
    use super::{PIECE, fetch_and_copy};
    use crate::Error;

    #[test]
    fn a_failed_fetch_ends_the_helpers() {
        let mut source = vec![1; 9 * PIECE];
        let mut target = vec![0; 9 * PIECE];
        let fetch =
            |offset, _: &mut [u8]| if offset < 5 * PIECE { Ok(()) } else { Err(Error::TimedOut) };
        assert!(matches!(fetch_and_copy(&mut source, &mut target, fetch), Err(Error::TimedOut)));
        assert!(target[5 * PIECE..].iter().all(|&byte| byte == 0));
    }
}
