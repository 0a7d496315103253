//! A writer's last frame arrives, whatever its reader was doing when the writer went.

use cuda_gl_interop::Error;
use cuda_gl_interop::channel::{self, ChannelOptions};
use cuda_gl_interop::ipc::{GlExport, IpcExport};

use crate::assert_error;
use crate::support::gl::{DESKTOP, OwnContext};
use crate::support::ipc::{Place, every, join, shape};
use crate::support::{PATIENCE, builder, cuda, each_channel_route, exclusive, routes};

#[test]
fn the_last_frame_reaches_a_worker_that_held_all_it_may() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) =
            channel::gl_to_cuda::<u32, ()>(rig, 1, 1, ChannelOptions::new()).unwrap();
        let mut publish = |value| {
            let mut slot = sender.acquire(PATIENCE).unwrap();
            slot.write(0, &[value]).unwrap();
            slot.publish(()).unwrap();
        };
        publish(1);
        let first = receiver.recv(&rig.stream, PATIENCE).unwrap().keep();
        publish(2);
        let second = receiver.recv(&rig.stream, PATIENCE).unwrap();
        publish(3);
        drop((first, second));
        drop(sender);
        let last = receiver.recv(&rig.stream, std::time::Duration::from_secs(2)).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&last).unwrap(), [3]);
        drop(last);
        assert_error!(receiver.recv(&rig.stream, PATIENCE), Error::Disconnected { .. });
    });
}

#[test]
#[cfg(unix)]
fn an_exports_last_frames_arrive_after_the_egl_display_has_closed() {
    let _exclusive = exclusive();
    let stream = &cuda().new_stream().unwrap();
    for route in routes() {
        let places = [Place::new(), Place::new()];
        let context = OwnContext::new(DESKTOP);
        let interop = context.interop(&builder(&route)).unwrap();
        let mut drawn = GlExport::<u32>::new(&interop, &*places[0], every(2)).unwrap();
        let mut copied = IpcExport::<u32>::new(&cuda(), &*places[1], every(2)).unwrap();
        let mut imports = [join(&drawn, &places[0]), join(&copied, &places[1])];
        let mut buffer = interop.create_buffer::<u32>(1, Default::default()).unwrap();
        let mut publish = |value| {
            let mut slot = drawn.acquire(shape(1, 1), PATIENCE).unwrap();
            slot.write(0, &[value]).unwrap();
            buffer.write(0, &[value]).unwrap();
            copied.publish_buffer(&mut buffer, shape(1, 1), stream, PATIENCE).unwrap();
            slot.publish().unwrap();
        };
        let mut expect = |value| {
            for import in &mut imports {
                let frame = import.recv(stream, PATIENCE).unwrap();
                assert_eq!(stream.clone_dtoh(&frame).unwrap(), [value]);
            }
        };
        for value in 1..8 {
            publish(value);
            expect(value);
        }
        publish(8);
        context.close_display();
        expect(8);
    }
}
