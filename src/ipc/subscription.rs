//! A reader's connection to one exporter: the memory that it was given, and the frames that it holds.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;

use super::socket::{self, Socket};
use super::wire::{Frame, Message};
use super::{IpcError, Policy};
use crate::cuda::exportable::ExportableMemory;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::error::{Error, Result};
use crate::interop::exchange::CudaHalf;
use crate::ring::SPIN;

/// Under `Newest`, the most frames that a reader may hold.
const HOLD_LIMIT: usize = 2;
const GPU_POLL: Duration = Duration::from_micros(100);

/// Shared with the driver's thread, which releases a frame when the work on it has finished.
#[derive(Debug)]
struct Holdings {
    control: Socket,
    /// Each frame's slot and sequence number.
    frames: Mutex<Vec<(usize, u64)>>,
}

impl Holdings {
    fn lock(&self) -> MutexGuard<'_, Vec<(usize, u64)>> {
        self.frames.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does nothing if repeated.
    fn release(&self, frame: (usize, u64)) {
        let mut frames = self.lock();
        if let Some(index) = frames.iter().position(|&held| held == frame) {
            frames.remove(index);
            // Nothing else would ever free that slot, so the exporter had better forget us.
            if self.control.send(Message::Release { slot: frame.0 }, None).is_err() {
                self.control.hang_up();
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Subscription {
    memories: BTreeMap<usize, CudaHalf>,
    holdings: Arc<Holdings>,
    frames: Socket,
    policy: Policy,
    /// Read from the socket, but not yet handed out, because of an error.
    arriving: Option<(Frame, Option<OwnedFd>)>,
    last_sequence: u64,
    ended: Option<Error>,
}

impl Subscription {
    pub(super) fn new(control: Socket, frames: Socket, policy: Policy) -> Self {
        Self {
            memories: BTreeMap::new(),
            holdings: Arc::new(Holdings { control, frames: Mutex::default() }),
            frames,
            policy,
            arriving: None,
            last_sequence: 0,
            ended: None,
        }
    }

    /// The next frame and its address. Every earlier one must have been given back.
    pub(super) fn next<T>(
        &mut self,
        cuda: &Arc<CudaContext>,
        deadline: Option<Instant>,
    ) -> Result<Option<(Frame, u64)>> {
        self.ended.clone().map_or(Ok(()), Err)?;
        let next = self.receive(deadline).and_then(|()| self.accept::<T>(cuda));
        if let Err(error @ (Error::Disconnected { .. } | Error::Ipc(IpcError::Protocol(_)))) = &next
        {
            self.end(error.clone());
        }
        next
    }

    /// Waits for our work on the frames, and only then lets the exporter have them back.
    pub(super) fn end(&mut self, reason: Error) {
        self.arriving = None;
        self.memories.clear();
        self.holdings.control.hang_up();
        self.ended.get_or_insert(reason);
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Result<()> {
        let start = Instant::now();
        while self.arriving.is_none() {
            let is_waiting = if self.has_room()? {
                match self.frames.recv() {
                    Ok(Some((Message::Frame(frame), memory))) => {
                        self.arriving = Some((frame, memory));
                        break;
                    }
                    Ok(None) if start.elapsed() < SPIN => {
                        std::thread::yield_now();
                        deadline.is_none_or(|end| Instant::now() < end)
                    }
                    Ok(None) => socket::wait([self.frames.as_fd()], deadline, Duration::MAX)?,
                    Ok(Some(_))
                    | Err(Error::Ipc(IpcError::WrongVersion { .. } | IpcError::Os { .. })) => {
                        return Err(
                            IpcError::Protocol("it sent something other than a frame").into()
                        );
                    }
                    Err(error) => return Err(error),
                }
            } else {
                socket::wait([], deadline, GPU_POLL)?
            };
            if !is_waiting {
                break;
            }
        }
        Ok(())
    }

    /// Releases the frames whose work has finished, and says whether another may be taken.
    fn has_room(&self) -> Result<bool> {
        let mut unfinished = 0;
        // The lock is never held across a CUDA call, which may wait for the driver's thread.
        while let Some(frame) = { self.holdings.lock().get(unfinished).copied() } {
            if self.memories.get(&frame.0).map_or(Ok(true), |memory| memory.done().is_done())? {
                self.holdings.release(frame);
            } else {
                unfinished += 1;
            }
        }
        Ok(self.policy == Policy::Every || self.holdings.lock().len() < HOLD_LIMIT)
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
        self.holdings.lock().push((frame.slot, frame.sequence));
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
        let release =
            move || holdings.upgrade().into_iter().for_each(|holdings| holdings.release(held));
        if memory.done().is_done().unwrap_or(false) || stream.after(memory.done(), release).is_err()
        {
            memory.wait()?;
            self.holdings.release(held);
        }
        ended
    }
}

impl AsFd for Subscription {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.frames.as_fd()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.end(socket::GONE);
    }
}
