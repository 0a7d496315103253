//! What CUDA may do with an object.

use crate::{Error, Result};

bitflags::bitflags! {
    /// How CUDA will use a registered object. Images always allow surface access.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
    pub struct RegisterFlags: u32 {
        /// CUDA only reads, so only `map_read` works.
        const READ_ONLY = 0x1;
        /// CUDA overwrites everything, so a mapping starts with undefined contents; for an image,
        /// in every level and layer.
        const WRITE_DISCARD = 0x2;
        /// Kernels will use `tex2Dgather` on the image.
        const TEXTURE_GATHER = 0x8;
    }
}

impl RegisterFlags {
    /// CUDA reads and writes.
    pub const NONE: Self = Self::empty();

    pub(super) fn check_for_buffer(self) -> Result<()> {
        if self.contains(Self::TEXTURE_GATHER) {
            return Err(Error::invalid("flags", "TEXTURE_GATHER is for images"));
        }
        self.check()
    }

    pub(super) fn check(self) -> Result<()> {
        let problem = if self.contains(Self::READ_ONLY | Self::WRITE_DISCARD) {
            "READ_ONLY and WRITE_DISCARD exclude each other"
        } else if Self::from_bits(self.bits()).is_none() {
            "they hold unknown bits"
        } else {
            return Ok(());
        };
        Err(Error::invalid("flags", problem))
    }

    pub(super) fn allow(self, writes: bool) -> Result<()> {
        match writes {
            true if self.contains(Self::READ_ONLY) => Err(Error::ReadOnly),
            false if self.contains(Self::WRITE_DISCARD) => Err(Error::WriteOnly),
            _ => Ok(()),
        }
    }
}

mod sealed {
    pub trait Mode {}
}

/// Whether a mapping can be written: [`ReadWrite`] or [`ReadOnly`].
pub trait Access: sealed::Mode + 'static {}

/// Marks a mapping that CUDA can read and write.
#[derive(Debug)]
pub enum ReadWrite {}

/// Marks a mapping that offers no writing.
#[derive(Debug)]
pub enum ReadOnly {}

impl Access for ReadWrite {}
impl sealed::Mode for ReadWrite {}

impl Access for ReadOnly {}
impl sealed::Mode for ReadOnly {}
