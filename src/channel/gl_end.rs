//! What the GL end of a channel does in either direction: it owns the storage and the job.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use super::cuda_end::CudaEnd;
use super::delivery::{Extent, InProcess, Job, Shared, Wake};
use super::options::ChannelOptions;
use crate::cuda::PrivateStream;
use crate::cuda::context::log_failure;
use crate::frames::pool::{LOCAL_READER, check_slots};
use crate::frames::{Counts, GlSlots, Policy, Ring, State, Watcher};
use crate::gl::{Gl, ImageShape};
use crate::interop::Interop;
use crate::layout::PixelFormat;
use crate::layout::element::{byte_size, element_count};
use crate::storage::{Contents, Route, Storage};
use crate::{Error, Result};

const MAX_SLOTS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Cuda,
    Gl,
}

/// What a slot is, whatever its width and height.
#[derive(Debug, Clone, Copy)]
pub(super) enum Form {
    Buffer { element_bytes: usize },
    Image(ImageShape, PixelFormat),
}

#[derive(Debug)]
pub(super) struct GlEnd<V> {
    pub shared: Arc<Shared<V>>,
    pub slots: GlSlots<InProcess>,
    pub options: ChannelOptions,
    pub route: Route,
    /// An image of one shape may have to be mapped, and one of the next size be shared again.
    fastest: Route,
    form: Form,
    pub extent: Extent,
    writer: Writer,
}

impl<V> GlEnd<V> {
    pub(super) fn new(
        interop: &Interop,
        (form, extent): (Form, Extent),
        options: ChannelOptions,
        writer: Writer,
    ) -> Result<Self> {
        let ChannelOptions { policy, slots, .. } = options;
        check_slots(policy, slots, MAX_SLOTS)?;
        // The writer needs two slots to keep one finished frame on offer while it writes the next.
        let hold_limit = if policy == Policy::Newest { (slots - 2).max(2) } else { slots };
        let mut ring = Ring::new(policy, slots, hold_limit);
        ring.add_reader(LOCAL_READER);
        let pool = State::pool(ring, InProcess { job: Job::Running, worker_waits: false });
        let (cuda, wake) = (interop.cuda().clone(), options.wake.clone().map(Wake::new));
        // One callback at a time is enough: it wakes the GL end, which asks for the next.
        let watch = |wake: Arc<Wake>| {
            PrivateStream::new(&cuda)
                .map(|stream| Watcher::new(&pool, stream, 1, move || wake.send()))
        };
        let watcher = wake.clone().map(watch).transpose()?;
        let values = Mutex::new((0..slots).map(|_| None).collect());
        let shared = Arc::new(Shared { pool, cuda, wake, watcher, values });
        let (slots, route) = (GlSlots::new(interop, slots), interop.fastest_route()?);
        let mut end = Self {
            shared,
            slots,
            options,
            route,
            fastest: route,
            form,
            extent: Extent::default(),
            writer,
        };
        end.allocate(extent).map(|()| end)
    }

    pub(super) fn cuda_end(&self) -> CudaEnd<V> {
        CudaEnd { shared: self.shared.clone(), job: 0.into() }
    }

    pub(super) fn resize(&mut self, extent: Extent) -> Result<()> {
        match (&self.extent.planes, &extent.planes) {
            (Some(_), None) => Err(Error::invalid("self", "planes are resized by `set_layout`")),
            _ if extent == self.extent => Ok(()),
            _ => self.allocate(extent),
        }
    }

    /// Gives every slot new storage, or none.
    fn allocate(&mut self, extent: Extent) -> Result<()> {
        let (interop, size @ [width, height]) = (&self.slots.interop, extent.size);
        let gl = interop.enter()?;
        let create = |_| {
            let buffer = match self.form {
                Form::Buffer { element_bytes } => {
                    let bytes = match &extent.planes {
                        Some(planes) => Some(planes.byte_len()),
                        None => element_count::<u8>(&size)?.checked_mul(element_bytes),
                    };
                    let bytes = byte_size::<u8>(bytes.ok_or(Error::SizeOverflow)?)?;
                    Storage::create(gl, self.fastest, bytes, interop.idle_stream())?
                }
                Form::Image(shape, format) => interop.images().create(
                    gl,
                    self.fastest,
                    ImageShape { width, height, ..shape },
                    format,
                )?,
            };
            if self.writer == Writer::Cuda {
                // SAFETY: nothing has used it yet.
                unsafe { buffer.to_cuda(gl, Contents::Discard) }?;
            }
            Ok(buffer)
        };
        let new = (0..self.options.slots).map(create).collect::<Result<Vec<_>>>()?;
        let mut state = self.shared.pool.lock();
        for (index, buffer) in new.iter().enumerate() {
            let (is_free, memory) = (state.slots.is_free(index), buffer.memory.clone());
            let slot = &mut state.slots[index];
            slot.replacement = (!is_free).then(|| (memory.clone(), extent.clone()));
            if is_free {
                (slot.memory, slot.info) = (Some(memory), extent.clone());
            }
        }
        drop(state);
        (self.extent, self.route) = (extent, new.first().map_or(self.route, |first| first.route()));
        self.slots.buffers.extend(new);
        // Only here, where waiting is allowed. So what is in flight now stays until the next resize.
        self.slots.free_unused();
        Ok(())
    }

    pub(super) fn start_job(&self, job: Job) {
        self.shared.pool.update(|state| {
            state.delivery.job = job;
            state.restart();
        });
    }

    pub(super) fn counts(&self) -> Counts {
        self.shared.pool.lock().slots.counts()
    }

    /// Runs a call of the kind that a wake-up asks for.
    pub(super) fn serve<R>(
        &mut self,
        call: impl FnOnce(&mut Self, Gl<'_>) -> Result<R>,
    ) -> Result<R> {
        self.shared.wake.iter().for_each(|wake| wake.clear());
        let interop = self.slots.interop.clone();
        match interop.enter().and_then(|gl| call(self, gl)) {
            Ok(result) => {
                self.wake_if_unfinished();
                Ok(result)
            }
            Err(error) => {
                self.shared.pool.update(|state| state.note_failure(&error));
                self.watch();
                Err(error)
            }
        }
    }

    /// Asks for another call if a frame or the worker's end is still to be seen, or if the worker
    /// needs one of our fences.
    pub(super) fn wake_if_unfinished(&self) {
        if self.shared.wake.is_none() {
            return;
        }
        self.watch();
        let state = self.shared.pool.lock();
        let is_unfinished = match self.writer {
            Writer::Gl => self.slots.has_fences(),
            Writer::Cuda => {
                state.slots.next(LOCAL_READER).is_some()
                    || state.check_more_to_come().is_err()
                    || state.delivery.worker_waits && self.slots.has_fences()
            }
        };
        drop(state);
        if is_unfinished {
            self.shared.wake();
        }
    }

    fn watch(&self) {
        if self.shared.watcher.as_ref().is_some_and(|watcher| watcher.watch().is_err()) {
            self.shared.wake();
        }
    }

    /// Leaves the pool nothing of GL's, so that only a slot that is on loan outlives this end.
    fn take_storage_back(&self) {
        for index in 0..self.options.slots {
            let mut state = self.shared.pool.lock();
            let is_unread = self.writer == Writer::Gl && state.slots.is_wanted(LOCAL_READER, index);
            let slot = &mut state.slots[index];
            slot.replacement = None;
            let unread = if is_unread { slot.memory.clone() } else { slot.memory.take().and(None) };
            drop(state);
            if let Some(memory) = unread {
                let copy = memory.without_gl(self.slots.interop.idle_stream().get());
                log_failure(
                    copy.map(|copy| self.shared.pool.lock().slots[index].memory = Some(copy)),
                );
            }
        }
    }
}

impl<V> Drop for GlEnd<V> {
    fn drop(&mut self) {
        if self.writer == Writer::Gl {
            self.slots.flush_or_withdraw();
        }
        self.shared.pool.update(State::close);
        self.take_storage_back();
    }
}
