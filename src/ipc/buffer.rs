//! One allocation that two processes take turns on.

use std::marker::PhantomData;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream};
use rustix::rand::{GetRandomFlags, getrandom};

use super::address::{private_directory, sockets};
use super::door::{self, Door, NAP};
use super::export::allocate;
use super::identity::Identity;
use super::shape::MAX_FRAME_BYTES;
use super::socket::{self, Socket, failed};
use super::wire::{Message, Secret, Status};
use super::{Address, IpcError, Policy, Ticket};
use crate::cuda::context::log_failure;
use crate::cuda::exportable::ExportableMemory;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::cuda::view::{Span, readable_memory, writable_memory};
use crate::element::{Element, byte_size};
use crate::error::{Error, Result};
use crate::interop::exchange::CudaHalf;
use crate::ring::deadline;

/// No name starts like this, so tickets stay out of the list of names.
const TICKET_PREFIX: &str = ".ticket-";

fn random() -> Result<Secret> {
    let mut bytes = Secret::default();
    getrandom(&mut bytes, GetRandomFlags::empty()).map_err(failed("getrandom")).map(|_| bytes)
}

#[derive(Debug)]
enum Peer {
    Awaited(Door),
    Greeted(Socket),
    Connected(Socket),
    Gone(Error),
}

/// Device memory that two processes both read and write, each in its own CUDA context, in turns.
///
/// This is the way to go for programs that wanted to share one context, which cannot be done. The
/// creator has the first turn. When one process dies, the other's next wait gives
/// [`Error::Disconnected`]. If it has the turn, it keeps the memory; if not, it never gets it again,
/// since the memory may be half written.
///
/// ```no_run
/// # use std::time::Duration;
/// # use cuda_gl_interop::ipc::{IpcBuffer, Ticket};
/// # fn both(send: impl Fn(&[u8]), received: &[u8]) -> cuda_gl_interop::Result<()> {
/// # let cuda = cuda_gl_interop::cuda_context(0)?;
/// # let stream = cuda.new_stream()?;
/// // In one process:
/// let mut buffer = IpcBuffer::<f32>::create(&cuda, 3)?;
/// send(&buffer.ticket().to_bytes());
/// stream.memcpy_htod(&[1.0, 2.0, 3.0], &mut buffer.turn(&stream, Duration::MAX)?)?;
/// buffer.pass(Duration::MAX)?;
///
/// // In the other:
/// let mut buffer = IpcBuffer::<f32>::open(&cuda, &Ticket::from_bytes(received)?)?;
/// let values = stream.clone_dtoh(&buffer.turn(&stream, Duration::MAX)?)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct IpcBuffer<T> {
    /// The opener gets it with its first turn.
    memory: Option<CudaHalf>,
    /// The memory's descriptor and size, until the creator has sent them or the opener has mapped them.
    in_transit: Option<(OwnedFd, usize)>,
    has_turn: bool,
    peer: Peer,
    ticket: Ticket,
    order: StreamOrder,
    element: PhantomData<T>,
}

impl<T: Element> IpcBuffer<T> {
    /// Allocates `len` zeroed elements, for another process of this user to open.
    pub fn create(cuda: &Arc<CudaContext>, len: usize) -> Result<Self> {
        // Their names never come again, so nothing else would remove what crashes left.
        for (_, path) in sockets(|name| name.starts_with(TICKET_PREFIX))? {
            door::sweep(&path)?;
        }
        let name = format!("{TICKET_PREFIX}{:032x}", u128::from_ne_bytes(random()?));
        Self::create_at(cuda, len, &private_directory()?.join(name))
    }

    /// [`create`](Self::create) at an address of yours, for another container or user. The other
    /// process must see the socket under the same path.
    pub fn create_at(
        cuda: &Arc<CudaContext>,
        len: usize,
        address: impl Into<Address>,
    ) -> Result<Self> {
        let (bytes, identity, secret) = (byte_size::<T>(len)?, Identity::of::<T>(cuda)?, random()?);
        Error::check_limit("the buffer's size in bytes", bytes as u64, MAX_FRAME_BYTES)?;
        let door = Door::open(&address.into(), identity, secret)?;
        let (memory, exported) = allocate(cuda, bytes, PrivateStream::new(cuda)?.get())?;
        Ok(Self {
            memory: Some(memory),
            in_transit: Some(exported),
            has_turn: true,
            ticket: Ticket { identity, bytes, secret, path: door.path().into() },
            peer: Peer::Awaited(door),
            order: StreamOrder::new(cuda)?,
            element: PhantomData,
        })
    }

    /// Opens the buffer of a ticket, on the same GPU and with the same `T`. This does not wait.
    pub fn open(cuda: &Arc<CudaContext>, ticket: &Ticket) -> Result<Self> {
        let (wants, order) = (Identity::of::<T>(cuda)?, StreamOrder::new(cuda)?);
        wants.accept(ticket.identity)?;
        let missing = || IpcError::NotFound { path: ticket.path.clone() };
        let socket = Socket::connect(&ticket.path)?.ok_or_else(missing)?;
        socket.send(Message::Hello { wants, secret: ticket.secret }, None)?;
        Ok(Self {
            memory: None,
            in_transit: None,
            has_turn: false,
            peer: Peer::Greeted(socket),
            ticket: ticket.clone(),
            order,
            element: PhantomData,
        })
    }

    /// What the other process needs to [`open`](Self::open) it.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// The number of elements, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.ticket.bytes / size_of::<T>()
    }

    /// Waits until it is this process's turn, and lends the memory for work on `stream`; or gives
    /// [`Error::TimedOut`]. The turn lasts until [`pass`](Self::pass), however often this is called.
    pub fn turn(&mut self, stream: &Arc<CudaStream>, timeout: Duration) -> Result<IpcGuard<'_, T>> {
        self.end_work()?;
        self.order.begin(stream)?;
        let deadline = deadline(timeout);
        while !self.has_turn {
            self.with_peer(|this| this.hear(deadline))?;
        }
        if let (None, Some((descriptor, bytes))) = (&self.memory, &self.in_transit) {
            let memory = ExportableMemory::import(stream.context(), descriptor, *bytes, true)?;
            (self.memory, self.in_transit) =
                (Some(CudaHalf::shared(stream.context(), memory)?), None);
        }
        let memory = self.memory.as_ref().ok_or(socket::GONE)?;
        memory.begin(self.order.stream(), false)?;
        let span = Span { pointer: memory.pointer(), len: self.len(), order: &self.order };
        Ok(IpcGuard { span, element: PhantomData })
    }

    /// Waits for this process's work on the memory, and gives the other process its turn.
    ///
    /// The time-out is for the other process to open the ticket. After an error the turn is still ours.
    pub fn pass(&mut self, timeout: Duration) -> Result<()> {
        let Some(memory) = self.memory.as_ref().filter(|_| self.has_turn) else {
            return Err(Error::invalid("self", "it is not this process's turn; call `turn` first"));
        };
        self.end_work()?;
        memory.wait()?;
        self.with_peer(|this| this.hand_over(deadline(timeout)))?;
        (self.has_turn, self.in_transit) = (false, None);
        Ok(())
    }

    /// A peer that leaves, refuses or misbehaves is gone for good.
    fn with_peer(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        action(self).inspect_err(|error| {
            if !matches!(error, Error::TimedOut | Error::Ipc(IpcError::Os { .. })) {
                self.peer = Peer::Gone(error.clone());
            }
        })
    }

    fn hand_over(&mut self, deadline: Option<Instant>) -> Result<()> {
        while let Peer::Awaited(door) = &mut self.peer {
            match door.next_guest() {
                Some(guest)
                    if door.answer(&guest, Status::Accepted, Policy::Every, None).is_ok() =>
                {
                    self.peer = Peer::Connected(guest);
                }
                _ if socket::wait([door.as_fd()], deadline, NAP)? => {}
                _ => return Err(Error::TimedOut),
            }
        }
        let (descriptor, bytes) =
            self.in_transit.as_ref().map(|(fd, bytes)| (fd.as_fd(), *bytes)).unzip();
        self.socket()?.send(Message::Turn { memory_bytes: bytes.unwrap_or(0) }, descriptor)
    }

    fn socket(&self) -> Result<&Socket> {
        match &self.peer {
            Peer::Greeted(socket) | Peer::Connected(socket) => Ok(socket),
            Peer::Gone(error) => Err(error.clone()),
            Peer::Awaited(_) => Err(socket::GONE),
        }
    }

    /// Takes one message, or sleeps until there may be one.
    fn hear(&mut self, deadline: Option<Instant>) -> Result<()> {
        let Some((message, descriptor)) = self.socket()?.recv()? else {
            let has_slept = socket::wait([self.socket()?.as_fd()], deadline, Duration::MAX)?;
            return has_slept.then_some(()).ok_or(Error::TimedOut);
        };
        self.peer = match (std::mem::replace(&mut self.peer, Peer::Gone(socket::GONE)), message) {
            (Peer::Greeted(socket), answer) => {
                answer.into_welcome(self.ticket.identity).map(|_| Peer::Connected(socket))?
            }
            (connected, Message::Turn { memory_bytes }) => {
                if self.memory.is_none() {
                    let descriptor = descriptor.filter(|_| memory_bytes >= self.ticket.bytes);
                    let lacking = IpcError::Protocol("the first turn lacks the ticket's memory");
                    self.in_transit = Some((descriptor.ok_or(lacking)?, memory_bytes));
                }
                self.has_turn = true;
                connected
            }
            _ => return Err(IpcError::Protocol("it sent something other than a turn").into()),
        };
        Ok(())
    }
}

impl<T> IpcBuffer<T> {
    fn end_work(&self) -> Result<()> {
        let memory = self.memory.as_ref().filter(|_| self.has_turn && self.order.was_used());
        // Waiting first keeps the work of earlier turns and streams behind the one event.
        memory.map_or(Ok(()), |memory| {
            memory.begin(self.order.stream(), false).and(memory.end_all(&self.order, false))
        })
    }
}

impl<T> Drop for IpcBuffer<T> {
    fn drop(&mut self) {
        log_failure(self.end_work());
    }
}

/// An [`IpcBuffer`] on this process's turn. Pass it to cudarc's `arg` and copy functions.
#[derive(Debug)]
pub struct IpcGuard<'a, T> {
    span: Span<'a>,
    element: PhantomData<T>,
}

readable_memory!([T: Element] IpcGuard<'_, T>, T);
writable_memory!([T: Element] IpcGuard<'_, T>, T);
