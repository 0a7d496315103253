//! The copies that the driver cannot do: those that turn a picture over.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::module::{Group, Launch, embedded_ptx};
use super::{ArrayCopy, ArrayKind, Direction, Module, Stream};
use crate::sys::cuda_types::DevicePointer;
use crate::{Error, Result, RowOrder};

/// The bytes that `rows` rows span, or an error if `pitch` is less than a row.
pub(crate) fn pitched_size(row_bytes: usize, rows: usize, pitch: usize) -> Result<usize> {
    if pitch < row_bytes {
        return Err(Error::invalid(
            "pitch",
            format!("{pitch} bytes is less than a row of {row_bytes}"),
        ));
    }
    let last_row = rows.checked_sub(1).ok_or(Error::ZeroSize)?;
    last_row
        .checked_mul(pitch)
        .and_then(|start| start.checked_add(row_bytes))
        .ok_or(Error::SizeOverflow)
}

/// Checks that `len` elements of `T` hold `needed` bytes.
pub(crate) fn check_room<T>(argument: &'static str, len: usize, needed: usize) -> Result<()> {
    match len.saturating_mul(size_of::<T>()) {
        bytes if bytes < needed => {
            Err(Error::invalid(argument, format!("it has {bytes} bytes, but {needed} are needed")))
        }
        _ => Ok(()),
    }
}

/// `CopyJob` in `rows.cu`.
#[repr(C)]
struct CopyJob {
    surface: u64,
    linear: DevicePointer,
    pitch: u64,
    origin: [u32; 3],
    extent: [u32; 3],
    pixel_bytes: u32,
    kind: ArrayKind,
    to_surface: u32,
    flip: u32,
}

const GROUP: Group = &[c"copy_rows"];

#[derive(Debug)]
pub(crate) struct RowKernels(Module);

impl RowKernels {
    pub(crate) fn new(cuda: &Arc<CudaContext>) -> Arc<Self> {
        Arc::new(Self(Module::new(cuda, embedded_ptx!("rows"))))
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        self.0.cuda()
    }

    /// # Safety
    /// As for [`ArrayCopy::run`], and the surface is that array's.
    pub(crate) unsafe fn copy(
        &self,
        copy: &ArrayCopy,
        (surface, kind): (u64, ArrayKind),
        (linear, order): (DevicePointer, RowOrder),
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        let job = CopyJob {
            surface,
            linear,
            pitch: copy.pitch as u64,
            origin: copy.origin,
            extent: copy.extent,
            pixel_bytes: copy.pixel_bytes as u32,
            kind,
            to_surface: (direction == Direction::ToArray).into(),
            flip: (order == RowOrder::TopFirst).into(),
        };
        let launch = Launch { group: GROUP, kernel: c"copy_rows", threads: copy.extent };
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(launch, &job, stream) }
    }
}
