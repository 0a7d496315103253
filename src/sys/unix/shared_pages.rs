//! Host memory for peers, which the protocol does not have on Linux: its clients take each
//! descriptor for CUDA's.

use super::descriptor::Descriptor;

#[derive(Debug)]
pub(crate) enum SharedPages {}

impl SharedPages {
    pub(crate) fn create(_bytes: usize) -> Option<Descriptor> {
        None
    }

    pub(crate) fn map(_memory: &Descriptor, _bytes: usize) -> Option<Self> {
        None
    }

    pub(crate) fn address(&self) -> usize {
        match *self {}
    }
}
