//! Planes, metadata and leaving, by hand.

use std::os::fd::AsFd;

use cuda_gl_interop::ipc::{ExportOptions, IpcError, IpcExport};
use cuda_gl_interop::{Error, FrameLayout, RowOrder, Scalar, TensorLayout};

use super::{HELLO, MAGIC, Raw, U32, gpu, meet, message, real_memory, welcome};
use crate::assert_error;
use crate::ipc::{Compute, without_gl};
use crate::support::ipc::{Place, every, join, while_serving};
use crate::support::{PATIENCE, cuda};

fn plane(name: &[u8], [scalar, order, rank]: [u32; 3], shape: &[u64]) -> Vec<u8> {
    let mut bytes = name.to_vec();
    bytes.resize(64, 0);
    bytes.extend([scalar, order, rank, 0].map(u32::to_le_bytes).as_flattened());
    bytes.extend(shape.iter().flat_map(|size| size.to_le_bytes()));
    bytes.resize(144, 0);
    bytes
}

fn parts(planes: &[Vec<u8>], metadata: &[u8]) -> Vec<u8> {
    let counts = [planes.len() as u32, metadata.len() as u32].map(u32::to_le_bytes);
    [counts.as_flattened(), &planes.concat(), metadata].concat()
}

fn publish<T: cuda_gl_interop::Element>(compute: &Compute, export: &mut IpcExport<T>) {
    let ids =
        TensorLayout::new(Scalar::U32, &[2, 3]).unwrap().with_row_order(RowOrder::BottomFirst);
    let layout =
        FrameLayout::new([("ids", ids), ("pose", TensorLayout::new(Scalar::F16, &[7]).unwrap())]);
    let mut slot = export.acquire_planes(&layout.unwrap(), &compute.stream, PATIENCE).unwrap();
    slot.set_metadata(b"time").and_then(|()| slot.publish()).unwrap();
}

#[test]
fn the_bytes_are_those_of_the_protocol_page() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(5)).unwrap();
        // A later reader is answered in the newest version that we have.
        let (_control, welcome, frames) = Raw::greet(&export, &place, &[1, MAGIC, 1, 9]);
        assert_eq!(welcome, [&[2, MAGIC, 2, 0][..], &U32, &gpu(), &[1, 0, 0, 0, 0, 5]].concat());
        publish(compute, &mut export);
        let frame = frames.recv().0;
        assert_eq!(frame[8..16], [3, 2, 0, 1, 1, 0, 0, 0]);
        let planes = [plane(b"ids", [5, 1, 2], &[2, 3]), plane(b"pose", [11, 2, 1], &[7])];
        assert_eq!(bytemuck::cast_slice::<_, u8>(&frame[16..]), parts(&planes, b"time"));
    });
}

#[test]
fn a_reader_of_version_1_is_told_to_update() {
    without_gl(|_| {
        let place = Place::new();
        let export: IpcExport = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let old = Raw::connect(&place);
        old.send(&message(&[1, MAGIC, 1]), &[]);
        assert_eq!(while_serving(&export, || old.recv()).0[..4], [2, MAGIC, 2, 1]);
        let (_, welcome, _) = Raw::greet(&export, &place, &HELLO);
        assert_eq!((&welcome[2..6], welcome[15]), (&[2, 0, 0, 0][..], 8));
    });
}

#[test]
fn booleans_are_bytes_with_a_flag_that_a_reader_may_ignore() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export: IpcExport = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let (_control, _, frames) = Raw::greet(&export, &place, &HELLO);
        let mut import = join(&export, &place);
        let mask = TensorLayout::new(Scalar::Bool, &[4]).unwrap();
        let bytes = compute.stream.clone_htod(&[1u8, 0, 0, 1]).unwrap();
        export.publish_tensor(&bytes, &mask, &compute.stream, PATIENCE).unwrap();

        let mut flagged = plane(b"data", [1, 2, 1], &[4]);
        flagged[76] = 1;
        assert_eq!(bytemuck::cast_slice::<_, u8>(&frames.recv().0[16..]), parts(&[flagged], b""));
        let frame = import.recv(&compute.stream, PATIENCE).unwrap();
        assert_eq!(frame.layout().planes()[0].layout(), &mask);
        let received = frame.plane::<u8>("data").unwrap();
        assert_eq!(compute.stream.clone_dtoh(&received).unwrap(), [1, 0, 0, 1]);
    });
}

#[test]
fn a_reader_can_leave_once() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
        let (control, _, _frames) = Raw::greet(&export, &place, &HELLO);
        (0..2).for_each(|_| publish(compute, &mut export));
        assert!(export.flush(PATIENCE).unwrap());
        let leave = message(&[6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1 << 1]);
        control.send(&leave, &[]);
        assert_eq!(export.readers(), 1);
        (0..3).for_each(|_| publish(compute, &mut export));
        control.send(&message(&[4, 1]), &[]);
        assert_eq!(export.readers(), 1);
        control.send(&leave, &[]);
        assert_eq!(export.readers(), 0);
    });
}

#[test]
fn a_peer_past_a_limit_is_refused_at_once() {
    without_gl(|compute| {
        let (memory, bytes) = real_memory(compute);
        let receive = |parts: &[u8]| {
            let (mut import, frames, _control) = meet(&welcome(2, 0, gpu()), true).unwrap();
            let head = message(&[3, 0, 1, 0, 0, 0, bytes, 0, 4, 4, 0, 0, 1]);
            frames.send(&[&head, parts].concat(), &[memory.as_fd()]);
            import
                .recv(&compute.stream, PATIENCE)
                .map(|frame| (frame.len(), frame.metadata().len()))
        };
        let word = |name: u8| plane(&[b'a' + name], [5, 2, 1], &[1]);
        let words = |count| (0..count).map(word).collect::<Vec<_>>();
        assert_eq!(receive(&parts(&words(16), &[0; 4096])).unwrap(), (1, 4096));
        assert_eq!(receive(&parts(&[], b"pose")).unwrap(), (16, 4));
        for (parts, problem) in [
            (parts(&words(17), b""), "16 planes"),
            (parts(&[], &[0; 4097]), "4096 bytes"),
            (parts(&words(16), &[0; 9000]), "above the limit"),
            (parts(&words(2), b"pose")[..200].to_vec(), "length"),
            (vec![0; 7], "cut off"),
            (parts(&[plane(b"a", [5, 2, 9], &[1; 8])], b""), "8 dimensions"),
            (parts(&[plane(b"a", [13, 2, 1], &[1])], b""), "scalar"),
            (parts(&[plane(b"a", [5, 3, 1], &[1])], b""), "no known value"),
            (parts(&[plane(b"a", [5, 2, 2], &[4, 0])], b""), "impossible shape"),
            (parts(&[plane(b"a", [5, 2, 2], &[1 << 32; 2])], b""), "impossible shape"),
            (parts(&[plane(b"a", [5, 2, 2], &[1 << 20; 2])], b""), "too large"),
            (parts(&[plane(&[0xff], [5, 2, 1], &[1])], b""), "UTF-8"),
            (parts(&[plane(b"", [5, 2, 1], &[1])], b""), "names"),
            (parts(&[word(0), word(0)], b""), "names"),
            (
                parts(&[word(1), plane(b"a", [1, 2, 1], &[u64::from(bytes) - 255])], b""),
                "larger than its memory",
            ),
        ] {
            let text = assert_error!(receive(&parts), Error::Ipc(IpcError::Protocol(_)));
            assert!(text.contains(problem), "{text}");
        }
    });
}
