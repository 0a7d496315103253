//! CUDA arrays: the form in which CUDA sees one level of an image, or one layer of that.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::context::bind;
use super::{Event, Owned, Stream};
use crate::Result;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::{
    ArrayDescriptor, ArrayResource, Copy3d, CopySide, DevicePointer, Handle, TextureDescriptor,
};

pub(crate) const SURFACE_LOAD_STORE: u32 = 0x2;
pub(crate) const TEXTURE_GATHER: u32 = 0x8;

/// How a kernel addresses an array. `Kind` in `rows.cu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum ArrayKind {
    Flat,
    Volume,
    Layered,
    CubeMap,
}

impl ArrayKind {
    pub(crate) fn flags(self) -> u32 {
        match self {
            Self::Flat | Self::Volume => 0,
            Self::Layered => 0x1,
            Self::CubeMap => 0x4,
        }
    }
}

/// With the GPU this many objects behind, a map waits for the oldest.
const MAX_RETIRED: usize = 256;

/// # Safety
/// `array` is alive.
pub(crate) unsafe fn describe(cuda: &CudaContext, array: Handle) -> Result<ArrayDescriptor> {
    let _bound = bind(cuda)?;
    let mut descriptor = ArrayDescriptor::default();
    // SAFETY: the caller's promise.
    unsafe { sys::cuArray3DGetDescriptor(&mut descriptor, array) }.map(|()| descriptor)
}

impl ArrayDescriptor {
    /// With 1, not 0, for a side that the array lacks.
    pub(crate) fn extent(&self) -> [usize; 3] {
        [self.width, self.height, self.depth].map(|side| side.max(1))
    }

    /// `None` for a format that is not plain integers or floats.
    pub(crate) fn pixel_bytes(&self) -> Option<usize> {
        let channel_bytes = match self.format {
            0x01 | 0x08 => 1,
            0x02 | 0x09 | 0x10 => 2,
            0x03 | 0x0a | 0x20 => 4,
            _ => return None,
        };
        Some(channel_bytes * self.channels as usize)
    }
}

/// An array, with the surface and texture objects made for it so far.
#[derive(Debug)]
pub(crate) struct ArrayObjects {
    array: Handle,
    /// A mipmapped array has texture objects only.
    is_mipmapped: bool,
    cuda: Arc<CudaContext>,
    surface: Option<Owned<u64>>,
    textures: Vec<(TextureDescriptor, Owned<u64>)>,
    /// Objects of earlier mappings, each destroyed once its event has passed.
    retired: VecDeque<(Event, Owned<u64>)>,
}

impl ArrayObjects {
    /// # Safety
    /// The methods are called only while `array` is valid, and work that uses the objects has
    /// finished before this is dropped.
    pub(crate) unsafe fn new(cuda: &Arc<CudaContext>, array: Handle) -> Self {
        let cuda = cuda.clone();
        let textures = Vec::new();
        let retired = VecDeque::new();
        Self { array, is_mipmapped: false, cuda, surface: None, textures, retired }
    }

    pub(crate) fn mipmapped(self) -> Self {
        Self { is_mipmapped: true, ..self }
    }

    /// Starts over for a new mapping, whose array may have other storage even under the same handle.
    ///
    /// # Safety
    /// As for [`new`](Self::new), and `stream` comes after all work on the objects so far.
    pub(crate) unsafe fn remap(&mut self, array: Handle, stream: Stream<'_>) -> Result<()> {
        while let Some((event, _)) = self.retired.front()
            && (event.is_done()? || self.retired.len() >= MAX_RETIRED - 1)
        {
            event.finish()?;
            self.retired.pop_front();
        }
        while self.surface.is_some() || !self.textures.is_empty() {
            let event = Event::new(&self.cuda)?;
            event.record(stream)?;
            let object = self.surface.take().or_else(|| Some(self.textures.pop()?.1));
            self.retired.extend(object.map(|object| (event, object)));
        }
        self.array = array;
        Ok(())
    }

    /// Once, so that later frames allocate nothing.
    fn make_room(&mut self) {
        self.retired.reserve(MAX_RETIRED.saturating_sub(self.retired.len()));
    }

    pub(crate) fn array(&self) -> Handle {
        self.array
    }

    pub(crate) fn has_objects(&self) -> bool {
        self.surface.is_some() || !self.textures.is_empty() || !self.retired.is_empty()
    }

    pub(crate) fn describe(&self) -> Result<ArrayDescriptor> {
        // SAFETY: the contract of `new`.
        unsafe { describe(&self.cuda, self.array) }
    }

    fn resource(&self) -> ArrayResource {
        ArrayResource { kind: self.is_mipmapped.into(), array: self.array, ..Default::default() }
    }

    pub(crate) fn surface(&mut self) -> Result<u64> {
        if let Some(surface) = &self.surface {
            return Ok(surface.get());
        }
        let resource = self.resource();
        // SAFETY: the contract of `new`.
        let surface = unsafe {
            Owned::new(
                &self.cuda,
                |new| sys::cuSurfObjectCreate(new, &resource),
                sys::cuSurfObjectDestroy,
            )
        }?;
        self.make_room();
        Ok(self.surface.insert(surface).get())
    }

    pub(crate) fn texture(&mut self, sampling: TextureDescriptor) -> Result<u64> {
        if let Some((_, texture)) = self.textures.iter().find(|(known, _)| *known == sampling) {
            return Ok(texture.get());
        }
        let resource = self.resource();
        // SAFETY: the contract of `new`.
        let texture = unsafe {
            Owned::new(
                &self.cuda,
                |new| sys::cuTexObjectCreate(new, &resource, &sampling, Handle::NULL),
                sys::cuTexObjectDestroy,
            )
        }?;
        let handle = texture.get();
        self.make_room();
        self.textures.push((sampling, texture));
        Ok(handle)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToArray,
    FromArray,
}

/// The other side of an [`ArrayCopy`].
#[derive(Debug, Clone, Copy)]
pub(crate) enum Linear {
    Host(*mut u8),
    Device(DevicePointer),
    /// From its first pixel on.
    Array(Handle),
}

/// A box of an array, and its rows in linear memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ArrayCopy {
    pub array: Handle,
    pub origin: [u32; 3],
    pub extent: [u32; 3],
    pub pixel_bytes: usize,
    pub pitch: usize,
}

impl ArrayCopy {
    /// All of an array, and tight rows.
    pub(crate) fn whole(array: Handle, extent: [u32; 3], pixel_bytes: usize) -> Self {
        Self { array, origin: [0; 3], extent, pixel_bytes, pitch: extent[0] as usize * pixel_bytes }
    }

    /// # Safety
    /// The box lies in the array, and both sides stay valid until the stream gets there.
    pub(crate) unsafe fn run(
        &self,
        linear: Linear,
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        let [x, y, z] = self.origin.map(|n| n as usize);
        let [width, height, depth] = self.extent.map(|n| n as usize);
        let array = CopySide {
            memory_type: 3,
            array: self.array,
            x_bytes: x * self.pixel_bytes,
            y,
            z,
            ..Default::default()
        };
        let rows = CopySide { pitch: self.pitch, height, ..Default::default() };
        let linear = match linear {
            Linear::Host(host) => CopySide { memory_type: 1, host: host as usize, ..rows },
            Linear::Device(device) => CopySide { memory_type: 2, device, ..rows },
            Linear::Array(array) => CopySide { memory_type: 3, array, ..Default::default() },
        };
        let (source, target) =
            if direction == Direction::ToArray { (linear, array) } else { (array, linear) };
        let copy = Copy3d { source, target, width_bytes: width * self.pixel_bytes, height, depth };
        let _bound = stream.bind()?;
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemcpy3DAsync(&copy, stream.handle()) }
    }
}
