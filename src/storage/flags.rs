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

    pub(crate) fn check_for_buffer(self) -> Result<()> {
        if self.contains(Self::TEXTURE_GATHER) {
            return Err(Error::invalid("flags", "TEXTURE_GATHER is for images"));
        }
        self.check()
    }

    pub(crate) fn check(self) -> Result<()> {
        let problem = if self.contains(Self::READ_ONLY | Self::WRITE_DISCARD) {
            "READ_ONLY and WRITE_DISCARD exclude each other"
        } else if Self::from_bits(self.bits()).is_none() {
            "they hold unknown bits"
        } else {
            return Ok(());
        };
        Err(Error::invalid("flags", problem))
    }

    pub(super) fn allow(self, usage: Usage) -> Result<()> {
        match usage {
            Usage::Read if self.contains(Self::WRITE_DISCARD) => Err(Error::WriteOnly),
            Usage::Write | Usage::Overwrite if self.contains(Self::READ_ONLY) => {
                Err(Error::ReadOnly)
            }
            _ => Ok(()),
        }
    }
}

/// What CUDA will do with an object in one hand-over. Saying less spares copies on some routes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    /// It only reads.
    Read,
    /// It reads and writes.
    Write,
    /// It writes every element, or every pixel of a level with all its layers. What it finds there
    /// is undefined.
    Overwrite,
}
