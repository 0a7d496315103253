//! How the viewer starts, follows its exporter, and ends.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use cuda_gl_interop::channel::Policy;
use cuda_gl_interop::ipc::{ExportOptions, IpcExport};
use cuda_gl_interop::{Scalar, cuda_context};

use crate::driver::TestDriver;
use crate::pictures::ramp;
use crate::rig::{PATIENCE, PROGRAM, Process, Rig, eventually, exclusive, plane};

#[test]
fn it_starts_before_its_exporter_and_outlives_it() {
    let rig = Rig::new();
    let script = "title;shot a.png;wait frame;shot b.png;wait has left;shot c.png;wait again;title;shot d.png";
    let viewer = Process::start(rig.viewer("--script").arg(script));
    let reach = |name| eventually(name, || rig.path(name).exists().then_some(()));
    reach("a.png");
    let export = rig.export(&[ramp("data")], "");
    reach("b.png");
    drop(export);
    reach("c.png");
    let _export = rig.export(&[plane("again", Scalar::U8, &[1, 1, 3], &[9u8, 8, 7])], "");
    let titles = ["./socket | waiting", "./socket | again u8 [1, 1, 3] hwc | 0 to 255 | frame 1"];
    assert_eq!(viewer.succeed(), titles);
    assert_eq!(rig.shot("b.png").at(63, 63), [255; 3]);
    assert_eq!(rig.shot("b.png"), rig.shot("c.png"));
    assert_eq!(rig.shot("d.png").quarters(), [[9, 8, 7]; 4]);
}

#[test]
fn it_keeps_up_with_the_smallest_ring_and_tells_the_rate() {
    let rig = Rig::new();
    let mut export = rig.export_on(0, ExportOptions::new().policy(Policy::Every).slots(2));
    let viewer = Process::start(rig.viewer("--script").arg("wait frame 40;title"));
    export.0.wait_for_readers(1, PATIENCE).unwrap();
    for number in 1..=40u8 {
        std::thread::sleep(Duration::from_millis(20));
        export.publish(&[plane("data", Scalar::U8, &[2], &[0, number])], "");
    }
    let title = viewer.succeed().concat();
    assert!(title.ends_with("0 to 40, gray | frame 40"), "{title}");
    let rate = title.split(" | ").find_map(|part| part.strip_suffix(" fps"));
    assert!((1.0..=50.0).contains(&rate.expect(&title).parse::<f64>().unwrap()), "{title}");
}

#[test]
fn it_sleeps_when_nothing_changes() {
    let rig = Rig::new();
    let export = rig.export(&[ramp("data")], "");
    let viewer = Process::start(rig.viewer("--script").arg("wait frame;shot a.png;wait never"));
    eventually("the picture", || rig.path("a.png").exists().then_some(()));
    let activity = || -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", viewer.0.id())).unwrap();
        let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
        // These have each thread's context switches and its time on a processor.
        let files = threads
            .flat_map(|it| ["status", "stat"].map(|name| it.as_ref().unwrap().path().join(name)));
        files.map(read).collect()
    };
    eventually("half a second of sleep", || {
        let before = activity();
        std::thread::sleep(Duration::from_millis(500));
        (activity() == before).then_some(())
    });
    assert_eq!(export.0.readers(), 1);
}

#[test]
fn it_finds_the_exporters_gpu_and_copies_where_gl_is_on_another() {
    const ARGUMENTS: &str = "VIEW_TEST_ARGUMENTS";
    // The test driver is set up from within a process, so this test's own program runs the viewer.
    if let Ok(arguments) = std::env::var(ARGUMENTS) {
        TestDriver::get().set(c"devices", 2);
        std::process::exit(cuda_gl_view::run(arguments.split(',').map(OsString::from)).into());
    }
    let rig = Rig::new();
    TestDriver::get().set(c"devices", 2);
    let mut export = rig.export_on(1, ExportOptions::new());
    export.publish(&[ramp("data")], "");
    let on_two_gpus = |options: &str| {
        let mut command = rig.command(std::env::current_exe().unwrap());
        command.args(["it_finds_the_exporters_gpu", "--nocapture"]);
        Process::start(command.env(ARGUMENTS, format!("view,./socket,--size=64x64,{options}")))
    };
    let (status, _, errors) = on_two_gpus("--script=wait frame;shot a.png").end();
    assert!(status == Some(0) && errors.contains("through the host"), "{errors}");
    assert_eq!(rig.shot("a.png").quarters().map(|it| it[0]), [0, 85, 170, 255]);
    assert_eq!(on_two_gpus("--out=b.png").end().0, Some(0));
    assert_eq!(rig.shot("b.png"), rig.shot("a.png"));
    on_two_gpus("--device=0").fail(1, "the exporter is on device 1");
    Process::start(&mut rig.viewer("")).fail(1, "CUDA_VISIBLE_DEVICES");
}

#[test]
fn with_no_name_it_lists_the_exports() {
    let _exclusive = exclusive();
    let name = format!("view-test-{}", std::process::id());
    let list = || Process::start(Command::new(PROGRAM).env_remove("DISPLAY")).end();
    let export: IpcExport =
        IpcExport::new(&cuda_context(0).unwrap(), &name, ExportOptions::new()).unwrap();
    assert!(matches!(list(), (Some(0), names, _) if names.contains(&name)));
    drop(export);
    assert!(matches!(list(), (Some(0), names, _) if !names.contains(&name)));
}

#[test]
fn mistakes_end_with_a_message() {
    let rig = Rig::new();
    Process::start(rig.viewer("").env_remove("DISPLAY")).fail(1, "there is no display");
    Process::start(rig.viewer("").env("WAYLAND_DISPLAY", rig.path("none")))
        .fail(1, "there is no display");
    Process::start(rig.command(PROGRAM).arg("--name=")).fail(1, "invalid `name`");
    Process::start(&mut rig.viewer("--out a.png --timeout 0.1"))
        .fail(1, "no frame came from `./socket`");
    Process::start(rig.command(PROGRAM).args(["--out", "a.png"])).fail(2, "NAME");
    Process::start(&mut rig.viewer("--device 9")).fail(1, "CUDA shows 1 device");
    Process::start(&mut rig.viewer("--range 1,1")).fail(2, "two different finite numbers");
    Process::start(rig.viewer("--script").arg("shot no/a.png")).fail(1, "cannot save no/a.png");
    assert!(Process::start(&mut rig.viewer("--help")).succeed().contains(&"Keys:".into()));
}
