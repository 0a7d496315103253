//! Peers that speak the protocol by hand, rightly and wrongly. The bytes here are those of
//! `docs/protocol.md`, and must keep working.

mod parts;

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use cuda_gl_interop::ipc::{ExportOptions, IpcBuffer, IpcError, IpcExport, IpcImport, Ticket};
use cuda_gl_interop::{Element, Error, Result, RowOrder, format::R32Ui};
use rustix::net::{self, sockopt::Timeout, *};

use super::{Compute, without_gl};
use crate::assert_error;
use crate::support::ipc::{Place, every, join, shape, while_serving};
use crate::support::{PATIENCE, cuda};

const MAGIC: u32 = u32::from_le_bytes(*b"CGLI");
/// The scalar code and size of `u32`.
const U32: [u32; 2] = [5, 4];
const HELLO: [u32; 4] = [1, MAGIC, 1, 2];

fn message(words: &[u32]) -> Vec<u8> {
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    bytes.resize(64, 0);
    bytes
}

fn gpu() -> [u32; 4] {
    bytemuck::cast(cuda().uuid().unwrap().bytes)
}

struct Raw(OwnedFd);

impl Raw {
    fn new() -> Self {
        Self(
            socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
                .unwrap(),
        )
    }

    fn connect(path: &Path) -> Self {
        let raw = Self::new();
        net::connect(&raw.0, &SocketAddrUnix::new(path).unwrap()).unwrap();
        raw
    }

    fn listen(path: &Path) -> Self {
        let raw = Self::new();
        net::bind(&raw.0, &SocketAddrUnix::new(path).unwrap()).unwrap();
        net::listen(&raw.0, 8).unwrap();
        raw
    }

    fn pair() -> (Self, Self) {
        let (one, two) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
                .unwrap();
        (Self(one), Self(two))
    }

    fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(8))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(
            descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(descriptors))
        );
        sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).unwrap();
    }

    /// No words once the other end has hung up.
    fn recv(&self) -> (Vec<u32>, Option<OwnedFd>) {
        sockopt::set_socket_timeout(&self.0, Timeout::Recv, Some(PATIENCE)).unwrap();
        rustix::fs::fcntl_setfl(&self.0, rustix::fs::OFlags::empty()).unwrap();
        let (mut words, mut space) =
            ([0u32; 2048], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let target = &mut [IoSliceMut::new(bytemuck::cast_slice_mut(&mut words))];
        let len = match recvmsg(&self.0, target, &mut control, RecvFlags::CMSG_CLOEXEC) {
            Err(rustix::io::Errno::CONNRESET) => 0,
            received => received.unwrap().bytes,
        };
        let descriptor = control.drain().find_map(|part| match part {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        (words[..len / 4].to_vec(), descriptor)
    }

    /// Joins as a reader of anything; gives the control socket, the welcome and the frame socket.
    fn join(export: &IpcExport<u32>, path: &Path) -> (Self, Vec<u32>, Self) {
        Self::greet(export, path, &HELLO)
    }

    fn greet<T: Element>(
        export: &IpcExport<T>,
        path: &Path,
        hello: &[u32],
    ) -> (Self, Vec<u32>, Self) {
        let control = Self::connect(path);
        control.send(&message(hello), &[]);
        let (welcome, frames) = while_serving(export, || control.recv());
        (control, welcome, Self(frames.unwrap()))
    }
}

#[test]
fn the_bytes_are_those_of_the_protocol_page() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let (control, welcome, frames) = Raw::join(&export, &place);
        assert_eq!(welcome, [&[2, MAGIC, 2, 0][..], &U32, &gpu(), &[1, 0, 0, 0, 0, 2]].concat());
        for (sequence, slot, is_new, kept) in [(1, 0, true, 1), (2, 1, true, 3), (3, 0, false, 3)] {
            let mut shape = shape(3, 2).with_format::<R32Ui>();
            shape.order = RowOrder::BottomFirst;
            compute.send(&mut export, shape);
            let (frame, memory) = frames.recv();
            assert_eq!(
                (&frame[..4], &frame[7..]),
                (&[3, slot, sequence, 0][..], &[0, 3, 2, 0x8236, 1, kept, 0, 0, 0][..])
            );
            assert_eq!((memory.is_some(), frame[6] >= 24), (is_new, is_new));
            control.send(&message(&[4, slot]), &[]);
        }

        let other = Place::new();
        let buffer = IpcBuffer::<u32>::create_at(&cuda(), 5, &*other).unwrap();
        let ticket = buffer.ticket().to_bytes();
        assert_eq!(
            ticket[..40],
            message(&[&[MAGIC, 1][..], &U32, &gpu(), &[20, 0]].concat())[..40]
        );
        assert_eq!(
            ticket[56..].split(|&byte| byte == 0).next().unwrap(),
            other.as_os_str().as_encoded_bytes()
        );
        assert_eq!(&Ticket::from_bytes(&ticket).unwrap(), buffer.ticket());
    });
}

#[test]
fn bad_readers_are_dropped_and_the_good_one_never_notices() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let (mut good, file) = (join(&export, &place), tempfile::tempfile().unwrap());
        let mut carry_on = |export: &mut IpcExport<u32>| {
            assert_eq!(compute.send(export, shape(9, 9)), compute.next(&mut good).unwrap());
            assert_eq!(export.readers(), 1);
        };
        let hello = message(&HELLO);
        let greetings = [
            (message(&[1, MAGIC, 1, 0]), Some(1)),
            (message(&[1, MAGIC, 1, 1]), Some(1)),
            (message(&[1, MAGIC, 2]), Some(1)),
            ([&message(&[1, MAGIC, 2])[..], &[0; 200]].concat(), Some(1)),
            (message(&[1, MAGIC, 1, 2, 9, 4]), Some(2)),
            (message(&[1, MAGIC, 1, 2, 0, 0, 0xbad]), Some(2)),
            (message(&[1, MAGIC, 1, 2, 0, 0, 0, 0, 0, 0, 0x5ec]), Some(3)),
            (message(&[1, 0, 1]), None),
            (message(&[4, 0]), None),
            (hello[..63].to_vec(), None),
            ([&hello[..], &[0; 60_000]].concat(), None),
            (Vec::new(), None),
        ];
        for (bytes, status) in greetings {
            let peer = Raw::connect(&place);
            peer.send(&bytes, &[file.as_fd(); 3]);
            let (answer, descriptor) = while_serving(&export, || peer.recv());
            assert_eq!((answer.get(3).copied(), descriptor.is_some()), (status, false));
            assert!(peer.recv().0.is_empty());
            carry_on(&mut export);
        }
        for bytes in
            [message(&[4, 77]), message(&[4, u32::MAX]), hello, message(&[99]), vec![4, 0, 0, 0]]
        {
            let (control, _, _frames) = Raw::join(&export, &place);
            control.send(&bytes, &[file.as_fd()]);
            assert!(while_serving(&export, || control.recv()).0.is_empty());
            carry_on(&mut export);
        }

        let silent: Vec<_> = (0..40).map(|_| Raw::connect(&place)).collect();
        carry_on(&mut export);
        drop(join(&export, &place));
        while_serving(&export, || assert!(silent.iter().all(|peer| peer.recv().0.is_empty())));
        carry_on(&mut export);
    });
}

#[test]
fn the_frames_of_a_dropped_reader_are_never_written_again() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let (control, _, frames) = Raw::join(&export, &place);
        compute.send(&mut export, shape(4, 4));
        let (frame, memory) = frames.recv();
        control.send(&message(&[99]), &[]);
        (0..4).for_each(|_| _ = compute.send(&mut export, shape(4, 4)));
        assert!(export.flush(PATIENCE).unwrap() && export.readers() == 0);

        let (mut import, relay, _control) = meet(&welcome(2, 0, gpu()), true).unwrap();
        relay.send(&message(&frame), &[memory.unwrap().as_fd()]);
        assert_eq!(compute.next(&mut import).unwrap(), 1);
    });
}

/// Connects to an exporter that answers so; gives the import, the frame socket and the control socket.
fn meet(welcome: &[u8], has_frames: bool) -> Result<(IpcImport<u32>, Raw, Raw)> {
    let place = Place::new();
    let (listener, (frames, theirs)) = (Raw::listen(&place), Raw::pair());
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| IpcImport::connect(&cuda(), &*place, PATIENCE));
        let control = Raw(net::accept(&listener.0).unwrap());
        assert_eq!(control.recv().0, [&[1, MAGIC, 1, 2][..], &U32, &gpu(), &[0; 6]].concat());
        control.send(welcome, &[theirs.0.as_fd()][..usize::from(has_frames)]);
        reader.join().unwrap().map(|import| (import, frames, control))
    })
}

fn welcome(version: u32, status: u32, gpu: [u32; 4]) -> Vec<u8> {
    message(&[&[2, MAGIC, version, status][..], &U32, &gpu, &[1]].concat())
}

#[test]
fn a_bad_welcome_is_a_typed_error() {
    without_gl(|_| {
        assert_error!(
            meet(&welcome(3, 1, gpu()), false),
            Error::Ipc(IpcError::WrongVersion { ours: 2, theirs: 3, .. })
        );
        for status in [0, 2] {
            assert_error!(
                meet(&welcome(1, status, gpu()), true),
                Error::Ipc(IpcError::WrongVersion { ours: 2, theirs: 1, .. })
            );
            assert_error!(
                meet(&welcome(2, status, [1; 4]), true),
                Error::Ipc(IpcError::WrongGpu { .. })
            );
        }
        assert_error!(meet(&welcome(2, 3, [0; 4]), false), Error::Ipc(IpcError::Denied));
        let good = welcome(2, 0, gpu());
        for (bytes, has_frames) in [
            (&good[..], false),
            (&good[..40], true),
            (&welcome(2, 9, gpu()), true),
            (&message(&[4]), true),
        ] {
            assert_error!(meet(bytes, has_frames), Error::Ipc(IpcError::Protocol(_)));
        }
    });
}

/// A real allocation whose first 16 words are frame 1, and its size.
fn real_memory(compute: &Compute) -> (OwnedFd, u32) {
    let place = Place::new();
    let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
    let (_control, _, frames) = Raw::join(&export, &place);
    compute.send(&mut export, shape(4, 4));
    let (frame, memory) = frames.recv();
    (memory.unwrap(), frame[6])
}

#[test]
fn a_bad_frame_is_a_typed_error_and_never_a_bad_pointer() {
    without_gl(|compute| {
        let ((memory, bytes), file) = (real_memory(compute), tempfile::tempfile().unwrap());
        let frame = |slot, sequence, bytes, width, height| {
            message(&[3, slot, sequence, 0, 0, 0, bytes, 0, width, height, 0, 0, 1])
        };
        let after_a_good_frame = |next: &[u8], descriptors: &[BorrowedFd<'_>]| {
            let (mut import, frames, _control) = meet(&welcome(2, 0, gpu()), true).unwrap();
            frames.send(&frame(0, 1, bytes, 4, 4), &[memory.as_fd(), file.as_fd(), file.as_fd()]);
            assert_eq!(compute.next(&mut import).unwrap(), 1);
            frames.send(next, descriptors);
            let first = import.recv(&compute.stream, PATIENCE).map(drop);
            assert!(!matches!(import.try_recv(&compute.stream), Ok(Some(_))));
            first
        };
        let with_memory = [
            frame(1, 2, bytes, bytes / 4 + 1, 1),
            frame(1, 2, bytes, u32::MAX, u32::MAX),
            frame(1, 2, bytes, 0, 4),
            frame(128, 2, bytes, 4, 4),
            frame(1, 1, bytes, 4, 4),
            message(&[3, 1, 2, 0, 0, 0, 0, 17, 4, 4]),
            frame(1, 2, bytes, 4, 4)[..60].to_vec(),
            [frame(1, 2, bytes, 4, 4), vec![0; 9000]].concat(),
            message(&[5]),
            message(&[2, MAGIC, 7]),
        ];
        for next in with_memory {
            assert_error!(
                after_a_good_frame(&next, &[memory.as_fd()]),
                Error::Ipc(IpcError::Protocol(_))
            );
        }
        for next in [frame(1, 2, 0, 4, 4), frame(0, 2, bytes, 4, 4), frame(0, 2, 0, bytes, 1)] {
            assert_error!(after_a_good_frame(&next, &[]), Error::Ipc(IpcError::Protocol(_)));
        }
        // Only the driver can tell that these are not what the message says.
        for (claimed, descriptor) in
            [(bytes, file.as_fd()), (2 * bytes, memory.as_fd()), (64, memory.as_fd())]
        {
            assert_error!(
                after_a_good_frame(&frame(1, 2, claimed, 4, 4), &[descriptor]),
                Error::Cuda { .. }
            );
        }
    });
}
