//! Where a socket is, and who may connect to it.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::error::ipc::IpcError;
use crate::sys::socket::{self, io_failed};
use crate::{Error, Result};

const MAX_NAME: usize = 64;
/// What `sockaddr_un` holds.
pub(super) const MAX_PATH: usize = 107;

/// Where two processes meet. A `&str` converts to a [`name`](Self::name), and a `&Path` to a [`path`](Self::path).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    place: Place,
    pub(super) other_users: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Place {
    Name(String),
    Path(PathBuf),
}

impl Address {
    /// A socket in this user's private directory, `/tmp/cuda-gl-interop-UID`.
    ///
    /// A name has 1 to 64 ASCII letters, digits, `-`, `_` and `.`, and does not start with a dot.
    pub fn name(name: impl Into<String>) -> Self {
        Self { place: Place::Name(name.into()), other_users: Vec::new() }
    }

    /// A socket at a path of up to 107 bytes, such as in a volume that containers share.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self { place: Place::Path(path.into()), other_users: Vec::new() }
    }

    /// Lets another user in, who can then read and write the shared memory. Needs a [`path`](Self::path).
    #[must_use]
    pub fn allow_user(mut self, uid: u32) -> Self {
        self.other_users.push(uid);
        self
    }

    /// The socket's path, which is absolute so that changing directory does not move it.
    pub(super) fn resolve(&self) -> Result<PathBuf> {
        let path = match &self.place {
            Place::Name(name) => {
                Error::check_limit("the length of the name", name.len() as u64, MAX_NAME as u64)?;
                if !is_name(name) {
                    let problem = "use letters, digits, `-`, `_` and `.`, but no dot first";
                    return Err(Error::invalid("name", problem));
                } else if !self.other_users.is_empty() {
                    let problem = "other users cannot reach a name; use `Address::path`";
                    return Err(Error::invalid("address", problem));
                }
                private_directory()?.join(name)
            }
            Place::Path(path) => std::path::absolute(path)
                .ok()
                .filter(|path| !path.as_os_str().as_bytes().contains(&0))
                .ok_or_else(|| Error::invalid("path", "it is empty, or holds a NUL"))?,
        };
        let length = path.as_os_str().len() as u64;
        Error::check_limit("the length of the socket's path", length, MAX_PATH as u64)?;
        Ok(path)
    }
}

impl From<&str> for Address {
    fn from(name: &str) -> Self {
        Self::name(name)
    }
}

impl From<&String> for Address {
    fn from(name: &String) -> Self {
        Self::name(name)
    }
}

impl From<&Path> for Address {
    fn from(path: &Path) -> Self {
        Self::path(path)
    }
}

impl From<&PathBuf> for Address {
    fn from(path: &PathBuf) -> Self {
        Self::path(path)
    }
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(is_allowed)
}

/// Not under `XDG_RUNTIME_DIR`, which a service and a login of one user do not agree on.
pub(super) fn private_directory() -> Result<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    make_private(format!("/tmp/cuda-gl-interop-{uid}").into(), uid)
}

fn make_private(path: PathBuf, uid: u32) -> Result<PathBuf> {
    match DirBuilder::new().mode(0o700).create(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(io_failed("mkdir")(error)),
        _ => match fs::symlink_metadata(&path).map_err(io_failed("lstat"))? {
            found if found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0 => Ok(path),
            _ => Err(IpcError::UnsafeDirectory { path }.into()),
        },
    }
}

/// The file names in the private directory that `which` accepts, each with its path.
pub(super) fn sockets(which: impl Fn(&str) -> bool) -> Result<Vec<(String, PathBuf)>> {
    let entries = fs::read_dir(private_directory()?).map_err(io_failed("opendir"))?;
    let named = entries
        .flatten()
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    Ok(named.filter(|(name, _)| which(name)).collect())
}

/// The names that this user's live exporters have, in order.
pub fn names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (name, path) in sockets(is_name)? {
        if socket::is_served(&path)? {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_directory_that_others_can_reach_is_refused() {
        let (scratch, uid) = (tempfile::tempdir().unwrap(), rustix::process::geteuid().as_raw());
        let [private, link] = ["private", "link"].map(|name| scratch.path().join(name));
        let is_refused = |path: &Path, uid| {
            let made = make_private(path.into(), uid);
            matches!(made, Err(Error::Ipc(IpcError::UnsafeDirectory { .. })))
        };
        assert_eq!(make_private(private.clone(), uid).unwrap(), private);
        assert!(is_refused(&private, uid + 1));
        symlink(&private, &link).unwrap();
        assert!(is_refused(&link, uid));
        fs::set_permissions(&private, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(is_refused(&private, uid));
    }
}
