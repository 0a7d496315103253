//! A reader's connection to one exporter: the memory that it was given, and the frames that it holds.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use cudarc::driver::CudaContext;

use super::door::NAP;
use super::events::Events;
use super::socket::{self, Socket};
use super::wire::{Frame, HOLD_LIMIT, Message};
use super::{IpcError, Policy};
use crate::cuda::context::log_failure;
use crate::cuda::exportable::ExportableMemory;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::error::{Error, Result};
use crate::interop::exchange::CudaHalf;
use crate::ring::{SPIN, time_left};

/// Shared with the driver's thread, which releases a frame when the work on it has finished.
#[derive(Debug)]
struct Holdings {
    control: Socket,
    frames: Socket,
    /// Watches `frames` only while another may be taken, so that an event loop neither spins nor oversleeps.
    events: Arc<Events>,
    limit: usize,
    /// Each frame's slot and sequence number.
    held: Mutex<Vec<(usize, u64)>>,
}

impl Holdings {
    /// Never held across a CUDA call, which may wait for the driver's thread.
    fn lock(&self) -> MutexGuard<'_, Vec<(usize, u64)>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold(&self, frame: (usize, u64)) {
        let mut held = self.lock();
        held.push(frame);
        if held.len() == self.limit {
            self.events.forget(&self.frames);
        }
    }

    /// Does nothing if repeated. After an error the frame is still held.
    fn release(&self, frame: (usize, u64)) -> Result<()> {
        let mut held = self.lock();
        let Some(index) = held.iter().position(|&other| other == frame) else { return Ok(()) };
        match self.control.send(Message::Release { slot: frame.0 }, None) {
            // What it sent before it went can still be read.
            Ok(()) | Err(Error::Disconnected { .. }) => held.remove(index),
            Err(error) => return Err(error),
        };
        if held.len() + 1 == self.limit { self.events.watch(&self.frames, 0) } else { Ok(()) }
    }
}

#[derive(Debug)]
pub(super) struct Subscription {
    memories: BTreeMap<usize, CudaHalf>,
    holdings: Arc<Holdings>,
    /// Read from the socket, but not yet handed out, because of an error.
    arriving: Option<(Frame, Option<OwnedFd>)>,
    last_sequence: u64,
}

impl Subscription {
    pub(super) fn new(
        control: Socket,
        frames: Socket,
        policy: Policy,
        events: Arc<Events>,
    ) -> Result<Self> {
        events.watch(&frames, 0)?;
        let limit = if policy == Policy::Newest { HOLD_LIMIT } else { usize::MAX };
        let holdings =
            Arc::new(Holdings { control, frames, events, limit, held: Mutex::default() });
        Ok(Self { memories: BTreeMap::new(), holdings, arriving: None, last_sequence: 0 })
    }

    /// The next frame and its address. Every earlier one must have been given back.
    pub(super) fn next<T>(
        &mut self,
        cuda: &Arc<CudaContext>,
        deadline: Option<Instant>,
    ) -> Result<Option<(Frame, u64)>> {
        let start = Instant::now();
        while !self.receive()? {
            if start.elapsed() < SPIN && !time_left(deadline).is_zero() {
                std::thread::yield_now();
            // Not for ever, because the driver's thread says nothing after a kernel fault.
            } else if !socket::wait([self.holdings.events.as_fd()], deadline, NAP)? {
                return Ok(None);
            }
        }
        self.accept::<T>(cuda)
    }

    /// Returns whether a frame is arriving.
    fn receive(&mut self) -> Result<bool> {
        if self.arriving.is_none() && self.has_room()? {
            self.arriving = match self.holdings.frames.recv() {
                Ok(None) => None,
                Ok(Some((Message::Frame(frame), memory))) => Some((frame, memory)),
                Err(error @ (Error::Disconnected { .. } | Error::Ipc(IpcError::Protocol(_)))) => {
                    return Err(error);
                }
                _ => return Err(IpcError::Protocol("it sent something other than a frame").into()),
            };
        }
        Ok(self.arriving.is_some())
    }

    /// Releases the frames whose work has finished, and says whether another may be taken.
    fn has_room(&self) -> Result<bool> {
        let mut unfinished = 0;
        while let Some(frame) = { self.holdings.lock().get(unfinished).copied() } {
            if self.memories.get(&frame.0).map_or(Ok(true), |memory| memory.done().is_done())? {
                self.holdings.release(frame)?;
            } else {
                unfinished += 1;
            }
        }
        Ok(self.holdings.lock().len() < self.holdings.limit)
    }

    fn accept<T>(&mut self, cuda: &Arc<CudaContext>) -> Result<Option<(Frame, u64)>> {
        let Some((frame, descriptor)) = &self.arriving else { return Ok(None) };
        let (frame, broken) = (*frame, |problem| Error::from(IpcError::Protocol(problem)));
        let bytes =
            frame.shape.bytes::<T>().map_err(|_| broken("a frame has an impossible shape"))?;
        if frame.sequence <= self.last_sequence {
            return Err(broken("a frame is out of order"));
        } else if self.holdings.lock().iter().any(|held| held.0 == frame.slot) {
            return Err(broken("a frame is in a slot that we hold"));
        }
        self.memories.retain(|&slot, _| frame.kept & 1 << slot != 0);
        if frame.memory_bytes != 0 {
            let lost = || broken("a descriptor is missing, or this process has no room for one");
            self.memories.remove(&frame.slot);
            let memory = ExportableMemory::import(
                cuda,
                descriptor.as_ref().ok_or_else(lost)?,
                frame.memory_bytes,
                false,
            )?;
            self.memories.insert(frame.slot, CudaHalf::shared(cuda, memory)?);
        }
        let memory =
            self.memories.get(&frame.slot).ok_or_else(|| broken("a frame has no memory"))?;
        if bytes > memory.exportable()?.bytes() {
            return Err(broken("a frame is larger than its memory"));
        }
        (self.arriving, self.last_sequence) = (None, frame.sequence);
        self.holdings.hold((frame.slot, frame.sequence));
        Ok(Some((frame, memory.pointer())))
    }

    /// Releases the frame once the work that `order` knows of has finished.
    pub(super) fn give_back(
        &self,
        frame: &Frame,
        order: &StreamOrder,
        stream: &PrivateStream,
    ) -> Result<()> {
        let Some(memory) = self.memories.get(&frame.slot) else { return Ok(()) };
        let (ended, held) = (memory.end_all(order, false), (frame.slot, frame.sequence));
        let holdings = Arc::downgrade(&self.holdings);
        let release = move || {
            holdings.upgrade().into_iter().for_each(|holdings| log_failure(holdings.release(held)))
        };
        if memory.done().is_done().unwrap_or(false) || stream.after(memory.done(), release).is_err()
        {
            memory.wait()?;
            self.holdings.release(held)?;
        }
        ended
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // This waits for our work on the frames; only then may the exporter have them back.
        self.memories.clear();
        self.holdings.lock().clear();
        self.holdings.events.forget(&self.holdings.frames);
        self.holdings.control.hang_up();
    }
}
