//! What two processes must agree on: the element type and the GPU.

use std::any::TypeId;
use std::fmt;

use cudarc::driver::CudaContext;

use crate::cuda::context::{card_uuid, device_uuid};
use crate::diagnose::Uuid;
use crate::element::byte_size;
use crate::error::ipc::IpcError;
use crate::{Element, Error, Result};

/// A scalar's code, and the size of a whole element. Code 0 is any other type, known only by its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct ElementType {
    pub scalar: u32,
    pub bytes: u32,
}

/// The name and size of each scalar, from code 1 on.
const SCALARS: [(&str, u32); 10] = [
    ("u8", 1),
    ("i8", 1),
    ("u16", 2),
    ("i16", 2),
    ("u32", 4),
    ("i32", 4),
    ("u64", 8),
    ("i64", 8),
    ("f32", 4),
    ("f64", 8),
];

impl ElementType {
    pub(super) fn of<T: Element>() -> Result<Self> {
        fn is<T: 'static, S: 'static>() -> bool {
            let forms: [fn() -> TypeId; 5] = [
                TypeId::of::<S>,
                TypeId::of::<[S; 1]>,
                TypeId::of::<[S; 2]>,
                TypeId::of::<[S; 3]>,
                TypeId::of::<[S; 4]>,
            ];
            forms.iter().any(|form| form() == TypeId::of::<T>())
        }
        let matches: [fn() -> bool; SCALARS.len()] = [
            is::<T, u8>,
            is::<T, i8>,
            is::<T, u16>,
            is::<T, i16>,
            is::<T, u32>,
            is::<T, i32>,
            is::<T, u64>,
            is::<T, i64>,
            is::<T, f32>,
            is::<T, f64>,
        ];
        let scalar = matches.iter().position(|is| is()).map_or(0, |index| index as u32 + 1);
        Ok(Self { scalar, bytes: byte_size::<T>(1)?.try_into().map_err(|_| Error::SizeOverflow)? })
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SCALARS.get((self.scalar as usize).wrapping_sub(1)) {
            Some((name, bytes)) if *bytes == self.bytes => f.write_str(name),
            Some((name, bytes)) => write!(f, "[{name}; {}]", self.bytes / bytes),
            None => write!(f, "a type of {} bytes", self.bytes),
        }
    }
}

/// In a greeting, a field of zeros accepts anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Identity {
    pub element: ElementType,
    pub gpu: [u8; 16],
    /// The MIG instance within that GPU, or zeros.
    pub instance: [u8; 16],
}

impl Identity {
    pub(super) fn of<T: Element>(cuda: &CudaContext) -> Result<Self> {
        let (gpu, device) = (card_uuid(cuda.cu_device())?, device_uuid(cuda.cu_device())?);
        let instance = if device == gpu { [0; 16] } else { device };
        Ok(Self { element: ElementType::of::<T>()?, gpu, instance })
    }

    /// Whether a reader that asks for this can use what a peer `has`.
    pub(super) fn accept(self, has: Self) -> Result<(), IpcError> {
        if self.element.bytes != 0 && self.element != has.element {
            let [ours, theirs] = [self.element, has.element].map(|element| element.to_string());
            return Err(IpcError::WrongElement { ours, theirs });
        }
        let is_given = |uuid| uuid != [0; 16];
        let uuids = if is_given(self.gpu) && self.gpu != has.gpu {
            [self.gpu, has.gpu]
        } else if is_given(self.instance) && is_given(has.instance) && self.instance != has.instance
        {
            [self.instance, has.instance]
        } else {
            return Ok(());
        };
        let [ours, theirs] = uuids.map(|uuid| Uuid(uuid).to_string());
        Err(IpcError::WrongGpu { ours, theirs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn element_types_have_the_codes_of_the_protocol() {
        let types = [
            ElementType::of::<[u8; 4]>(),
            ElementType::of::<i16>(),
            ElementType::of::<u32>(),
            ElementType::of::<[f32; 3]>(),
            ElementType::of::<f64>(),
            ElementType::of::<[[f32; 2]; 2]>(),
        ];
        let described = types.map(Result::unwrap).map(|one| format!("{} {one}", one.scalar));
        assert_eq!(
            described,
            ["1 [u8; 4]", "4 i16", "5 u32", "9 [f32; 3]", "10 f64", "0 a type of 16 bytes"]
        );
        assert!(matches!(ElementType::of::<()>(), Err(Error::ZeroSize)));
    }
}
