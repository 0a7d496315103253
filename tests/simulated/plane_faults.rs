//! The sweep of failures, over frames with planes that their readers keep.

use cuda_gl_interop::channel::{ChannelOptions, Policy, cuda_to_gl_planes, gl_to_cuda_planes};
use cuda_gl_interop::cudarc::driver::{DevicePtr, DeviceRepr};
use cuda_gl_interop::format::R32F;
use cuda_gl_interop::ipc::{GlExport, IpcExport, IpcFrame, IpcImport};
use cuda_gl_interop::{Attachment, FrameLayout, RowOrder, Scalar, TensorLayout};

use crate::support::ipc::{Place, every, try_join};
use crate::support::{PATIENCE, Rig, cuda, eventually};
use crate::sweep::{column, persist, sweep, upload};

/// The colour and the depth of `column`, top first.
const COLUMN: [f32; 2] = [0.5, 0.25];

fn layout(ids: usize) -> FrameLayout {
    let column = TensorLayout::new(Scalar::F32, &[2, 1]).unwrap();
    let column = column.with_row_order(RowOrder::TopFirst);
    let ids = TensorLayout::new(Scalar::U8, &[ids]).unwrap();
    FrameLayout::new([("color", column), ("ids", ids), ("depth", column)]).unwrap()
}

fn options() -> ChannelOptions {
    ChannelOptions::new().policy(Policy::Every).slots(3)
}

fn download<T: DeviceRepr>(rig: &Rig, plane: impl DevicePtr<T>) -> Vec<T> {
    persist(|| Ok(rig.stream.clone_dtoh(&plane)?))
}

fn receive(rig: &Rig, import: &mut IpcImport) -> IpcFrame<'static> {
    persist(|| import.recv(&rig.stream, PATIENCE).map(IpcFrame::keep))
}

#[test]
fn a_channel_to_gl() {
    sweep(|rig| {
        let (mut sender, mut receiver) =
            persist(|| cuda_to_gl_planes::<()>(rig, &layout(1), options()));
        let mut kept = None;
        for stamp in 1..=4 {
            eventually(|| {
                assert!(persist(|| receiver.try_recv().map(|frame| frame.is_none())));
                persist(|| {
                    let Some(mut slot) = sender.try_acquire(&rig.stream)? else { return Ok(None) };
                    for mut plane in slot.planes_mut(["color", "ids", "depth"])? {
                        upload(rig, &mut plane, stamp)?;
                    }
                    slot.publish(()).map(Some)
                })
            });
            persist(|| receiver.set_layout(&layout(300)));
            let mut frame =
                eventually(|| persist(|| Ok(receiver.try_recv()?.map(|frame| frame.keep()))));
            persist(|| frame.plane_texture::<R32F>("depth"));
            for (frame, stamp) in kept.replace((frame, stamp)).iter().chain(&kept) {
                assert_eq!(persist(|| frame.read_plane::<u8>("depth")), [*stamp; 8]);
            }
        }
        drop((sender, receiver));
    });
}

#[test]
fn a_channel_to_cuda() {
    sweep(|rig| {
        let scene = column(rig);
        let (mut sender, mut receiver) =
            persist(|| gl_to_cuda_planes::<()>(rig, &layout(1), options()));
        let mut kept = Vec::new();
        for stamp in 1..=4u8 {
            eventually(|| {
                persist(|| {
                    let Some(mut slot) = sender.try_acquire()? else { return Ok(None) };
                    slot.capture_plane::<R32F>("color", Attachment::color(scene, 0))?;
                    slot.capture_plane::<R32F>("depth", Attachment::depth(scene))?;
                    slot.write_plane("ids", &[stamp])?;
                    slot.publish(()).map(Some)
                })
            });
            assert!(persist(|| sender.flush(PATIENCE)));
            kept.truncate(1);
            kept.push(persist(|| Ok(receiver.recv(&rig.stream, PATIENCE)?.keep())));
        }
        drop((sender, receiver));
        for (frame, stamp) in kept.iter().zip([1, 4]) {
            let [color, depth] =
                ["color", "depth"].map(|name| download(rig, frame.plane::<f32>(name).unwrap()));
            assert_eq!([color, depth], [COLUMN; 2]);
            assert_eq!(download(rig, frame.plane::<u8>("ids").unwrap()), [stamp]);
        }
    });
}

#[test]
fn an_export_with_a_serving_thread() {
    sweep(|rig| {
        let (place, options) = (Place::new(), every(3));
        let mut export: IpcExport = persist(|| IpcExport::new(&cuda(), &*place, options));
        let mut import = persist(|| IpcImport::connect(&cuda(), &*place, PATIENCE));
        let mut kept = Vec::new();
        for (stamp, ids) in (1..).zip([1, 300, 1, 1 << 17]) {
            persist(|| {
                let mut slot = export.acquire_planes(&layout(ids), &rig.stream, PATIENCE)?;
                upload(rig, &mut slot.plane_mut::<f32>("depth")?, stamp)?;
                slot.set_metadata(&[stamp]).and_then(|()| slot.publish())
            });
            kept.truncate(1);
            kept.push(receive(rig, &mut import));
        }
        drop((import, export));
        for (frame, stamp) in kept.iter().zip([1, 4]) {
            assert_eq!((frame.sequence(), frame.metadata()), (stamp.into(), &[stamp][..]));
            assert_eq!(download(rig, frame.plane::<u8>("depth").unwrap()), [stamp; 8]);
        }
    });
}

#[test]
fn a_gl_export() {
    sweep(|rig| {
        let (place, scene) = (Place::new(), column(rig));
        // Its kernels keep an event for each of the last streams, which would count as a leak.
        let interop = persist(|| rig.builder.clone().build_on(&rig.context));
        let mut export: GlExport = persist(|| GlExport::new(&interop, &*place, every(2)));
        let mut import = persist(|| try_join(&export, &place));
        let mut kept = Vec::new();
        for (stamp, ids) in (1..).zip([1, 1, 300]) {
            persist(|| {
                let mut slot = export.acquire_planes(&layout(ids), PATIENCE)?;
                slot.capture_plane::<R32F>("color", Attachment::color(scene, 0))?;
                slot.capture_plane::<R32F>("depth", Attachment::depth(scene))?;
                slot.write_plane::<u8>("ids", &vec![stamp; ids])?;
                slot.publish()
            });
            assert!(persist(|| export.flush(PATIENCE)));
            kept.push(receive(rig, &mut import));
            for (frame, stamp) in kept.iter().rev().zip([stamp, 1]) {
                let [color, depth] =
                    ["color", "depth"].map(|name| download(rig, frame.plane::<f32>(name).unwrap()));
                assert_eq!([color, depth], [COLUMN; 2]);
                assert_eq!(download(rig, frame.plane::<u8>("ids").unwrap())[0], stamp);
            }
            kept.truncate(1);
        }
    });
}
