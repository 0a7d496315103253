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

/// Matches the prefix, reads the digits after it, and stops the formatter at the first comma.
struct Scanner {
    expected: &'static [u8],
    number: Option<usize>,
    handle: Option<Handle>,
}

impl Write for Scanner {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let (head, digits) = piece.as_bytes().split_at(piece.len().min(self.expected.len()));
        self.expected = self.expected.strip_prefix(head).ok_or(fmt::Error)?;
        for &byte in digits {
            let Some(digit) = char::from(byte).to_digit(16) else {
                self.handle = self.number.filter(|_| byte == b',').map(Handle);
                return Err(fmt::Error);
            };
            let shifted = self.number.unwrap_or(0).checked_mul(16).ok_or(fmt::Error)?;
            self.number = Some(shifted + digit as usize);
        }
        Ok(())
    }
}

pub(crate) fn launch_stream(launch: &LaunchArgs<'_>) -> Option<Handle> {
    parse(format_args!("{launch:?}"))
}

fn parse(text: fmt::Arguments<'_>) -> Option<Handle> {
    let mut scanner = Scanner { expected: PREFIX.as_bytes(), number: None, handle: None };
    let _stopped_early = scanner.write_fmt(text);
    scanner.handle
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
        assert_eq!(parse(format_args!("{PREFIX}{:f>200},", 1)), None);
        assert_eq!(parse(format_args!("{PREFIX}, ctx: ..")), None);
    }
}
