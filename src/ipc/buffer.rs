//! One allocation that two processes take turns on.

use std::marker::PhantomData;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream};

use super::address::{Address, sockets};
use super::identity::Identity;
use super::listener::{Admission, Listener};
use super::protocol::violation;
use super::shape::MAX_FRAME_BYTES;
use super::ticket::{MAX_PATH, Ticket};
use super::wire::{Message, Secret, Status, TICKET_VERSION, Terms};
use crate::cuda::view::{readable_memory, writable_memory};
use crate::cuda::{ExportableMemory, PrivateStream, Protection, Span, StreamOrder};
use crate::error::ipc::IpcError;
use crate::frames::Policy;
use crate::frames::monitor::{deadline, time_left};
use crate::layout::element::byte_size;
use crate::storage::{Access, Contents, Memory};
use crate::sys::endpoint::{private_directory, sweep};
use crate::sys::platform::descriptor::Descriptor;
use crate::sys::socket::{self, DISCONNECTED, Socket, fill_at_random};
use crate::{Element, Error, Result};

/// No name starts like this, so tickets stay out of the list of names.
const TICKET_PREFIX: &str = ".ticket-";

fn random() -> Result<Secret> {
    let mut bytes = Secret::default();
    fill_at_random(&mut bytes)?;
    Ok(bytes)
}

#[derive(Debug)]
enum Peer {
    Awaited(Listener),
    Greeted(Socket),
    Connected(Socket),
    Gone(Error),
}

#[derive(Debug)]
enum Turn {
    Theirs,
    /// The opener's first, whose memory is not mapped yet: its descriptor and size.
    First(Descriptor, usize),
    Ours,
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
    turn: Turn,
    /// The work on the last guard, until it is ended.
    access: Option<Access>,
    /// The opener gets it with its first turn.
    memory: Option<Arc<Memory>>,
    /// The memory's descriptor, until the creator has sent it.
    unsent: Option<Descriptor>,
    peer: Peer,
    ticket: Ticket,
    cuda: Arc<CudaContext>,
    element: PhantomData<T>,
}

impl<T: Element> IpcBuffer<T> {
    /// Allocates `len` zeroed elements, for another process of this user to open.
    pub fn create(cuda: &Arc<CudaContext>, len: usize) -> Result<Self> {
        // Their names never come again, so nothing else would remove what crashes left.
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| {
            let left = sockets(|name| name.starts_with(TICKET_PREFIX)).unwrap_or_default();
            left.iter().for_each(|(_, path)| _ = sweep(path));
        });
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
        let bytes = byte_size::<T>(len)?;
        let identity = Identity::of::<T>(cuda)?.for_ticket();
        let secret = random()?;
        Error::check_limit("the buffer's size in bytes", bytes as u64, MAX_FRAME_BYTES)?;
        let terms = Terms { policy: Policy::Every, hold_limit: 0 };
        let admission = Admission { version: TICKET_VERSION, identity, secret, terms };
        let listener = Listener::open(&address.into(), admission)?;
        let path_bytes = listener.path.as_os_str().len() as u64;
        Error::check_limit("the length of a ticket's path", path_bytes, MAX_PATH as u64)?;
        let mut memory = ExportableMemory::for_peers(cuda, bytes)?;
        memory.zero(&*PrivateStream::new(cuda)?)?;
        Ok(Self {
            turn: Turn::Ours,
            access: None,
            unsent: memory.descriptor.take(),
            memory: Some(Memory::exportable(memory)?),
            ticket: Ticket { identity, bytes, secret, path: listener.path.clone() },
            peer: Peer::Awaited(listener),
            cuda: cuda.clone(),
            element: PhantomData,
        })
    }

    /// Opens the buffer of a ticket, on the same GPU and with the same `T`. This does not wait.
    pub fn open(cuda: &Arc<CudaContext>, ticket: &Ticket) -> Result<Self> {
        let ours = Identity::of::<T>(cuda)?;
        Identity { element: ours.element.or_byte(), ..ours }.accept(ticket.identity)?;
        // The greeting names the type as the ticket does.
        let wants = Identity { element: ticket.identity.element, ..ours };
        let missing = || IpcError::NotFound { path: ticket.path.clone() };
        let socket = Socket::connect(&ticket.path)?.ok_or_else(missing)?;
        socket.send(
            Message::Hello { wants, secret: ticket.secret, newest_version: TICKET_VERSION },
            None,
        )?;
        Ok(Self {
            turn: Turn::Theirs,
            access: None,
            memory: None,
            unsent: None,
            peer: Peer::Greeted(socket),
            ticket: ticket.clone(),
            cuda: cuda.clone(),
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
        let order = StreamOrder::new(stream, &self.cuda)?;
        let deadline = deadline(timeout);
        while let Turn::Theirs = self.turn {
            self.with_peer(|this| this.read_message(deadline))?;
        }
        if let Turn::First(descriptor, bytes) = &self.turn {
            let memory =
                ExportableMemory::import(&self.cuda, descriptor, *bytes, Protection::ReadWrite)?;
            self.memory = Some(Memory::exportable(memory)?);
            self.turn = Turn::Ours;
        }
        let memory = self.memory.as_ref().ok_or(Error::Internal("a turn has no memory"))?;
        let access = self.access.insert(Access::begin(memory, self.len(), order, Contents::Keep)?);
        Ok(IpcGuard { memory: access.span(), element: PhantomData })
    }

    /// Waits for this process's work on the memory, and gives the other process its turn.
    ///
    /// The time-out is for the other process to open the ticket. After an error the turn is still ours.
    pub fn pass(&mut self, timeout: Duration) -> Result<()> {
        self.end_work()?;
        let (Some(memory), Turn::Ours) = (&self.memory, &self.turn) else {
            return Err(Error::invalid("self", "it is not this process's turn; call `turn` first"));
        };
        memory.done.finish()?;
        let memory_bytes = self.unsent.as_ref().map_or(0, |_| memory.bytes);
        self.with_peer(|this| {
            this.admit_opener(deadline(timeout))?;
            this.socket()?.send(Message::Turn { memory_bytes }, this.unsent.as_ref())
        })?;
        self.turn = Turn::Theirs;
        self.unsent = None;
        Ok(())
    }

    fn end_work(&mut self) -> Result<()> {
        self.access.take().map_or(Ok(()), |mut access| access.end(Contents::Keep))
    }

    /// A peer that leaves, refuses or misbehaves is gone for good.
    fn with_peer(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        action(self).inspect_err(|error| {
            if !matches!(error, Error::TimedOut | Error::Ipc(IpcError::Os { .. })) {
                self.peer = Peer::Gone(error.clone());
            }
        })
    }

    fn admit_opener(&mut self, deadline: Option<Instant>) -> Result<()> {
        let Peer::Awaited(listener) = &mut self.peer else { return Ok(()) };
        let mut opener_has_left = false;
        loop {
            listener.events.ready();
            let peer = listener.next_peer();
            let left = time_left(deadline);
            let retry = listener.retry_in().unwrap_or(left);
            match peer {
                Some(peer) if listener.answer(&peer, Status::Accepted, None).is_ok() => {
                    self.peer = Peer::Connected(peer);
                    return Ok(());
                }
                // Another opener may be queued behind it.
                Some(_) => opener_has_left = true,
                None if opener_has_left => return Err(DISCONNECTED),
                None if left.is_zero() => return Err(Error::TimedOut),
                None => socket::wait([&listener.events], left.min(retry))?,
            }
        }
    }

    fn socket(&self) -> Result<&Socket> {
        match &self.peer {
            Peer::Greeted(socket) | Peer::Connected(socket) => Ok(socket),
            Peer::Gone(error) => Err(error.clone()),
            Peer::Awaited(_) => Err(Error::Internal("the turn was passed to nobody")),
        }
    }

    /// Takes one message, or sleeps until there may be one.
    fn read_message(&mut self, deadline: Option<Instant>) -> Result<()> {
        let socket = self.socket()?;
        let left = time_left(deadline);
        let (message, descriptor) = match socket.recv_with_descriptor()? {
            Some(received) => received,
            None if left.is_zero() => return Err(Error::TimedOut),
            None => return socket::wait([socket], left),
        };
        self.peer = match (std::mem::replace(&mut self.peer, Peer::Gone(DISCONNECTED)), message) {
            (Peer::Greeted(socket), answer) => {
                answer.into_welcome(self.ticket.identity, TICKET_VERSION)?;
                Peer::Connected(socket)
            }
            (connected, Message::Turn { memory_bytes }) => {
                self.turn = match descriptor.filter(|_| memory_bytes >= self.ticket.bytes) {
                    _ if self.memory.is_some() => Turn::Ours,
                    Some(descriptor) => Turn::First(descriptor, memory_bytes),
                    None => return Err(violation("the first turn lacks the ticket's memory")),
                };
                connected
            }
            _ => return Err(violation("it sent something other than a turn")),
        };
        Ok(())
    }
}

/// An [`IpcBuffer`] on this process's turn. Pass it to cudarc's `arg` and copy functions.
#[derive(Debug)]
pub struct IpcGuard<'a, T> {
    memory: Span<'a>,
    element: PhantomData<T>,
}

readable_memory!([T: Element] IpcGuard<'_, T>, T);
writable_memory!([T: Element] IpcGuard<'_, T>, T);
