//! Two independent programs work on one allocation. The ticket travels through a POSIX message
//! queue. Run `ipc_ticket create` and `ipc_ticket open`, in either order.

mod common;

use std::ffi::CString;
use std::io;
use std::time::{Duration, SystemTime};

use clap::{Parser, ValueEnum};
use common::Result;
use cuda_gl_interop::cuda_context;
use cuda_gl_interop::cudarc::driver::{LaunchConfig, PushKernelArg};
use cuda_gl_interop::ipc::{IpcBuffer, Ticket};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Role {
    Create,
    Open,
}

/// Takes turns with another process on one CUDA allocation.
#[derive(Parser)]
struct Options {
    role: Role,
    /// The message queue
    #[arg(long, default_value = "/cuda-gl-interop-example")]
    queue: CString,
}

const PATIENCE: Duration = Duration::from_secs(60);
const LEN: usize = 1 << 16;

/// A queue that holds one ticket.
struct Queue(libc::mqd_t);

fn check(result: isize) -> io::Result<isize> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Queue {
    fn open(name: &CString) -> Result<Self> {
        let mut size: libc::mq_attr = unsafe { std::mem::zeroed() };
        (size.mq_maxmsg, size.mq_msgsize) = (1, Ticket::BYTES as _);
        let queue =
            unsafe { libc::mq_open(name.as_ptr(), libc::O_CREAT | libc::O_RDWR, 0o600, &size) };
        Ok(Self(check(queue as isize)? as _))
    }

    fn deadline() -> Result<libc::timespec> {
        let since_epoch = (SystemTime::now() + PATIENCE).duration_since(SystemTime::UNIX_EPOCH)?;
        Ok(libc::timespec { tv_sec: since_epoch.as_secs() as _, tv_nsec: 0 })
    }

    fn send(&self, ticket: &Ticket) -> Result {
        let (bytes, deadline) = (ticket.to_bytes(), Self::deadline()?);
        check(unsafe {
            libc::mq_timedsend(self.0, bytes.as_ptr().cast(), bytes.len(), 0, &deadline)
        } as isize)?;
        Ok(())
    }

    fn receive(&self) -> Result<Ticket> {
        let (mut bytes, deadline) = ([0u8; Ticket::BYTES], Self::deadline()?);
        let len = check(unsafe {
            libc::mq_timedreceive(self.0, bytes.as_mut_ptr().cast(), bytes.len(), &mut 0, &deadline)
        })?;
        Ok(Ticket::from_bytes(&bytes[..len as usize])?)
    }
}

fn run(Options { role, queue: name }: Options) -> Result {
    let cuda = cuda_context(0)?;
    let (stream, queue) = (cuda.new_stream()?, Queue::open(&name)?);
    let fill = cuda
        .load_module(include_str!("../tests/support/testing.ptx").into())?
        .load_function("fill")?;

    let mut buffer = if role == Role::Create {
        let buffer = IpcBuffer::<u32>::create(&cuda, LEN)?;
        queue.send(buffer.ticket())?;
        buffer
    } else {
        let ticket = queue.receive()?;
        unsafe { libc::mq_unlink(name.as_ptr()) };
        IpcBuffer::open(&cuda, &ticket)?
    };

    // Each finds the other's number everywhere, and writes the next.
    const LAST: u32 = 20;
    for number in (1 + u32::from(role == Role::Open)..=LAST).step_by(2) {
        let mut memory = buffer.turn(&stream, PATIENCE)?;
        common::ensure(stream.clone_dtoh(&memory)? == [number - 1; LEN], "a turn was missed")?;
        let (len, mut launch) = (LEN as u64, stream.launch_builder(&fill));
        launch.arg(&mut memory).arg(&len).arg(&number).arg(&0u32).arg(&0u32);
        unsafe { launch.launch(LaunchConfig::for_num_elems(LEN as u32)) }?;
        if number < LAST {
            buffer.pass(PATIENCE)?;
        }
    }
    println!("took {} turns", LAST / 2);
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
