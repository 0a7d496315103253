//! What the GL end of a channel does in either direction: it owns the storage and the job.
#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::Mutex;

use super::cuda_end::CudaEnd;
use super::delivery::{InProcess, Shared, Wake};
use super::options::ChannelOptions;
use crate::cuda::PrivateStream;
use crate::cuda::context::log_failure;
use crate::frames::pool::{LOCAL_READER, check_slots};
use crate::frames::{Counts, Description, GlSlots, Policy, Rendered, Ring, State, Watcher};
use crate::gl::{Gl, ImageShape};
use crate::interop::Interop;
use crate::layout::frame::FrameLayout;
use crate::layout::{ElementType, PixelFormat};
use crate::storage::{Contents, Route, Storage, StorageHandle};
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
    Buffer(ElementType),
    Planes,
    Image(ImageShape, PixelFormat),
}

impl Form {
    pub(super) fn describe(self, width: u32, height: u32) -> Result<Description> {
        let element = match self {
            Self::Buffer(element) => element,
            Self::Image(..) => ElementType::BYTE,
            Self::Planes => {
                return Err(Error::invalid("self", "planes are resized by `set_layout`"));
            }
        };
        Description::of_size(element, [width, height], None, None)
    }
}

#[derive(Debug)]
pub(super) struct GlEnd<V> {
    pub shared: Arc<Shared<V>>,
    pub slots: GlSlots<InProcess>,
    pub options: ChannelOptions,
    pub route: Route,
    /// An image of one shape may have to be mapped, and one of the next size be shared again.
    pub fastest: Route,
    form: Form,
    writer: Writer,
}

impl<V> GlEnd<V> {
    pub(super) fn new(
        interop: &Interop,
        form: Form,
        description: Description,
        options: ChannelOptions,
        writer: Writer,
    ) -> Result<Self> {
        let ChannelOptions { policy, slots, .. } = options;
        check_slots(policy, slots, MAX_SLOTS)?;
        // The writer needs two slots to keep one finished frame on offer while it writes the next.
        let keep_limit = if policy == Policy::Newest { (slots - 2).max(2) } else { slots };
        let mut ring = Ring::new(policy, slots, keep_limit);
        ring.add_reader(LOCAL_READER);
        let delivery = InProcess { is_cancelled: false, writer_waits: false, keep_limit };
        let pool = State::pool(ring, delivery);
        let cuda = interop.cuda().clone();
        let wake = options.wake.clone().map(Wake::new);
        let watcher = match wake.clone() {
            // One callback at a time is enough: it wakes the GL end, which asks for the next.
            Some(wake) => {
                Some(Watcher::new(&pool, PrivateStream::new(&cuda)?, 1, move || wake.send()))
            }
            None => None,
        };
        let values = Mutex::new((0..slots).map(|_| None).collect());
        let rendered = Rendered::new(slots);
        let route = interop.fastest_route()?;
        let mut end = Self {
            shared: Arc::new(Shared { pool, rendered, cuda, wake, watcher, values }),
            slots: GlSlots::new(interop, slots),
            options,
            route,
            fastest: route,
            form,
            writer,
        };
        end.allocate(description)?;
        Ok(end)
    }

    pub(super) fn cuda_end(&self) -> CudaEnd<V> {
        CudaEnd { shared: self.shared.clone(), is_reader: self.writer == Writer::Gl, job: 0.into() }
    }

    /// Of the slots that are acquired from now on.
    pub(super) fn description(&self) -> Description {
        self.shared.pool.lock().description.clone()
    }

    pub(super) fn slot_count(&self) -> usize {
        self.shared.pool.lock().slots.len()
    }

    pub(super) fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.allocate(self.form.describe(width, height)?)
    }

    pub(super) fn set_layout(&mut self, layout: &FrameLayout) -> Result<()> {
        self.allocate(Description::of_planes(layout))
    }

    /// Gives every slot storage for such frames, or none of them.
    fn allocate(&mut self, mut description: Description) -> Result<()> {
        let present = self.description();
        if description.layout == present.layout {
            return Ok(());
        }
        description.job = present.job;
        let gl = self.slots.interop.enter()?;
        let new = (0..self.slot_count()).map(|_| self.create_storage(gl, &description));
        let new = new.collect::<Result<Vec<_>>>()?;
        let mut state = self.shared.pool.lock();
        for (index, storage) in new.iter().enumerate() {
            let is_free = state.slots.is_free(index);
            let slot = &mut state.slots[index];
            slot.replacement = Some(storage.memory.clone());
            if is_free {
                slot.memory = slot.replacement.take();
            }
        }
        state.description = description;
        drop(state);
        self.route = new.first().map_or(self.route, |first| first.route());
        self.slots.storages.extend(new);
        // Freeing can wait, which only a resize may do. So storage that is in flight now stays until
        // the next resize.
        self.slots.free_unused();
        Ok(())
    }

    fn create_storage(&self, gl: Gl<'_>, description: &Description) -> Result<StorageHandle> {
        let interop = &self.slots.interop;
        let storage = if let Form::Image(shape, format) = self.form {
            let [width, height] = description.size;
            let shape = ImageShape { width, height, ..shape };
            interop.images().create(gl, self.fastest, shape, format)?
        } else {
            let bytes = description.layout.byte_len();
            Storage::create(gl, self.fastest, bytes, interop.idle_stream())?
        };
        if self.writer == Writer::Cuda {
            // SAFETY: nothing has used it yet.
            unsafe { storage.to_cuda(gl, Contents::Discard) }?;
        }
        Ok(storage)
    }

    /// Adds a slot, for the reader to hold one more.
    pub(super) fn grow(&mut self, gl: Gl<'_>) -> Result<()> {
        let storage = self.create_storage(gl, &self.description())?;
        self.shared.values.lock().push(None);
        self.shared.pool.update(|state| {
            let slot = state.slots.len();
            state.slots.grow();
            state.slots[slot].memory = Some(storage.memory.clone());
            state.slots.hold_limit += 1;
        });
        self.slots.storages.push(storage);
        Ok(())
    }

    pub(super) fn restart(&self) {
        self.shared.pool.update(|state| {
            state.delivery.is_cancelled = false;
            // A window needs something to show until the new job has a frame. A worker does not.
            match self.writer {
                Writer::Cuda => state.supersede_job(),
                Writer::Gl => state.abandon_job(),
            }
        });
    }

    pub(super) fn cancel(&self) {
        self.shared.pool.update(|state| {
            state.delivery.is_cancelled = true;
            state.abandon_job();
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

    /// Asks for another call if a frame or the worker's end is still to be seen, or if the writer
    /// waits for GL.
    pub(super) fn wake_if_unfinished(&self) {
        if self.shared.wake.is_none() {
            return;
        }
        self.watch();
        let awaits_gl = self.slots.lag().is_some() || !self.shared.rendered.is_empty();
        let state = self.shared.pool.lock();
        let has_news =
            state.slots.next(LOCAL_READER).is_some() || state.check_more_to_come().is_err();
        let is_unfinished =
            self.writer == Writer::Cuda && has_news || state.delivery.writer_waits && awaits_gl;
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
        for index in 0..self.slot_count() {
            let mut state = self.shared.pool.lock();
            let is_unread = self.writer == Writer::Gl && state.slots.is_wanted(LOCAL_READER, index);
            let slot = &mut state.slots[index];
            slot.replacement = None;
            if !is_unread {
                slot.memory = None;
            }
            let unread = slot.memory.clone();
            drop(state);
            if let Some(memory) = unread {
                match memory.without_gl(self.slots.interop.idle_stream().get()) {
                    Ok(copy) => self.shared.pool.lock().slots[index].memory = Some(copy),
                    Err(error) => log_failure(Err(error)),
                }
            }
        }
    }
}

impl<V> Drop for GlEnd<V> {
    fn drop(&mut self) {
        let flushed = self.shared.rendered.flush_or_withdraw(&self.shared.pool);
        self.slots.interop.context().keep(flushed);
        self.shared.pool.update(State::close);
        self.take_storage_back();
    }
}
