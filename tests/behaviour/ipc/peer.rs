//! Another process: this test program again, told which part to play.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use cuda_gl_interop::Error;
use cuda_gl_interop::ipc::{Address, ExportOptions, IpcBuffer, IpcExport, IpcImport, Ticket};
#[cfg(unix)]
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use super::Compute;
use super::processes::planes;
use crate::support::ipc::{every, shape};
use crate::support::{PATIENCE, cuda, pattern};
use crate::{count_wrong, fill};

const SAYS: &str = "peer says: ";

pub struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(role: &str, path: &Path) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "ipc::peer::play", "--ignored", "--nocapture"])
            .envs([("PEER_ROLE", role.as_ref()), ("PEER_PATH", path.as_os_str())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Its next report.
    pub fn hear(&mut self) -> String {
        let mut lines = self.output.by_ref().lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(SAYS)?.1.to_owned())).expect("the peer failed")
    }

    /// Its forked children live on until it is dropped.
    pub fn kill(&mut self) {
        let stdin = self.child.stdin.take();
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        self.child.stdin = stdin;
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        let killed = if cfg!(windows) { Some(1) } else { None };
        let code = self.child.wait().unwrap().code();
        assert!(std::thread::panicking() || [Some(0), killed].contains(&code), "the peer failed");
    }
}

fn say(report: impl std::fmt::Display) {
    println!("{SAYS}{report}");
}

/// After this no other process may trace this one, nor take its descriptors.
#[cfg(unix)]
fn give_up_privileges() {
    const NOBODY: u32 = 65534;
    unsafe {
        assert!(libc::geteuid() != 0 || libc::setuid(NOBODY) == 0);
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 0), 0);
    }
}

fn write(compute: &Compute, path: &Path, options: ExportOptions) {
    let mut export = IpcExport::new(&cuda(), path, options).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    for round in 0.. {
        compute.send(&mut export, shape([200, 1000, 100][round / 6 % 3], 40));
    }
}

/// Checks every word of every frame on the GPU; reports at frame `milestone`, and at the end.
fn read(compute: &Compute, path: &Path, milestone: u64) {
    let Compute { stream, kernels } = compute;
    let mut import = IpcImport::<u32>::connect(&cuda(), path, PATIENCE).unwrap();
    let (mut wrong, mut frames) = (stream.alloc_zeros::<u32>(1).unwrap(), 0);
    loop {
        let frame = match import.recv(stream, PATIENCE) {
            Err(Error::Disconnected { .. }) => break,
            frame => frame.unwrap(),
        };
        count_wrong!(kernels, stream, frame, frame.sequence() as u32, 0, wrong);
        frames += 1;
        if frames == 1 || frames == milestone {
            say(format_args!("{frames} frames, {} wrong", stream.clone_dtoh(&wrong).unwrap()[0]));
        }
    }
    say(format_args!(
        "ended after {frames} frames, {} wrong",
        stream.clone_dtoh(&wrong).unwrap()[0]
    ));
}

/// Forks a child that lives on without `exec`, as a data loader's worker does.
#[cfg(unix)]
fn fork_and_idle() -> ! {
    if unsafe { libc::fork() } == 0 {
        unsafe { libc::_exit(libc::read(0, [0u8].as_mut_ptr().cast(), 1) as i32) };
    }
    say("forked");
    loop {
        std::thread::park();
    }
}

#[cfg(unix)]
fn write_and_fork(compute: &Compute, path: &Path) {
    let mut export = IpcExport::new(&cuda(), path, every(2)).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    compute.send(&mut export, shape(4, 4));
    assert!(export.flush(PATIENCE).unwrap());
    fork_and_idle();
}

fn write_five_and_exit(compute: &Compute, path: &Path) {
    let mut export = IpcExport::<u32>::new(&cuda(), path, every(8)).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    for stamp in 1..=5 {
        let mut slot = export.acquire(shape(4, 4), &compute.stream, PATIENCE).unwrap();
        fill!(compute.kernels, compute.stream, slot, stamp, 20_000);
        slot.publish().unwrap();
    }
    if cfg!(windows) {
        cuda_gl_interop::ipc::finish_exports();
    }
    std::process::exit(0);
}

#[cfg(unix)]
fn fill_a_long_ring(compute: &Compute, path: &Path) {
    let usual = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(256), ..usual }).unwrap();
    let mut export = IpcExport::new(&cuda(), Address::path(path).allow_user(0), every(32)).unwrap();
    export.wait_for_readers(9, PATIENCE).unwrap();
    (0..32).for_each(|_| _ = compute.send(&mut export, shape(4, 4)));
    assert!(export.flush(PATIENCE).unwrap());
    say(format_args!("{} frames, {} readers", export.counts().published, export.readers()));
    export.serve(PATIENCE).unwrap();
}

/// Answers each stamp with the next.
fn take_turns(compute: &Compute, ticket: &Path) {
    let ticket = Ticket::from_bytes(&std::fs::read(ticket).unwrap()).unwrap();
    let mut buffer = IpcBuffer::<u32>::open(&cuda(), &ticket).unwrap();
    for stamp in (1..).step_by(2) {
        let mut memory = buffer.turn(&compute.stream, PATIENCE).unwrap();
        assert_eq!(compute.stream.clone_dtoh(&memory).unwrap(), pattern(memory.len(), stamp));
        fill!(compute.kernels, compute.stream, memory, stamp + 1, 500);
        buffer.pass(PATIENCE).unwrap();
    }
}

#[test]
#[ignore = "the other tests start this as their second process"]
fn play() {
    let role = std::env::var("PEER_ROLE").expect("only `Peer::start` runs this");
    let path = PathBuf::from(std::env::var_os("PEER_PATH").unwrap());
    // Never outlive the test.
    std::thread::spawn(|| std::process::exit(std::io::stdin().read(&mut [0]).map_or(1, |_| 0)));
    let (compute, role) = (Compute::new(), role.as_str());
    #[cfg(unix)]
    let role = role.strip_prefix("unprivileged ").inspect(|_| give_up_privileges()).unwrap_or(role);
    match role {
        "write newest" => write(&compute, &path, ExportOptions::new()),
        "write every" => write(&compute, &path, every(3)),
        "read" => read(&compute, &path, 100),
        "write newest planes" => planes::write(&compute, &path, ExportOptions::new()),
        "write every planes" => planes::write(&compute, &path, every(8)),
        "read planes" => planes::read(&compute, &path),
        #[cfg(unix)]
        "write and fork" => write_and_fork(&compute, &path),
        #[cfg(unix)]
        "read and fork" => {
            let _import = IpcImport::<u32>::connect(&cuda(), &path, PATIENCE).unwrap();
            fork_and_idle()
        }
        "write five and exit" => write_five_and_exit(&compute, &path),
        #[cfg(unix)]
        "fill a long ring" => fill_a_long_ring(&compute, &path),
        "take turns" => take_turns(&compute, &path),
        _ => panic!("no such role"),
    }
}
