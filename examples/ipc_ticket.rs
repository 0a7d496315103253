//! Two independent programs work on one allocation. The ticket travels through a POSIX message
//! queue, or on Windows a file. Run `ipc_ticket create` and `ipc_ticket open`, in either order.

mod common;

use std::time::Duration;

use clap::{Parser, ValueEnum};
use common::Result;
use cuda_gl_interop::cuda_context;
use cuda_gl_interop::cudarc::driver::{LaunchConfig, PushKernelArg};
use cuda_gl_interop::ipc::IpcBuffer;
use queue::Queue;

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
    queue: String,
}

const PATIENCE: Duration = Duration::from_secs(60);
const LEN: usize = 1 << 16;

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

#[cfg(unix)]
mod queue {
    use std::ffi::CString;
    use std::io;
    use std::time::SystemTime;

    use cuda_gl_interop::ipc::Ticket;

    use super::{PATIENCE, Result};

    /// A queue that holds one ticket.
    pub struct Queue(libc::mqd_t, CString);

    fn check(result: isize) -> io::Result<isize> {
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
    }

    impl Queue {
        pub fn open(name: &str) -> Result<Self> {
            let name = CString::new(name)?;
            let mut size: libc::mq_attr = unsafe { std::mem::zeroed() };
            size.mq_maxmsg = 1;
            size.mq_msgsize = Ticket::BYTES as _;
            let queue =
                unsafe { libc::mq_open(name.as_ptr(), libc::O_CREAT | libc::O_RDWR, 0o600, &size) };
            Ok(Self(check(queue as isize)? as _, name))
        }

        fn deadline() -> Result<libc::timespec> {
            let since_epoch =
                (SystemTime::now() + PATIENCE).duration_since(SystemTime::UNIX_EPOCH)?;
            Ok(libc::timespec { tv_sec: since_epoch.as_secs() as _, tv_nsec: 0 })
        }

        pub fn send(&self, ticket: &Ticket) -> Result {
            let (bytes, deadline) = (ticket.to_bytes(), Self::deadline()?);
            check(unsafe {
                libc::mq_timedsend(self.0, bytes.as_ptr().cast(), bytes.len(), 0, &deadline)
            } as isize)?;
            Ok(())
        }

        pub fn receive(&self) -> Result<Ticket> {
            let (mut bytes, deadline) = ([0u8; Ticket::BYTES], Self::deadline()?);
            let len = check(unsafe {
                libc::mq_timedreceive(
                    self.0,
                    bytes.as_mut_ptr().cast(),
                    bytes.len(),
                    &mut 0,
                    &deadline,
                )
            })?;
            unsafe { libc::mq_unlink(self.1.as_ptr()) };
            Ok(Ticket::from_bytes(&bytes[..len as usize])?)
        }
    }
}

#[cfg(not(unix))]
mod queue {
    use std::fs;
    use std::path::PathBuf;
    use std::time::{Duration, Instant};

    use cuda_gl_interop::ipc::Ticket;

    use super::{PATIENCE, Result, common};

    /// A file in the user's own temporary folder.
    pub struct Queue(PathBuf);

    impl Queue {
        pub fn open(name: &str) -> Result<Self> {
            Ok(Self(std::env::temp_dir().join(name.trim_start_matches('/'))))
        }

        pub fn send(&self, ticket: &Ticket) -> Result {
            Ok(fs::write(&self.0, ticket.to_bytes())?)
        }

        pub fn receive(&self) -> Result<Ticket> {
            let start = Instant::now();
            loop {
                let bytes = fs::read(&self.0).unwrap_or_default();
                if bytes.len() == Ticket::BYTES {
                    fs::remove_file(&self.0)?;
                    return Ok(Ticket::from_bytes(&bytes)?);
                }
                common::ensure(start.elapsed() < PATIENCE, "no ticket came")?;
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
