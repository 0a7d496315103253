//! Lets GL copy a buffer into exportable memory.
//!
//! A copy by CUDA switches the GPU to CUDA and back, which takes longer than the copy. Nothing here
//! waits for the GPU: until GL is known to reach a piece of memory, the caller copies with CUDA.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use cudarc::driver::CudaStream;

use super::mailbox::{Mailbox, Word};
use super::shared::{MARK, untried_buffer};
use super::{Memory, Resource, Route, Turn, Usage};
use crate::Result;
use crate::cuda::memory::fill;
use crate::gl::{Cache, GlContext, GlObject, ImportedMemory, buffer};

/// A GL buffer on memory that is another's.
#[derive(Debug)]
struct Target {
    memory: Weak<Memory>,
    /// `None` if GL refused it.
    import: Option<Import>,
}

#[derive(Debug)]
struct Import {
    buffer: GlObject,
    _imported: ImportedMemory,
    /// GL can fail to import in silence. So GL is to repeat a mark of CUDA's in this word, which is
    /// `None` once it has.
    trial: Option<Word>,
}

#[derive(Debug, Default)]
struct State {
    targets: Vec<Target>,
    /// Made with the first target, and then kept, since freeing it waits for running kernels.
    mailbox: Option<Mailbox>,
}

/// The memory's owner may be dropped on any thread, so its GL objects are kept here.
#[derive(Debug)]
pub(crate) struct Copier(RefCell<State>);

impl Copier {
    pub(crate) fn new(context: &GlContext) -> Rc<Self> {
        let copier = Rc::new(Self(RefCell::default()));
        context.add_cache(Rc::<Self>::downgrade(&copier));
        copier
    }

    /// Copies the first `bytes` of `source`, and gives a word that is written once that is done. With
    /// `None`, CUDA has to copy.
    ///
    /// # Safety
    /// Nobody starts to use the memory until the word is written.
    pub(crate) unsafe fn copy(
        &self,
        source: &Resource,
        memory: &Arc<Memory>,
        bytes: usize,
    ) -> Result<Option<Word>> {
        source.flags.allow(Usage::Read)?;
        let gl = source.enter()?;
        let state = &mut *self.0.borrow_mut();
        state.check_trials();
        let import = state.target(memory).and_then(|target| target.import.as_ref());
        let proved = import.filter(|import| import.trial.is_none());
        let mailbox = state.mailbox.as_ref().filter(|mailbox| mailbox.is_ready(gl));
        let Some((import, mailbox)) = proved.zip(mailbox) else { return Ok(None) };
        // A slot that was dropped unpublished may have kernels queued, which GL would not wait for.
        if !is_for_gl(source) || !memory.done.is_done()? {
            return Ok(None);
        }
        buffer::copy_fast(gl, &source.storage.object, &import.buffer, bytes);
        mailbox.fence(gl).map(Some)
    }

    /// If the memory is new to GL, imports it and starts its trial.
    ///
    /// # Safety
    /// The caller may write the memory on `stream`. It does so next, under a map of `source`.
    pub(crate) unsafe fn introduce(
        &self,
        source: &mut Resource,
        memory: &Arc<Memory>,
        stream: &Arc<CudaStream>,
    ) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        if !is_for_gl(source) || state.target(memory).is_some() {
            return Ok(());
        }
        let context = source.storage.object.context().clone();
        let gl = context.current()?;
        if state.mailbox.is_none() {
            state.mailbox = Mailbox::new(gl, memory.done.cuda());
        }
        let mut target = Target { memory: Arc::downgrade(memory), import: None };
        if let Some(mailbox) = &state.mailbox
            && let Ok((buffer, imported)) =
                untried_buffer(gl, memory.as_exportable()?, memory.bytes)
        {
            // The unmap makes GL wait for the mark, and the caller's map makes CUDA wait for GL.
            let mut turn = Turn::of_even_if_bound(source, stream)?;
            // SAFETY: the caller's promise, and no memory is empty.
            unsafe { fill(memory.pointer(), MARK, 1, (&**stream).into()) }?;
            turn.end()?;
            let trial = Some(mailbox.first_byte_of(gl, &buffer));
            target.import = Some(Import { buffer, _imported: imported, trial });
        }
        state.targets.push(target);
        Ok(())
    }
}

/// Any other source may be mapped by the host, which could change it before GL has copied it.
fn is_for_gl(source: &Resource) -> bool {
    source.storage.route() == Route::Mapped
}

impl State {
    fn target(&self, memory: &Arc<Memory>) -> Option<&Target> {
        self.targets.iter().find(|target| target.memory.as_ptr() == Arc::as_ptr(memory))
    }

    fn check_trials(&mut self) {
        let Some(mailbox) = &self.mailbox else { return };
        for import in self.targets.iter_mut().filter_map(|target| target.import.as_mut()) {
            import.trial.take_if(|word| mailbox.has(word, MARK));
        }
    }
}

impl Cache for Copier {
    fn free_unused(&self) {
        // Our own calls into the context come here too.
        let Ok(mut state) = self.0.try_borrow_mut() else { return };
        state.targets.retain(|target| target.memory.strong_count() > 0);
    }
}

/// Frees this thread's GL buffers on memory that is gone. Another thread's go at its next call.
pub(crate) fn free_targets() {
    for context in GlContext::of_this_thread() {
        context.trim_caches();
    }
}

/// Its drop is [`free_targets`].
#[derive(Debug)]
pub(crate) struct FreesTargets;

impl Drop for FreesTargets {
    fn drop(&mut self) {
        free_targets();
    }
}
