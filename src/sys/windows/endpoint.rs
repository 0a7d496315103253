//! Where peers find a listener: a file that holds the name of its pipe, and goes when it does.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_DELETE_ON_CLOSE, FILE_SHARE_DELETE, FILE_SHARE_READ,
};

use super::events::{Events, Readiness, Waitables};
use super::os_error::{code_of, io_failed};
use super::pipe::Pipe;
use super::process::Process;
use super::socket::{PIPE_PREFIX, Socket, new_pipe_name};
use crate::error::ipc::IpcError;
use crate::error::{Error, Result};

pub(crate) const MAX_PATH: usize = i16::MAX as usize;
/// How many connections may wait to be accepted. Each counts towards the 64 objects of one wait.
pub(crate) const BACKLOG: usize = 8;

/// Capitals are among them, because Windows takes them for small letters.
pub(crate) fn is_reserved_in_file_names(letter: char) -> bool {
    r#"<>:"/\|?*"#.contains(letter) || letter.is_ascii_uppercase()
}

pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// In the user's profile, which Windows keeps other users out of.
pub(crate) fn private_directory() -> Result<PathBuf> {
    let problem = "LOCALAPPDATA is not set, so names have no place; use `Address::path`";
    let local =
        std::env::var_os("LOCALAPPDATA").ok_or_else(|| Error::Unsupported(problem.into()))?;
    let path = std::path::absolute(Path::new(&local).join("cuda-gl-interop"));
    let path = path.map_err(io_failed("GetFullPathName"))?;
    match fs::create_dir(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(io_failed("CreateDirectory")(error))
        }
        _ => Ok(path),
    }
}

/// In this form a name such as `nul` is no device, and a last dot or space is kept.
fn verbatim(path: &Path) -> PathBuf {
    match path.components().next() {
        Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::Disk(_)) => {
            let mut whole = OsString::from(r"\\?\");
            whole.push(path);
            whole.into()
        }
        _ => path.into(),
    }
}

/// The pipe that the file names, if it is an endpoint's file.
fn pipe_name(path: &Path) -> Option<String> {
    let mut name = String::new();
    File::open(verbatim(path)).ok()?.take(256).read_to_string(&mut name).ok()?;
    let digits = name.strip_prefix(PIPE_PREFIX)?;
    (digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(name)
}

/// Whether a live process listens there. It lets nobody else write to the file.
pub(crate) fn is_served(path: &Path) -> Result<bool> {
    let opened = OpenOptions::new().write(true).open(verbatim(path));
    Ok(opened.is_err_and(|error| code_of(&error) == ERROR_SHARING_VIOLATION))
}

/// Removes a file that a power failure left, and nothing else. Windows removes it after a crash.
pub(crate) fn sweep(path: &Path) -> Result<()> {
    // While we hold it open like this, it cannot be another endpoint's.
    let Ok(_unserved) = OpenOptions::new().write(true).open(verbatim(path)) else { return Ok(()) };
    if pipe_name(path).is_some() {
        let _creating_will_report = fs::remove_file(verbatim(path));
    }
    Ok(())
}

fn create_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    options.share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    let mut tries = 0;
    loop {
        sweep(path)?;
        let error = match options.open(verbatim(path)) {
            Ok(file) => return Ok(file),
            Err(error) => error,
        };
        // A predecessor's file lasts while a peer has it open, which is only for a moment.
        let is_taken = error.kind() == ErrorKind::AlreadyExists;
        let may_be_going = code_of(&error) == ERROR_ACCESS_DENIED || is_taken && !is_served(path)?;
        tries += 1;
        if may_be_going && tries < 100 {
            std::thread::sleep(Duration::from_millis(1));
        } else if is_taken {
            return Err(IpcError::NameInUse { path: path.into() }.into());
        } else {
            return Err(io_failed("CreateFile")(error));
        }
    }
}

/// The instances of a pipe that wait for a client.
#[derive(Debug)]
struct Instances(Mutex<Vec<Pipe>>);

impl Readiness for Instances {
    fn gather(&self, into: &mut Waitables) {
        into.extend(self.0.lock().iter().map(|pipe| pipe.listen().1));
    }
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    // The file goes first, so that a peer that sees the pipe close finds the place free.
    _file: File,
    name: String,
    instances: Arc<Instances>,
}

impl Endpoint {
    /// Listens at `path`, for this user.
    pub(crate) fn open(path: &Path, other_users: &[u32]) -> Result<Self> {
        if !other_users.is_empty() {
            return Err(Error::Unsupported("on Windows only the same user can connect".into()));
        }
        let name = new_pipe_name()?;
        let instances = (0..BACKLOG).map(|_| Pipe::create(&name)).collect::<Result<_>>()?;
        let mut file = create_file(path)?;
        file.write_all(name.as_bytes()).map_err(io_failed("WriteFile"))?;
        Ok(Self { _file: file, name, instances: Arc::new(Instances(Mutex::new(instances))) })
    }

    /// Makes `events` readable when a peer connects.
    pub(crate) fn watch(&self, events: &Events, key: usize) -> Result<()> {
        events.watch(&self.instances, key)
    }

    /// The next connection, if one is waiting.
    pub(crate) fn accept(&self) -> Result<Option<Socket>> {
        let mut instances = self.instances.0.lock();
        for _ in 0..BACKLOG {
            let Some(index) = instances.iter().position(|pipe| pipe.listen().0) else { break };
            // Clients take the instances in the order in which they were made.
            instances.push(Pipe::create(&self.name)?);
            let pipe = instances.remove(index);
            // A client that has ended already, or is another user's, is left out.
            if let Ok(client) = Process::client_of(&pipe)
                && let Ok(socket) = Socket::new(pipe, client)
            {
                return Ok(Some(socket));
            }
        }
        Ok(None)
    }

    /// Each accepted peer is of this user.
    pub(crate) fn admits(&self, _peer: &Socket) -> bool {
        true
    }
}

impl Socket {
    /// `None` if nothing takes the connection at present.
    pub(crate) fn connect(path: &Path) -> Result<Option<Self>> {
        let Some(name) = pipe_name(path) else { return Ok(None) };
        let pipe = match Pipe::open(&name) {
            Ok(handle) => Pipe::new(handle)?,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(IpcError::Denied.into());
            }
            // The exporter has gone, or all of its instances are taken.
            Err(_) => return Ok(None),
        };
        match Process::server_of(&pipe).map_err(io_failed("OpenProcess")) {
            Err(_) if pipe.is_hung_up() => Ok(None),
            server => Self::new(pipe, server?).map(Some),
        }
    }
}
