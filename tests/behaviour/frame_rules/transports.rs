//! Both transports behind one face, so that a rule is written once.

use cuda_gl_interop::channel::ChannelOptions;
use cuda_gl_interop::channel::{CudaReceiver, GlSender, Policy, gl_to_cuda_planes};
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcImport};
use cuda_gl_interop::{Attachment, FrameLayout, Planes, Result};

use crate::support::ipc::Place;
use crate::support::{PATIENCE, Rig, cuda, each_channel_route};

/// What GL fills a plane from.
#[derive(Clone, Copy)]
pub enum Filling<'a> {
    Host(&'a [u8]),
    Attachment(Attachment),
}

#[allow(clippy::large_enum_variant)]
pub enum Writer {
    Channel(GlSender<Planes>),
    Export(GlExport, FrameLayout, #[allow(dead_code)] Place),
}

#[allow(clippy::large_enum_variant)]
pub enum Reader {
    Channel(CudaReceiver<Planes>),
    Import(IpcImport),
}

/// Runs a test with frames from GL to CUDA, through three slots, on each route and transport.
pub fn each_transport(layout: &FrameLayout, policy: Policy, test: impl Fn(&Rig, Writer, Reader)) {
    each_channel_route(|rig| {
        let options = ChannelOptions::new().policy(policy).slots(3);
        let (sender, receiver) = gl_to_cuda_planes(rig, layout, options).unwrap();
        test(rig, Writer::Channel(sender), Reader::Channel(receiver));

        let place = Place::new();
        let export = GlExport::new(rig, &*place, ExportOptions::new().policy(policy)).unwrap();
        let import = IpcImport::new(&cuda(), &*place).unwrap();
        test(rig, Writer::Export(export, layout.clone(), place), Reader::Import(import));
    });
}

macro_rules! fill_planes {
    ($slot:ident, $planes:expr) => {
        for (name, filling) in $planes {
            match *filling {
                Filling::Host(bytes) => $slot.write_plane(name, bytes)?,
                Filling::Attachment(attachment) => $slot.capture_into(name, attachment)?,
            }
        }
    };
}

impl Writer {
    pub fn publish(&mut self, planes: &[(&str, Filling<'_>)]) -> Result<u64> {
        match self {
            Self::Channel(sender) => {
                let mut slot = sender.acquire(PATIENCE)?;
                fill_planes!(slot, planes);
                slot.publish(())
            }
            Self::Export(export, layout, _) => {
                let mut slot = export.acquire_planes(layout, PATIENCE)?;
                fill_planes!(slot, planes);
                slot.publish()
            }
        }
    }
}

impl Reader {
    /// The bytes of the next frame's planes.
    pub fn recv<const N: usize>(&mut self, names: [&str; N]) -> [Vec<u8>; N] {
        let stream = cuda().new_stream().unwrap();
        match self {
            Self::Channel(receiver) => {
                let frame = receiver.recv(&stream, PATIENCE).unwrap();
                names.map(|name| stream.clone_dtoh(&frame.plane::<u8>(name).unwrap()).unwrap())
            }
            Self::Import(import) => {
                let frame = import.recv(&stream, PATIENCE).unwrap();
                names.map(|name| stream.clone_dtoh(&frame.plane::<u8>(name).unwrap()).unwrap())
            }
        }
    }
}
