//! Where a socket is, and who may connect to it.

use std::ffi::OsStr;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf, is_separator};

use super::name::{file_name, name_of_file};
use crate::error::ipc::IpcError;
use crate::sys::endpoint::{MAX_PATH, is_served, private_directory};
use crate::sys::socket::io_failed;
use crate::{Error, Result};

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
    /// A socket in this user's private directory: `/tmp/cuda-gl-interop-UID`, or on Windows
    /// `%LOCALAPPDATA%\cuda-gl-interop`.
    ///
    /// A name is any text that is not empty. It never stands for a file of yours.
    pub fn name(name: impl Into<String>) -> Self {
        Self { place: Place::Name(name.into()), other_users: Vec::new() }
    }

    /// A socket at a path of up to 107 bytes, such as in a volume that containers share. On Windows
    /// it is a file that names the exporter's pipe, and its path may be longer.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self { place: Place::Path(path.into()), other_users: Vec::new() }
    }

    /// Reads an address that a user typed. It is a [`path`](Self::path) if it starts with `/`, `./`
    /// or `../` (on Windows also with `\` or a drive), and otherwise a [`name`](Self::name).
    pub fn parse(text: impl AsRef<OsStr>) -> Self {
        let text = text.as_ref();
        let is_path = |text: &str| {
            let after_dots = text.strip_prefix("..").or(text.strip_prefix('.')).unwrap_or(text);
            after_dots.starts_with(is_separator) || Path::new(text).is_absolute()
        };
        match text.to_str() {
            Some(name) if !is_path(name) => Self::name(name),
            _ => Self::path(text),
        }
    }

    /// Lets another user in, who can then read and write the shared memory. Needs a
    /// [`path`](Self::path), and Linux.
    #[must_use]
    pub fn allow_user(mut self, uid: u32) -> Self {
        self.other_users.push(uid);
        self
    }

    /// The socket's path, which is absolute so that changing directory does not move it.
    pub(super) fn resolve(&self) -> Result<PathBuf> {
        let path = match &self.place {
            Place::Name(name) => {
                if name.is_empty() {
                    return Err(Error::invalid("name", "it is empty"));
                } else if !self.other_users.is_empty() {
                    let problem = "other users cannot reach a name; use `Address::path`";
                    return Err(Error::invalid("address", problem));
                }
                private_directory()?.join(file_name(name))
            }
            Place::Path(path) => std::path::absolute(path)
                .ok()
                .filter(|path| !path.as_os_str().as_encoded_bytes().contains(&0))
                .ok_or_else(|| {
                    Error::invalid("path", format!("{path:?} is empty, or holds a NUL"))
                })?,
        };
        if path.as_os_str().len() > MAX_PATH {
            let problem = format!("{} is longer than a socket's {MAX_PATH} bytes", path.display());
            return Err(Error::invalid("path", problem));
        }
        Ok(path)
    }
}

/// The name or the path, as it was given.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Name(name) => name.fmt(f),
            Place::Path(path) => path.display().fmt(f),
        }
    }
}

/// Adds the path to the failure of a call that was given it.
pub(super) fn naming(path: &Path, error: Error) -> Error {
    match error {
        Error::Ipc(IpcError::Os { call: call @ ("bind" | "connect" | "CreateFile"), errno }) => {
            IpcError::BadPath { path: path.into(), call, errno }.into()
        }
        error => error,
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

/// The file names in the private directory that `which` accepts, each with its path.
pub(super) fn sockets(which: impl Fn(&str) -> bool) -> Result<Vec<(String, PathBuf)>> {
    let entries = fs::read_dir(private_directory()?).map_err(io_failed("opendir"))?;
    let named = entries
        .flatten()
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    Ok(named.filter(|(name, _)| which(name)).collect())
}

/// The names that this user's live exporters have, in order. One of more than 64 bytes is listed in
/// a shorter form, which leads to the same export.
pub fn names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (file, path) in sockets(|_| true)? {
        if let Some(name) = name_of_file(&file)
            && is_served(&path)?
        {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}
