//! What can reach GL stays on its thread.
//!
//! rustc explains a failed `Send` bound by listing private fields, so a real `thread::spawn` would
//! tie the expected output to them. `Probe` asks the same question and answers with a type.

use cuda_gl_interop::channel::{CudaFrame, CudaReceiver, CudaSender, GlFrame, GlReceiver, GlSender};
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::ipc::{GlExport, IpcBuffer, IpcExport, IpcFrame, IpcImport};
use cuda_gl_interop::{
    BoundBuffer, ImageView, Interop, MappedGuard, MappedImage, OwnedGuard, RegisteredBuffer,
    RegisteredImage, SharedBuffer, SharedGuard, SurfaceObject, TargetViews, ViewMut,
};

struct Probe<T>(T);
struct Sent;
struct NotSend;

impl<T: Send> Probe<T> {
    const SEND: Sent = Sent;
}

/// Chosen only where the inherent constant does not apply.
trait Otherwise {
    const SEND: NotSend = NotSend;
}

impl<T> Otherwise for Probe<T> {}

fn these_may_go() {
    let _: Sent = Probe::<CudaSender<u32>>::SEND;
    let _: Sent = Probe::<CudaReceiver<u32>>::SEND;
    let _: Sent = Probe::<ViewMut<u32>>::SEND;
    let _: Sent = Probe::<SurfaceObject>::SEND;
    let _: Sent = Probe::<(CudaFrame<u32>, IpcFrame)>::SEND;
    let _: Sent = Probe::<(IpcExport<u32>, IpcImport<u32>, IpcBuffer<u32>)>::SEND;
}

fn these_may_not() {
    let _: Sent = Probe::<Interop>::SEND;
    let _: Sent = Probe::<&Interop>::SEND;
    let _: Sent = Probe::<RegisteredBuffer<u32>>::SEND;
    let _: Sent = Probe::<&RegisteredBuffer<u32>>::SEND;
    let _: Sent = Probe::<RegisteredImage<Rgba8>>::SEND;
    let _: Sent = Probe::<SharedBuffer<u32>>::SEND;
    let _: Sent = Probe::<MappedGuard<u32>>::SEND;
    let _: Sent = Probe::<MappedImage<Rgba8>>::SEND;
    let _: Sent = Probe::<BoundBuffer>::SEND;
    let _: Sent = Probe::<GlSender<u32>>::SEND;
    let _: Sent = Probe::<GlReceiver<u32>>::SEND;
    let _: Sent = Probe::<GlFrame<u32>>::SEND;
    let _: Sent = Probe::<GlExport<u32>>::SEND;
    // Either end may drop a frame's value.
    let _: Sent = Probe::<CudaSender<u32, std::rc::Rc<()>>>::SEND;
    // Dropping each of these calls GL.
    let _: Sent = Probe::<SharedGuard<u32>>::SEND;
    let _: Sent = Probe::<ImageView<Rgba8>>::SEND;
    let _: Sent = Probe::<TargetViews<Rgba8>>::SEND;
    let _: Sent = Probe::<OwnedGuard>::SEND;
}

fn main() {}
