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

macro_rules! scalars {
    ($($scalar:ty)*) => {
        [$((stringify!($scalar), size_of::<$scalar>() as u32, forms_of::<$scalar> as _)),*]
    };
}

type Forms = fn() -> [TypeId; 5];

/// From code 1 on: each scalar's name and size, and the types that count as it.
const SCALARS: [(&str, u32, Forms); 10] = scalars!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

fn forms_of<S: 'static>() -> [TypeId; 5] {
    use TypeId as Id;
    [Id::of::<S>(), Id::of::<[S; 1]>(), Id::of::<[S; 2]>(), Id::of::<[S; 3]>(), Id::of::<[S; 4]>()]
}

impl ElementType {
    pub(super) fn of<T: Element>() -> Result<Self> {
        let index = SCALARS.iter().position(|(.., forms)| forms().contains(&TypeId::of::<T>()));
        let bytes = byte_size::<T>(1)?.try_into().map_err(|_| Error::SizeOverflow)?;
        Ok(Self { scalar: index.map_or(0, |index| index as u32 + 1), bytes })
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SCALARS.get((self.scalar as usize).wrapping_sub(1)) {
            Some((name, bytes, _)) if *bytes == self.bytes => f.write_str(name),
            Some((name, bytes, _)) => write!(f, "[{name}; {}]", self.bytes / bytes),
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
