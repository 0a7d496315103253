//! The GL thread's part of a hand-over, for a batch of storages on any routes.
//!
//! | Route | To CUDA | To GL |
//! | --- | --- | --- |
//! | Shared | Nothing | GL's caches are refreshed |
//! | Mapped | One map for the batch | One unmap for the batch |
//! | Host copy | GL reads into pinned memory | GL writes from it |
//!
//! CUDA's part, which may be on another thread, is [`Memory::load`] and [`Memory::store`].
#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use super::host_copy::Mirror;
use super::mapped::{map_all, unmap_all};
use super::memory::Allocation;
use super::{Contents, Memory, Route, Storage};
use crate::Result;
use crate::cuda::Stream;
use crate::gl::{Gl, buffer};

/// Storages, each with whether the other side needs what is in it.
pub(super) trait Members<'a>: Iterator<Item = (&'a Storage, Contents)> + Clone {}

impl<'a, I: Iterator<Item = (&'a Storage, Contents)> + Clone> Members<'a> for I {}

/// # Safety
/// No CUDA work on the memory is started during this call. None is queued either, unless it comes
/// before `stream` on the Mapped route. On the Shared route, GL has finished with the object.
pub(super) unsafe fn to_cuda<'a>(
    gl: Gl<'_>,
    batch: impl Members<'a>,
    stream: Stream<'_>,
) -> Result<()> {
    for (storage, contents) in batch.clone() {
        if let (Some(packed), Contents::Keep) = (&storage.packed, contents) {
            storage.image()?.read_into(gl, packed)?;
        }
    }
    map_all(batch.clone().filter_map(|(storage, _)| storage.registration.as_ref()), stream)?;
    for (storage, contents) in batch {
        // SAFETY: the caller makes the same promise.
        unsafe { storage.give_to_cuda(gl, &storage.memory, contents) }?;
    }
    Ok(())
}

/// This can be repeated.
///
/// # Safety
/// All CUDA work on the memory has finished. On the Mapped route it may instead be on `stream`.
pub(super) unsafe fn to_gl<'a>(
    gl: Gl<'_>,
    batch: impl Members<'a>,
    stream: Stream<'_>,
) -> Result<()> {
    let registrations = batch.clone().filter_map(|(storage, _)| storage.registration.as_ref());
    // SAFETY: the caller's promise covers the work on the mappings.
    unsafe { unmap_all(registrations, stream) }?;
    for (storage, contents) in batch {
        if let Some(witness) = storage.witness.get() {
            // NVIDIA's `glBufferSubData` overtakes kernels that were queued before the unmap,
            // unless GL has used the buffer on the GPU since. It converts pixels on the CPU too.
            let mapped = storage.packed.as_ref().unwrap_or(&storage.object);
            buffer::copy_first_byte(gl, mapped, witness);
        }
        if contents == Contents::Keep {
            // SAFETY: the caller promises that the copies have finished.
            unsafe { storage.take_from_cuda(gl, stream) }?;
        }
    }
    Ok(())
}

/// Ends the turn that these storages are in. After an error, this can be repeated for each.
pub(super) fn end_turn<'a>(
    gl: Gl<'_>,
    storages: impl Iterator<Item = &'a Storage> + Clone,
) -> Result<()> {
    let batch = storages.filter_map(|storage| Some((storage, storage.lent.get()?.for_gl)));
    let mut must_wait = false;
    let mut home = None;
    for (storage, contents) in batch.clone() {
        let Some(order) = storage.order.borrow().clone() else { continue };
        order.end()?;
        let is_on_mapped_route = storage.route() == Route::Mapped;
        // An earlier attempt may have got as far as the unmap.
        let is_reachable = !is_on_mapped_route || storage.is_mapped();
        if is_reachable && storage.pipelined_mirror().is_none() {
            storage.reached().try_for_each(|memory| memory.store(order.stream(), contents))?;
        }
        // Only an unmap makes GL wait for a stream.
        must_wait |= !is_on_mapped_route;
        home = Some(order);
    }
    let Some(home) = home else { return Ok(()) };
    if must_wait {
        home.stream().synchronize()?;
    }
    // SAFETY: the turn's one home stream waits for all its work, and has been waited for unless
    // all are on the Mapped route.
    unsafe { to_gl(gl, batch.clone(), home.stream()) }?;
    batch.for_each(|(storage, _)| storage.set_lent(None));
    Ok(())
}

impl Storage {
    /// Hands a frame to CUDA, for an [`Access`](super::Access) on any thread.
    ///
    /// # Safety
    /// No CUDA work on the memory is queued, or is started during this call. On the Shared route,
    /// GL has finished with the object.
    pub(crate) unsafe fn to_cuda(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { to_cuda(gl, [(self, contents)].into_iter(), self.stream.get()) }?;
        // Only a map leaves work on the stream.
        if self.registration.is_some() {
            self.memory.mark(self.stream.get())?;
        }
        Ok(())
    }

    /// Hands a frame to GL. This can be repeated.
    ///
    /// # Safety
    /// The memory's `done` has passed, and no CUDA work is started until it is handed back.
    pub(crate) unsafe fn to_gl(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        // SAFETY: all work has finished.
        unsafe { to_gl(gl, [(self, contents)].into_iter(), self.stream.get()) }
    }

    /// Makes GL see what CUDA has written, on the Shared route.
    pub(crate) fn refresh(&self, gl: Gl<'_>) {
        if let Some(imported) = &self.imported {
            imported.refresh(gl, &self.object);
        }
    }

    /// What follows the map, for one of its memories.
    ///
    /// # Safety
    /// As for [`to_cuda`].
    pub(super) unsafe fn give_to_cuda(
        &self,
        gl: Gl<'_>,
        memory: &Memory,
        contents: Contents,
    ) -> Result<()> {
        let name = self.object.name();
        match (&self.registration, memory.allocation.arrays()) {
            (Some(registration), Some(arrays)) => arrays.note_mapping(registration, name),
            (Some(registration), None) => {
                let pointer = registration.resource.pointer(name, self.bytes)?;
                memory.pointer.store(pointer, Ordering::Relaxed);
                Ok(())
            }
            (None, _) if contents == Contents::Discard => Ok(()),
            // SAFETY: the caller promises that no copy is queued.
            (None, Some(arrays)) => unsafe { arrays.gl_to_host(gl, self.image()?) },
            (None, None) => match &memory.allocation {
                // SAFETY: as above.
                Allocation::HostCopy(mirror) => unsafe { mirror.gl_to_host(gl, &self.object) },
                _ => Ok(()),
            },
        }
    }

    /// In a turn the GL thread waits for CUDA anyway, so it brings a large buffer from the device
    /// itself, piece by piece.
    fn pipelined_mirror(&self) -> Option<&Mirror> {
        match &self.memory.allocation {
            Allocation::HostCopy(mirror) if mirror.is_large() => self.lent.get().and(Some(mirror)),
            _ => None,
        }
    }

    /// What follows the unmap, where CUDA may have written.
    ///
    /// # Safety
    /// CUDA's copies to the host have finished.
    unsafe fn take_from_cuda(&self, gl: Gl<'_>, stream: Stream<'_>) -> Result<()> {
        self.refresh(gl);
        let filler = &mut self.filler.borrow_mut();
        if let Some(mirror) = self.pipelined_mirror() {
            // SAFETY: the caller makes the same promise.
            return unsafe { mirror.device_to_gl(gl, &self.object, filler, stream) };
        }
        if let Some(packed) = &self.packed {
            let image = self.image()?;
            return image.write_from(gl, packed, self.memory.arrays()?.levels_for(image));
        }
        for memory in self.reached() {
            // SAFETY: the caller makes the same promise.
            unsafe {
                match &memory.allocation {
                    Allocation::HostCopy(mirror) => mirror.host_to_gl(gl, &self.object, filler)?,
                    Allocation::Image(arrays) => arrays.host_to_gl(gl, self.image()?, filler)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
