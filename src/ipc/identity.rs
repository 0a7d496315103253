//! What two processes must agree on: the element type and the GPU.

use cudarc::driver::CudaContext;
use zerocopy::little_endian::U32 as Word;
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned};

use crate::cuda::context::{card_uuid, device_uuid};
use crate::diagnose::Uuid;
use crate::error::ipc::IpcError;
use crate::layout::ElementType;
use crate::layout::Scalar::{self, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use crate::layout::element::byte_size;
use crate::{Element, Error, Result};

/// From code 1 on. Code 0 is any other type, known only by its size.
const SCALARS: [Scalar; 12] = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, F16, BF16];

/// A boolean has the code of a byte, and its plane says the rest.
pub(super) fn scalar_code(scalar: Option<Scalar>) -> u32 {
    let scalar = if scalar == Some(Scalar::Bool) { Some(U8) } else { scalar };
    SCALARS.iter().position(|&known| Some(known) == scalar).map_or(0, |index| index as u32 + 1)
}

pub(super) fn scalar_of(code: u32) -> Option<Scalar> {
    SCALARS.get((code as usize).wrapping_sub(1)).copied()
}

/// A field of zeros goes with anything, except for an exporter's GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Identity {
    pub element: ElementType,
    pub gpu: [u8; 16],
    /// The MIG instance within that GPU, or zeros.
    pub instance: [u8; 16],
}

/// An [`Identity`] in a message or a ticket, each of which has the instance elsewhere.
#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct IdentityBytes {
    scalar: Word,
    element_bytes: Word,
    gpu: [u8; 16],
}

impl Identity {
    pub(super) fn of<T: Element>(cuda: &CudaContext) -> Result<Self> {
        let gpu = card_uuid(cuda.cu_device())?;
        let device = device_uuid(cuda.cu_device())?;
        let instance = if device == gpu { [0; 16] } else { device };
        u32::try_from(byte_size::<T>(1)?).map_err(|_| Error::SizeOverflow)?;
        Ok(Self { element: ElementType::of::<T>(), gpu, instance })
    }

    pub(super) fn encode(self) -> IdentityBytes {
        IdentityBytes {
            scalar: scalar_code(self.element.scalar).into(),
            element_bytes: Word::new(self.element.bytes as u32),
            gpu: self.gpu,
        }
    }

    pub(super) fn decode(fields: &IdentityBytes, instance: [u8; 16]) -> Self {
        let bytes = fields.element_bytes.get() as usize;
        let scalar = scalar_of(fields.scalar.get());
        let scalar = scalar.filter(|scalar| bytes != 0 && bytes.is_multiple_of(scalar.size()));
        Self { element: ElementType { scalar, bytes }, gpu: fields.gpu, instance }
    }

    /// A ticket always has an element type, and knows half floats only by their size.
    pub(super) fn for_ticket(self) -> Self {
        let ElementType { scalar, bytes } = self.element.or_byte();
        let scalar = scalar.filter(|scalar| !matches!(scalar, F16 | BF16));
        Self { element: ElementType { scalar, bytes }, ..self }
    }

    /// Whether a reader that asks for this can use what a peer `has`.
    pub(super) fn accept(self, has: Self) -> Result<(), IpcError> {
        if ![self.element, has.element].contains(&ElementType::ANY)
            && !self.element.is_like(has.element)
        {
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
        let described = types.map(|one| format!("{} {one}", scalar_code(one.scalar)));
        assert_eq!(
            described,
            ["1 [u8; 4]", "4 i16", "5 u32", "9 [f32; 3]", "10 f64", "0 a type of 16 bytes"]
        );
    }
}
