//! Words of host memory that GL writes and any thread reads: how GL's progress is seen off its thread.
//!
//! A GL fence can be asked only in a GL context. An EGL fence ends with its display, and NVIDIA's
//! driver can wait for the GPU to make one. This memory is CUDA's, so it outlives the context.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::CudaContext;

use super::shared;
use crate::Result;
use crate::cuda::ExportableMemory;
use crate::gl::{Gl, GlObject, ImportedMemory, buffer, fence};

/// They are used in turn, so GL has long written each when it comes round again.
const WORDS: usize = 8192;
const WORD_BYTES: usize = size_of::<u64>();

/// It is 0 until GL has written it.
#[derive(Debug, Clone)]
pub(crate) struct Word {
    memory: Arc<ExportableMemory>,
    /// How many the mailbox had given out before.
    number: usize,
}

impl Word {
    /// The first keeps its place, and the others take the rest in turn.
    fn offset(&self) -> usize {
        let index = self.number.checked_sub(1).map_or(0, |later| 1 + later % (WORDS - 1));
        index * WORD_BYTES
    }

    fn cell(&self) -> &AtomicU64 {
        let address = self.memory.pointer() as usize + self.offset();
        // SAFETY: the word is aligned, and lies in host memory that is mapped for as long as we have it.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }

    fn value(&self) -> u64 {
        // What the reader does next must not come before GL's write.
        self.cell().load(Ordering::Acquire)
    }

    pub(crate) fn is_written(&self) -> bool {
        self.value() != 0
    }
}

#[derive(Debug)]
pub(crate) struct Mailbox {
    buffer: GlObject,
    _imported: ImportedMemory,
    /// GL can fail to import in silence, so a first fence tries it.
    trial: Word,
    last_number: Cell<usize>,
}

impl Mailbox {
    /// `None` if the driver or GL cannot do it. This does not wait for the GPU.
    pub(crate) fn new(gl: Gl<'_>, cuda: &Arc<CudaContext>) -> Option<Self> {
        let is_possible = gl.features().memory_descriptors && fence::can_write_time(gl);
        let made = is_possible.then(|| Self::import(gl, cuda))?;
        made.inspect_err(|error| log::info!("only the GL thread can see GL finish: {error}")).ok()
    }

    fn import(gl: Gl<'_>, cuda: &Arc<CudaContext>) -> Result<Self> {
        let bytes = WORDS * WORD_BYTES;
        let memory = Arc::new(ExportableMemory::for_host(cuda, bytes)?);
        let (buffer, imported) = shared::untried_buffer(gl, &memory, bytes)?;
        let trial = Word { memory, number: 0 };
        trial.cell().store(0, Ordering::SeqCst);
        fence::write_time(gl, &buffer, trial.offset())?;
        Ok(Self { buffer, _imported: imported, trial, last_number: Cell::new(0) })
    }

    /// Whether a [`fence`](Self::fence) can be had now.
    pub(crate) fn is_ready(&self, gl: Gl<'_>) -> bool {
        self.trial.is_written() && fence::can_write_time(gl)
    }

    /// A word that GL writes once its commands so far have finished. Only if it [`is_ready`](Self::is_ready).
    pub(crate) fn fence(&self, gl: Gl<'_>) -> Result<Word> {
        let word = self.next_word();
        fence::write_time(gl, &self.buffer, word.offset())?;
        Ok(word)
    }

    /// A word that GL copies the first byte of `source` into.
    pub(super) fn first_byte_of(&self, gl: Gl<'_>, source: &GlObject) -> Word {
        let word = self.next_word();
        buffer::copy(gl, source, &self.buffer, word.offset(), 1);
        word
    }

    /// Whether GL has written that into the word, and not into a later one in its place.
    pub(super) fn has(&self, word: &Word, value: u8) -> bool {
        self.last_number.get() - word.number < WORDS - 1 && word.value() == u64::from(value)
    }

    fn next_word(&self) -> Word {
        self.last_number.update(|last| last + 1);
        let word = Word { memory: self.trial.memory.clone(), number: self.last_number.get() };
        // The zero must be in memory before GL is told to write there.
        word.cell().store(0, Ordering::SeqCst);
        word
    }
}
