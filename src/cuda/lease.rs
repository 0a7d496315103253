//! The address of the caller's memory, for work of ours on one stream.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};

use super::context::log_failure;
use super::stream::{Event, Stream};
use crate::error::Result;
use crate::sys::cuda_types::DevicePointer;

/// Drop it once the work is queued.
pub(crate) struct Lease<'a> {
    pub pointer: DevicePointer,
    _recorded: SyncOnDrop<'a>,
    _bridge: Option<Bridge<'a>>,
}

impl<'a> Lease<'a> {
    pub(crate) fn read<T>(memory: &'a impl DevicePtr<T>, stream: &'a CudaStream) -> Result<Self> {
        let _bridge = Bridge::new(memory.stream(), stream)?;
        let (pointer, _recorded) = memory.device_ptr(stream);
        Ok(Self { pointer, _recorded, _bridge })
    }

    pub(crate) fn write<T>(
        memory: &'a mut impl DevicePtrMut<T>,
        stream: &'a CudaStream,
    ) -> Result<Self> {
        let _bridge = Bridge::new(memory.stream(), stream)?;
        let (pointer, _recorded) = memory.device_ptr_mut(stream);
        Ok(Self { pointer, _recorded, _bridge })
    }
}

/// Orders two streams where cudarc does not. It tracks a slice only once the slice's own
/// `CudaContext` value has made a stream, and a program can have several values for one context.
struct Bridge<'a> {
    owner: Arc<CudaStream>,
    user: Stream<'a>,
    event: Event,
}

impl<'a> Bridge<'a> {
    fn new(owner: &Arc<CudaStream>, user: &'a CudaStream) -> Result<Option<Self>> {
        let (cuda, user) = (owner.context(), Stream::within(user, owner.context())?);
        if cuda.is_managing_stream_synchronization()
            || Stream::from(&**owner).handle() == user.handle()
        {
            return Ok(None);
        }
        let event = Event::new(cuda)?;
        event.record((&**owner).into())?;
        user.wait(&event)?;
        Ok(Some(Self { owner: owner.clone(), user, event }))
    }
}

impl Drop for Bridge<'_> {
    fn drop(&mut self) {
        let on_gpu = self
            .event
            .record(self.user)
            .and_then(|()| Stream::from(&*self.owner).wait(&self.event));
        log_failure(on_gpu.or_else(|_| self.user.finish()));
    }
}
