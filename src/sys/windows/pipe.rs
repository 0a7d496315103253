//! One end of a named pipe that carries whole messages. No call here waits for the other end.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ffi::CString;
use std::fs::OpenOptions;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use parking_lot::Mutex;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_PIPE_CONNECTED_STATE, FILE_PIPE_LOCAL_INFORMATION, FilePipeLocalInformation,
    NtQueryInformationFile,
};
use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, ERROR_OPERATION_ABORTED, GetLastError, HANDLE,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile, SECURITY_IDENTIFICATION, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeA, PIPE_READMODE_MESSAGE, PIPE_REJECT_REMOTE_CLIENTS,
    PIPE_TYPE_MESSAGE, PIPE_UNLIMITED_INSTANCES, PeekNamedPipe, SetNamedPipeHandleState,
};

use super::events::{Readiness, Waitable, Waitables};
use super::os_error::{code_of, io_failed};
use super::security::{check, only_this_user};
use crate::error::Result;

/// How many unread bytes may be on their way: enough for a whole ring of the longest messages.
const ROOM: u32 = 1 << 20;

/// The state of an operation that may outlast the call that started it.
struct Operation {
    /// The system writes to it until `is_over` is signalled.
    state: Box<UnsafeCell<OVERLAPPED>>,
    is_over: Arc<Waitable>,
}

// SAFETY: the only pointer in the state is the event's handle, which any thread may use.
unsafe impl Send for Operation {}

impl Operation {
    fn new() -> Result<Mutex<Self>> {
        let is_over = Arc::new(Waitable::event()?);
        is_over.set();
        Ok(Mutex::new(Self { state: Box::default(), is_over }))
    }

    /// Starts the next operation, once the last is over. Returns 0 or the call's error.
    fn start(&mut self, call: impl FnOnce(*mut OVERLAPPED) -> i32) -> u32 {
        *self.state.get_mut() = OVERLAPPED { hEvent: self.is_over.raw(), ..Default::default() };
        // SAFETY: a plain query.
        let code = if call(self.state.get()) == 0 { unsafe { GetLastError() } } else { 0 };
        // A call that fails at once leaves the event as it is.
        if code != ERROR_IO_PENDING {
            self.is_over.set();
        }
        code
    }

    fn cancel(&mut self, pipe: HANDLE) {
        // SAFETY: the state is only compared with those of pending operations.
        unsafe { CancelIoEx(pipe, self.state.get()) };
        self.is_over.wait();
    }
}

pub(super) struct Pipe {
    handle: OwnedHandle,
    /// Ends when a client comes, or once connected when a message does or the other end closes.
    watch: Mutex<Operation>,
    /// A read or write, which is over by the time its call returns.
    transfer: Mutex<Operation>,
}

impl Pipe {
    pub(super) fn new(handle: OwnedHandle) -> Result<Self> {
        Ok(Self { handle, watch: Operation::new()?, transfer: Operation::new()? })
    }

    /// A new instance of the pipe `name`, for one client of this user on this machine.
    pub(super) fn create(name: &str) -> Result<Self> {
        let create = || {
            let name = CString::new(name)?;
            let security = SECURITY_ATTRIBUTES {
                nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
                lpSecurityDescriptor: only_this_user()?,
                bInheritHandle: 0,
            };
            // SAFETY: the name ends with a NUL, and the handle is new.
            let handle = unsafe {
                HandleOrInvalid::from_raw_handle(CreateNamedPipeA(
                    name.as_ptr().cast(),
                    PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED,
                    PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS,
                    PIPE_UNLIMITED_INSTANCES,
                    ROOM,
                    ROOM,
                    0,
                    &security,
                ))
            };
            handle.try_into().map_err(|_| io::Error::last_os_error())
        };
        Self::new(create().map_err(io_failed("CreateNamedPipe"))?)
    }

    /// A client's handle to a free instance of the pipe `name`.
    pub(super) fn open(name: &str) -> io::Result<OwnedHandle> {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(FILE_FLAG_OVERLAPPED)
            // Otherwise the server could act as this user.
            .security_qos_flags(SECURITY_IDENTIFICATION)
            .open(name)?;
        let mode = PIPE_READMODE_MESSAGE;
        // SAFETY: the handle is open.
        check(unsafe { SetNamedPipeHandleState(file.as_raw_handle(), &mode, null(), null()) })?;
        Ok(file.into())
    }

    pub(super) fn handle(&self) -> &OwnedHandle {
        &self.handle
    }

    pub(super) fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    /// Goes on waiting for a client in the background. The event is signalled if one has come, or
    /// if the wait was ended with the thread that began it; only the first is `true`.
    pub(super) fn listen(&self) -> (bool, Arc<Waitable>) {
        let mut watch = self.watch.lock();
        // SAFETY: the state lives until the operation is over.
        let connect = |state| unsafe { ConnectNamedPipe(self.raw(), state) };
        let has_client = watch.is_over.is_signalled() && watch.start(connect) != ERROR_IO_PENDING;
        (has_client, watch.is_over.clone())
    }

    /// The size of the transfer, or `None` if it would have to wait.
    fn transfer(&self, call: impl FnOnce(*mut OVERLAPPED) -> i32) -> Result<Option<usize>, u32> {
        let mut transfer = self.transfer.lock();
        match transfer.start(call) {
            0 => {}
            ERROR_IO_PENDING => transfer.cancel(self.raw()),
            code => return Err(code),
        }
        let mut bytes = 0;
        // SAFETY: the operation is over.
        let result =
            unsafe { GetOverlappedResult(self.raw(), transfer.state.get(), &mut bytes, 0) };
        match check(result).map_err(|error| code_of(&error)) {
            Ok(()) => Ok(Some(bytes as usize)),
            Err(ERROR_OPERATION_ABORTED) => Ok(None),
            Err(code) => Err(code),
        }
    }

    /// Returns whether there was room for the message.
    pub(super) fn write(&self, message: &[u8]) -> Result<bool, u32> {
        let bytes = message.len() as u32;
        // SAFETY: the write is over when `transfer` returns.
        let write =
            |state| unsafe { WriteFile(self.raw(), message.as_ptr(), bytes, null_mut(), state) };
        Ok(self.transfer(write)?.is_some())
    }

    /// The length of the next message, if one is there.
    pub(super) fn read(&self, room: &mut [u8]) -> Result<Option<usize>, u32> {
        let mut unread = 0;
        // SAFETY: nothing is read. It is cheaper than a read that has to be cancelled.
        let peeked = unsafe {
            PeekNamedPipe(self.raw(), null_mut(), 0, null_mut(), &mut unread, null_mut())
        };
        check(peeked).map_err(|error| code_of(&error))?;
        if unread == 0 {
            return Ok(None);
        }
        let bytes = room.len() as u32;
        // SAFETY: the read is over when `transfer` returns.
        self.transfer(|state| unsafe {
            ReadFile(self.raw(), room.as_mut_ptr(), bytes, null_mut(), state)
        })
    }

    /// Whether the other end is closed, even if messages from it are still unread.
    pub(super) fn is_hung_up(&self) -> bool {
        let mut facts = FILE_PIPE_LOCAL_INFORMATION::default();
        // SAFETY: the structure is the one of that class, which is answered at once.
        let status = unsafe {
            NtQueryInformationFile(
                self.raw(),
                &mut Default::default(),
                (&raw mut facts).cast(),
                size_of_val(&facts) as u32,
                FilePipeLocalInformation,
            )
        };
        status < 0 || facts.NamedPipeState != FILE_PIPE_CONNECTED_STATE
    }
}

impl Readiness for Pipe {
    fn gather(&self, into: &mut Waitables) {
        let mut watch = self.watch.lock();
        // A read of no bytes ends when a message is there, and leaves that message in the pipe.
        if watch.is_over.is_signalled() {
            let nowhere = std::ptr::dangling_mut();
            // SAFETY: the state lives until the operation is over, and nothing is read.
            watch.start(|state| unsafe { ReadFile(self.raw(), nowhere, 0, null_mut(), state) });
        }
        into.push(watch.is_over.clone());
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.watch.lock().cancel(self.raw());
    }
}

impl std::fmt::Debug for Pipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pipe").field(&self.handle).finish()
    }
}
