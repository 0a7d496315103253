//! One allocation, opened from a ticket.

use cuda_gl_interop::Error;
use cuda_gl_interop::ipc::{IpcBuffer, IpcError, Ticket};

use super::{BRIEF, Peer, without_gl};
use crate::support::ipc::Place;
use crate::support::{PATIENCE, cuda, pattern};
use crate::{assert_error, fill};

#[test]
fn two_processes_take_turns_until_one_is_killed() {
    without_gl(|compute| {
        let (file, stream, other) = (Place::new(), &compute.stream, cuda().new_stream().unwrap());
        let mut buffer = IpcBuffer::<u32>::create(&cuda(), 5000).unwrap();
        std::fs::write(&*file, buffer.ticket().to_bytes()).unwrap();
        assert_eq!(stream.clone_dtoh(&buffer.turn(stream, PATIENCE).unwrap()).unwrap(), [0; 5000]);
        assert_error!(buffer.pass(BRIEF), Error::TimedOut);
        let peer = Peer::start("take turns", &file);
        for stamp in (1..40).step_by(2) {
            let mut memory = buffer.turn(stream, PATIENCE).unwrap();
            fill!(compute.kernels, other, memory, stamp, 500);
            buffer.pass(PATIENCE).unwrap();
            assert_error!(buffer.pass(PATIENCE), Error::InvalidArgument { .. });
            let memory = buffer.turn(stream, PATIENCE).unwrap();
            assert_eq!(stream.clone_dtoh(&memory).unwrap(), pattern(5000, stamp + 1));
        }
        drop(peer);
        assert_error!(buffer.pass(PATIENCE), Error::Disconnected { .. });
        assert_eq!(
            stream.clone_dtoh(&buffer.turn(stream, BRIEF).unwrap()).unwrap(),
            pattern(5000, 40)
        );
    });
}

#[test]
fn a_ticket_opens_once_and_the_memory_outlives_its_creator() {
    without_gl(|compute| {
        let stream = &compute.stream;
        let mut first = IpcBuffer::<u32>::create(&cuda(), 3).unwrap();
        let ticket = first.ticket().clone();
        // Each of these looks whether the first is stale.
        (0..140).for_each(|_| drop(IpcBuffer::<u8>::create(&cuda(), 1).unwrap()));
        assert_error!(
            IpcBuffer::<f32>::open(&cuda(), &ticket),
            Error::Ipc(IpcError::WrongElement { .. })
        );
        let altered = |index: usize| {
            let mut bytes = ticket.to_bytes();
            bytes[index] ^= 1;
            IpcBuffer::<u32>::open(&cuda(), &Ticket::from_bytes(&bytes)?)
        };
        assert_error!(altered(0), Error::InvalidArgument { .. });
        assert_error!(altered(5), Error::Ipc(IpcError::WrongVersion { .. }));
        assert_error!(altered(16), Error::Ipc(IpcError::WrongGpu { .. }));
        assert_error!(altered(32), Error::InvalidArgument { .. });
        assert_error!(Ticket::from_bytes(&ticket.to_bytes()[..191]), Error::InvalidArgument { .. });

        let (mut guesser, mut second) =
            (altered(40).unwrap(), IpcBuffer::<u32>::open(&cuda(), &ticket).unwrap());
        assert_error!(second.turn(stream, BRIEF), Error::TimedOut);
        stream.memcpy_htod(&[1, 2, 3], &mut first.turn(stream, BRIEF).unwrap()).unwrap();
        first.pass(PATIENCE).unwrap();
        assert_error!(guesser.turn(stream, PATIENCE), Error::Ipc(IpcError::Denied));
        assert_error!(
            IpcBuffer::<u32>::open(&cuda(), &ticket),
            Error::Ipc(IpcError::NotFound { .. })
        );
        drop(first);
        assert_eq!(stream.clone_dtoh(&second.turn(stream, PATIENCE).unwrap()).unwrap(), [1, 2, 3]);
        assert_error!(second.pass(PATIENCE), Error::Disconnected { .. });
    });
}

#[test]
fn a_peer_that_leaves_on_its_turn_ends_the_wait() {
    without_gl(|compute| {
        let mut first = IpcBuffer::<u8>::create(&cuda(), 1).unwrap();
        let second = IpcBuffer::<u8>::open(&cuda(), first.ticket()).unwrap();
        first.pass(PATIENCE).unwrap();
        drop(second);
        assert_error!(first.turn(&compute.stream, PATIENCE), Error::Disconnected { .. });
    });
}

#[test]
fn no_mutation_of_a_ticket_panics() {
    without_gl(|_| {
        let good = IpcBuffer::<u32>::create(&cuda(), 3).unwrap().ticket().to_bytes();
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..100_000 {
            let mut bytes = good;
            (0..3).for_each(|_| {
                bytes[random.usize(..Ticket::BYTES)] = [0, 0xff, random.u8(..)][random.usize(..3)]
            });
            if let Ok(ticket) = Ticket::from_bytes(&bytes) {
                assert_eq!(Ticket::from_bytes(&ticket.to_bytes()).unwrap(), ticket);
            }
        }
    });
}
