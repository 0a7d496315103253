//! The address of the caller's memory, for work of ours on one stream.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};

use super::context::log_failure;
use super::{Bound, Event, Stream};
use crate::error::{Error, Result};
use crate::layout::PictureLayout;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::DevicePointer;

thread_local! {
    static ANNOUNCED: Cell<Option<(DevicePointer, PictureLayout)>> = const { Cell::new(None) };
}

/// Tells the [`Lease`] that is asking for this address which picture lies there.
///
/// Our calls take any of cudarc's `DevicePtr`s, which give only an address and a length. So memory
/// of ours says the rest here, from inside `device_ptr`.
pub(super) fn announce(pointer: DevicePointer, picture: Option<PictureLayout>) {
    ANNOUNCED.set(picture.map(|picture| (pointer, picture)));
}

/// Memory of this crate, which may know its picture. No other crate can name this trait.
pub trait OwnMemory {
    /// What it is a `DevicePtr` of.
    type Element;
}

/// Drop it once the work is queued.
pub(crate) struct Lease<'a> {
    pub pointer: DevicePointer,
    bytes: usize,
    /// What the memory says that it holds. Only this crate's frames, planes and captures say so.
    pub picture: Option<PictureLayout>,
    _queued: Queued<'a>,
    _bridge: Option<Bridge<'a>>,
    /// cudarc makes its own context current, and leaves it so.
    _bound: Bound,
}

impl<'a> Lease<'a> {
    pub(crate) fn read<T>(memory: &'a impl DevicePtr<T>, stream: &'a CudaStream) -> Result<Self> {
        let bytes = memory.len().saturating_mul(size_of::<T>());
        Self::new(memory.stream().clone(), bytes, stream, || memory.device_ptr(stream))
    }

    pub(crate) fn write<T>(
        memory: &'a mut impl DevicePtrMut<T>,
        stream: &'a CudaStream,
    ) -> Result<Self> {
        let bytes = memory.len().saturating_mul(size_of::<T>());
        Self::new(memory.stream().clone(), bytes, stream, || memory.device_ptr_mut(stream))
    }

    /// Refuses memory that is not exactly the tight rows of `picture`.
    pub(crate) fn check_is(&self, picture: &PictureLayout, argument: &'static str) -> Result<()> {
        if let Some(own) = self.picture {
            own.check_taken_as(picture, argument)?;
        }
        // With more bytes the width may be wrong, and every row but the first with it.
        let needed = picture.byte_len()?;
        if self.bytes != needed {
            let PictureLayout { format, width, height, layers, .. } = picture;
            let problem = format!(
                "it has {} bytes, but {width}×{height}×{layers} pixels of {format} are {needed}",
                self.bytes
            );
            return Err(Error::invalid(argument, problem));
        }
        Ok(())
    }

    fn new(
        owner: Arc<CudaStream>,
        bytes: usize,
        stream: &'a CudaStream,
        access: impl FnOnce() -> (DevicePointer, SyncOnDrop<'a>),
    ) -> Result<Self> {
        let user = Stream::within(stream, owner.context())?;
        let _bound = user.bind()?;
        ANNOUNCED.set(None);
        let (pointer, queued) = access();
        let announced = ANNOUNCED.take().filter(|(start, _)| *start == pointer);
        let picture = announced.map(|(_, picture)| picture);
        // cudarc stores a failure to wait, instead of returning it.
        stream.context().check_err()?;
        let is_tracked = owner.context().is_managing_stream_synchronization()
            && !matches!(queued, SyncOnDrop::Record(None));
        let is_ordered = is_tracked || Stream::from(&*owner).handle() == user.handle();
        let _bridge = (!is_ordered).then(|| Bridge::new(owner, user)).transpose()?;
        Ok(Self { pointer, bytes, picture, _queued: Queued(queued), _bridge, _bound })
    }
}

/// Records the memory's event after work of ours. Drop it while the context is bound.
///
/// cudarc would go on without the event if that failed, if it had any error in store, or if the
/// *stream's* `CudaContext` value, of which a program can have several, did not track events.
pub(crate) struct Queued<'a>(pub SyncOnDrop<'a>);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if let SyncOnDrop::Record(target) = &mut self.0
            && let Some((event, stream)) = target.take()
        {
            // SAFETY: both are alive, and their context is bound.
            let recorded =
                unsafe { sys::cuEventRecord(event.cu_event().into(), stream.cu_stream().into()) };
            if recorded.is_err() {
                log_failure(Stream::from(stream).finish());
            }
        }
    }
}

/// Orders our stream and the memory's own, for memory that cudarc does not track.
struct Bridge<'a> {
    owner: Arc<CudaStream>,
    user: Stream<'a>,
    event: Event,
}

impl<'a> Bridge<'a> {
    fn new(owner: Arc<CudaStream>, user: Stream<'a>) -> Result<Self> {
        let event = Event::new(owner.context())?;
        event.record((&*owner).into())?;
        user.wait(&event)?;
        Ok(Self { owner, user, event })
    }

    fn hand_back(&self) -> Result<()> {
        self.event.record(self.user)?;
        Stream::from(&*self.owner).wait(&self.event)
    }
}

impl Drop for Bridge<'_> {
    fn drop(&mut self) {
        if self.hand_back().is_err() {
            log_failure(self.user.finish());
        }
    }
}
