//! A writer's last frame arrives, whatever its reader was doing when the writer went.

use cuda_gl_interop::Error;
use cuda_gl_interop::channel::{self, ChannelOptions};

use crate::assert_error;
use crate::support::{PATIENCE, each_channel_route};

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
