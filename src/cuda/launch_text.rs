//! What cudarc shows of a launch only through its `Debug` output: its stream, and the events that
//! it will record.
//!
//! `PushKernelArg` is not told the stream. cudarc's own event tracking is no substitute: it keeps
//! only the last reader, and costs several driver calls on every launch. If the output ever
//! changes, this finds nothing and the callers fall back to waiting, which is slow but right.

use std::fmt::{self, Debug, Write};

use cudarc::driver::LaunchArgs;

use crate::sys::cuda_types::Handle;

const STREAM: &str = "LaunchArgs { stream: CudaStream { cu_stream: 0x";
const EVENT: &str = "cu_event: 0x";

/// The stream that `launch` is being built for.
pub(super) fn launch_stream(launch: &LaunchArgs<'_>) -> Option<Handle> {
    find_handle(launch, STREAM, None)
}

/// Whether `launch` has taken note of `event`, to record it.
pub(super) fn will_record(launch: &LaunchArgs<'_>, event: Handle) -> bool {
    find_handle(launch, EVENT, Some(event)).is_some()
}

/// The first handle that stands between `label` and a comma, and is `wanted` if that is given.
fn find_handle(launch: &impl Debug, label: &'static str, wanted: Option<Handle>) -> Option<Handle> {
    let label = label.as_bytes();
    let mut scanner = Scanner { label, wanted, matched: 0, number: None, found: None };
    let _stopped_early = write!(scanner, "{launch:?}");
    scanner.found
}

/// Reads the text as it is written, so that nothing is allocated, and stops the formatter at a find.
struct Scanner {
    /// Its first byte does not occur in it again, so a mismatch can only start it afresh.
    label: &'static [u8],
    wanted: Option<Handle>,
    /// How much of the label has just been seen.
    matched: usize,
    /// The digits since the label.
    number: Option<usize>,
    found: Option<Handle>,
}

impl Write for Scanner {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        for byte in piece.bytes() {
            if let Some(&expected) = self.label.get(self.matched) {
                let restart = usize::from(byte == self.label[0]);
                self.matched = if byte == expected { self.matched + 1 } else { restart };
            } else if let Some(digit) = char::from(byte).to_digit(16) {
                let shifted = self.number.unwrap_or(0).checked_mul(16).ok_or(fmt::Error)?;
                self.number = Some(shifted + digit as usize);
            } else {
                let handle = self.number.take().map(Handle);
                if byte == b','
                    && handle.is_some()
                    && (self.wanted.is_none() || self.wanted == handle)
                {
                    self.found = handle;
                    return Err(fmt::Error);
                }
                self.matched = 0;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_stream_or_nothing() {
        let stream = |text: fmt::Arguments<'_>| find_handle(&text, STREAM, None);
        assert_eq!(stream(format_args!("{STREAM}{:x}, ctx: ..", 0x55aa)), Some(Handle(0x55aa)));
        assert_eq!(stream(format_args!("{STREAM}0, ctx: ..")), Some(Handle::NULL));
        assert_eq!(stream(format_args!("{STREAM}55aa")), None);
        assert_eq!(stream(format_args!("LaunchArgs {{ func: 0x55aa, ..")), None);
        assert_eq!(stream(format_args!("{STREAM}{:f>200},", 1)), None);
        assert_eq!(stream(format_args!("{STREAM}, ctx: ..")), None);
    }

    #[test]
    fn finds_one_event_among_several() {
        let find = |event| {
            let text =
                format_args!("[{{ cu_event: 0xa1, }}, {{ ccu_event: 0xb2, }}] cu_ctx: 0xc3,");
            find_handle(&text, EVENT, Some(Handle(event))).is_some()
        };
        assert_eq!([0xa1, 0xb2, 0xb, 0xc3].map(find), [true, true, false, false]);
    }
}
