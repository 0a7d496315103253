//! Storage that guards take turns on, with what each turn needs to know.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::handover::end_turn;
use super::object::{Lent, Object};
use super::parts::Lazy;
use super::{Arrays, Contents, Memory, Reach, RegisterFlags, Route, StorageHandle};
use crate::cuda::{Span, StreamOrder};
use crate::gl::{Gl, IfBound, Part, buffer};
use crate::{Error, PictureLayout, Result};

/// A clone is for an owning guard, and must not outlive that guard's turn.
#[derive(Debug, Clone)]
pub(crate) struct Resource {
    pub storage: StorageHandle,
    pub flags: RegisterFlags,
    /// `None` for an object that the application cannot reach, and so cannot have bound.
    pub(super) if_bound: Option<IfBound>,
    order: Rc<StreamOrder>,
}

impl Resource {
    /// For an object whose GL name the application has.
    pub(crate) fn new(
        gl: Gl<'_>,
        storage: StorageHandle,
        flags: RegisterFlags,
        if_bound: IfBound,
    ) -> Result<Self> {
        if matches!(storage.object, Object::Buffer(_)) && storage.route() == Route::Mapped {
            let witness = buffer::create_from(gl, &[0])?;
            storage.witness.get_or_init(|| witness);
        }
        Ok(Self { if_bound: Some(if_bound), ..Self::private(storage, flags)? })
    }

    /// For an object that only this crate uses.
    pub(crate) fn private(storage: StorageHandle, flags: RegisterFlags) -> Result<Self> {
        let cuda = storage.stream.cuda();
        let order = Rc::new(StreamOrder::new(&cuda.default_stream(), cuda)?);
        Ok(Self { storage, flags, if_bound: None, order })
    }

    /// The gate for letting GL use the object. No guard that borrows it can still be used.
    pub(crate) fn enter(&self) -> Result<Gl<'_>> {
        let gl = self.storage.object.context().enter()?;
        self.reclaim(gl)?;
        Ok(gl)
    }

    /// Ends a turn whose guard was forgotten, is still in scope, or failed to end it. These
    /// resources take every turn together.
    pub(crate) fn end_turns<'a>(
        gl: Gl<'_>,
        resources: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<()> {
        resources.clone().try_for_each(Self::check_not_held)?;
        end_turn(gl, resources.map(|resource| &**resource.storage))
    }

    /// Ends any turn, and checks that GL has not changed the object.
    pub(super) fn reclaim(&self, gl: Gl<'_>) -> Result<()> {
        Self::end_turns(gl, [self].into_iter())?;
        match &self.storage.object {
            Object::Buffer(object) => buffer::check_storage(gl, object, self.storage.bytes),
            Object::Image(image) => image.check_storage(gl),
        }
    }

    fn check_not_held(&self) -> Result<()> {
        match self.storage.lent.get() {
            Some(Lent { is_owned: true, guards: 1.., .. }) => {
                Err(Error::StillMapped { name: self.storage.object.name() })
            }
            _ => Ok(()),
        }
    }

    /// Refuses an adopted object, which only its owner may resize.
    pub(crate) fn check_owned(&self) -> Result<()> {
        if self.storage.object.is_owned() {
            return Ok(());
        }
        let problem = "an adopted object is yours to resize: drop this, give it new storage and \
                       adopt it again";
        Err(Error::invalid("self", problem))
    }

    /// Unregisters now, and reports what a drop could not.
    pub(crate) fn release(self) -> Result<()> {
        self.check_not_held()?;
        self.storage.unregister(self.storage.object.context().current()?)?;
        Ok(())
    }

    /// Starts the next turn on `stream`, after the work of the last, which has ended.
    pub(super) fn move_to(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        let has_had_turn = self.storage.order.take().is_some();
        let moved = match Rc::get_mut(&mut self.order) {
            None => Err(Error::Internal("a guard outlived its turn")),
            Some(order) if has_had_turn => order.move_home(stream),
            Some(order) => {
                StreamOrder::new(stream, self.storage.stream.cuda()).map(|first| *order = first)
            }
        };
        if has_had_turn || moved.is_ok() {
            self.storage.order.replace(Some(self.order.clone()));
        }
        moved
    }

    pub(crate) fn order(&self) -> &StreamOrder {
        &self.order
    }

    /// All its bytes as `T`s. Only during a turn.
    pub(crate) fn span<T>(&self) -> Span<'_> {
        Span {
            pointer: self.storage.memory.pointer(),
            len: self.storage.bytes / size_of::<T>(),
            order: &self.order,
            picture: None,
        }
    }

    /// The `T`s of the picture that it starts with. Only during a turn.
    pub(crate) fn picture_span<T>(&self, picture: PictureLayout) -> Span<'_> {
        let whole = self.span::<T>();
        let len = picture.byte_len().map_or(0, |bytes| bytes / size_of::<T>());
        Span { len: len.min(whole.len), picture: Some(picture), ..whole }
    }

    /// Whether a turn starts with only the first layer of the first level.
    pub(crate) fn has_parts(&self) -> bool {
        self.storage.parts.is_some()
    }

    /// For each use of the pixels.
    pub(crate) fn settle(&self, reach: Reach) -> Result<()> {
        self.storage.parts.as_ref().map_or(Ok(()), |parts| parts.settle(reach))
    }

    /// One layer of one level, or with `None` the whole image, for the rest of this turn.
    pub(crate) fn reach(&self, part: Option<Part>) -> Result<&Arrays> {
        let storage = &self.storage;
        let parts = match &storage.parts {
            Some(parts) if part != Some(Part::default()) => parts,
            _ => return storage.memory.arrays().map(Arc::as_ref),
        };
        let lazy = match part {
            Some(part) => parts.single(part)?,
            None => {
                parts.check_reach(Reach::Whole)?;
                &parts.whole
            }
        };
        let memory = self.hand_over_part(lazy, part, parts.array_flags)?;
        if part.is_none() {
            parts.settle(Reach::Whole)?;
        }
        memory.arrays().map(Arc::as_ref)
    }

    fn hand_over_part<'a>(
        &self,
        lazy: &'a Lazy,
        part: Option<Part>,
        array_flags: u32,
    ) -> Result<&'a Memory> {
        let storage = &self.storage;
        let gl = storage.object.context().current()?;
        let memory = match lazy.memory.get() {
            Some(memory) => memory,
            None => {
                let kernels = &storage.memory.arrays()?.kernels;
                let image = storage.image()?;
                let made = Memory::of_image(image, part, storage.route(), array_flags, kernels)?;
                lazy.memory.get_or_init(|| made)
            }
        };
        if lazy.is_reached.get() {
            return Ok(memory);
        }
        let lent = storage.lent.get().ok_or(Error::Internal("a view outlived its turn"))?;
        let stream = self.order.stream();
        if storage.route() == Route::HostCopy && lent.for_cuda == Contents::Keep {
            // An attempt that failed may have left a copy from the pinned memory queued.
            stream.synchronize()?;
        }
        // SAFETY: the last turn's work on this part comes before the stream, and its copies have finished.
        unsafe { storage.give_to_cuda(gl, memory, lent.for_cuda) }?;
        memory.load(stream, lent.for_cuda)?;
        lazy.is_reached.set(true);
        Ok(memory)
    }

    /// Whether CUDA can read an image for GL, where GL cannot.
    pub(crate) fn can_read_through_cuda(&self) -> bool {
        self.storage.route() == Route::Mapped && !self.flags.contains(RegisterFlags::WRITE_DISCARD)
    }

    /// Copies one part of an image to the host by mapping it. Call [`enter`](Self::enter) first.
    pub(crate) fn read_through_cuda(&self, gl: Gl<'_>, part: Part, data: &mut [u8]) -> Result<()> {
        let storage = &self.storage;
        let kernels = &storage.memory.arrays()?.kernels;
        let memory = Memory::of_image(storage.image()?, Some(part), Route::Mapped, 0, kernels)?;
        let registration = storage.registration.as_ref();
        let registration = registration.ok_or(Error::Internal("an image is not registered"))?;
        // The map below is on another stream than the last unmap.
        if storage.order.replace(Some(self.order.clone())).is_some() {
            self.order.finish()?;
        }
        let stream = storage.stream.get();
        registration.map(stream)?;
        let discard = Contents::Discard;
        // With no guard, this turn is ended below, or after a failure by the next call.
        let lent = Lent { turn: 0, for_cuda: discard, for_gl: discard, guards: 0, is_owned: false };
        storage.set_lent(Some(lent));
        let mut read = || {
            // SAFETY: the memory is new, so there is no work on it.
            unsafe { storage.give_to_cuda(gl, &memory, discard) }?;
            memory.load(stream, discard)?;
            memory.arrays()?.read(data, stream)
        };
        let result = read();
        // SAFETY: all work on this mapping is on that stream.
        unsafe { registration.unmap(stream) }?;
        storage.set_lent(None);
        result
    }
}
