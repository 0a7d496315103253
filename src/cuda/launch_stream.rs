//! Which stream a cudarc launch is being built for.
//!
//! `PushKernelArg` is not told the stream, and `LaunchArgs` shows it only through `Debug`. cudarc's
//! own event tracking is no substitute: it keeps only the last reader, and costs several driver
//! calls on every launch. If the output ever changes, this finds nothing and the caller falls back
//! to waiting, which is slow but right.

use std::fmt::{self, Write};

use cudarc::driver::LaunchArgs;

use crate::sys::cuda_types::Handle;

const PREFIX: &str = "LaunchArgs { stream: CudaStream { cu_stream: 0x";

/// Keeps the text up to the first comma, and stops the formatter there.
struct FirstField {
    text: [u8; 96],
    len: usize,
    complete: bool,
}

impl Write for FirstField {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let (piece, complete) =
            piece.split_once(',').map_or((piece, false), |(head, _)| (head, true));
        let room = self.text.get_mut(self.len..self.len + piece.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(piece.as_bytes());
        self.len += piece.len();
        self.complete = complete;
        if complete { Err(fmt::Error) } else { Ok(()) }
    }
}

pub(crate) fn launch_stream(launch: &LaunchArgs<'_>) -> Option<Handle> {
    parse(format_args!("{launch:?}"))
}

fn parse(text: fmt::Arguments<'_>) -> Option<Handle> {
    let mut field = FirstField { text: [0; 96], len: 0, complete: false };
    let _stopped_early = field.write_fmt(text);
    let digits = str::from_utf8(&field.text[..field.len]).ok()?.strip_prefix(PREFIX)?;
    usize::from_str_radix(digits, 16).ok().filter(|_| field.complete).map(Handle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_handle_or_nothing() {
        assert_eq!(parse(format_args!("{PREFIX}{:x}, ctx: ..", 0x55aa)), Some(Handle(0x55aa)));
        assert_eq!(parse(format_args!("{PREFIX}0, ctx: ..")), Some(Handle::NULL));
        assert_eq!(parse(format_args!("{PREFIX}55aa")), None);
        assert_eq!(parse(format_args!("LaunchArgs {{ func: 0x55aa, ..")), None);
        assert_eq!(parse(format_args!("{PREFIX}{:0>200},", 1)), None);
    }
}
