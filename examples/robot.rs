//! A robot's camera in one process, and its policy in another. GL draws colour and depth, the policy
//! answers each frame with an action, and the robot drives by it until it reaches the red ball.
//!
//! Start `python/examples/policy.py` before or after this. `cuda-gl-view robot-camera` shows what the
//! robot sees.

mod common;

use std::time::Duration;

use clap::Parser;
use common::Result;
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcImport};
use cuda_gl_interop::{Attachment, FrameLayout, RowOrder, Scalar, TensorLayout};
use serde_json::{Value, json};

/// Drives a robot by the actions of a policy in another process.
#[derive(Parser)]
struct Options {
    /// Frames leave as NAME-camera, and actions arrive as NAME-actions
    #[arg(long, default_value = "robot")]
    name: String,
    /// Give up after this many steps
    #[arg(long, default_value_t = 100)]
    steps: u32,
    #[command(flatten)]
    route: common::RouteOption,
}

const WIDTH: u32 = 160;
const HEIGHT: u32 = 120;
const PATIENCE: Duration = Duration::from_secs(120);
/// The distance at which depth is 1, in metres.
const FAR: f32 = 20.0;
/// The red ball starts behind the robot, so the policy has to look for it.
const TARGET: [f32; 2] = [-4.0, 3.0];

/// Traces a floor and two balls. Depth is linear, so the policy only has to multiply it by `far`.
const SCENE: &str = "uniform vec3 pose; uniform vec2 target; uniform float far;
    in vec2 uv; out vec4 color;
    vec3 eye, ray; float nearest;

    void hit(float t, vec3 paint) { if (t > 0.0 && t < nearest) { nearest = t; color.rgb = paint; } }
    void ball(vec2 place, vec3 paint) {
        vec3 to = vec3(place, 0.5) - eye;
        float a = dot(ray, ray), b = dot(ray, to), inside = b * b - a * (dot(to, to) - 0.25);
        if (inside < 0.0) return;
        float t = (b - sqrt(inside)) / a;
        hit(t, paint * (0.8 + 0.4 * (t * ray - to).z));
    }
    void main() {
        vec2 ahead = vec2(cos(pose.z), sin(pose.z)), right = vec2(ahead.y, -ahead.x);
        eye = vec3(pose.xy, 0.5);
        ray = vec3(ahead + (uv.x - 0.5) * 1.6 * right, (uv.y - 0.5) * 1.2);
        nearest = far;
        color = vec4(0.6, 0.8, 1.0, 1.0);
        float t = -eye.z / ray.z;
        vec2 tile = floor(eye.xy + t * ray.xy);
        hit(t, vec3(0.4 + 0.2 * mod(tile.x + tile.y, 2.0)));
        ball(target, vec3(1.0, 0.1, 0.1));
        ball(vec2(3.0, 1.0), vec3(0.1, 0.3, 1.0));
        gl_FragDepth = nearest / far;
    }";

#[derive(Default)]
struct Robot {
    x: f32,
    y: f32,
    heading: f32,
}

impl Robot {
    /// Turns left by radians, and then advances by metres, as far as the motors can in one step.
    fn drive(&mut self, [turn, advance]: [f32; 2]) {
        self.heading += turn.clamp(-0.3, 0.3);
        let advance = advance.clamp(0.0, 0.25);
        self.x += advance * self.heading.cos();
        self.y += advance * self.heading.sin();
    }

    fn has_arrived(&self) -> bool {
        (TARGET[0] - self.x).hypot(TARGET[1] - self.y) < 1.2
    }

    fn draw_view(&self, gl: &glow::Context, program: glow::Program) {
        unsafe {
            let uniform = |name| gl.get_uniform_location(program, name);
            gl.uniform_3_f32(uniform("pose").as_ref(), self.x, self.y, self.heading);
            gl.uniform_2_f32_slice(uniform("target").as_ref(), &TARGET);
            gl.uniform_1_f32(uniform("far").as_ref(), FAR);
            // GL writes depth only while it tests it.
            gl.enable(glow::DEPTH_TEST);
            gl.depth_func(glow::ALWAYS);
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
        }
    }
}

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    let (gl, stream) = (interop.gl(), interop.cuda().new_stream()?);
    let attachments = [
        (glow::COLOR_ATTACHMENT0, glow::RGBA8),
        (glow::DEPTH_ATTACHMENT, glow::DEPTH_COMPONENT32F),
    ];
    let view = common::use_framebuffer(gl, WIDTH, HEIGHT, &attachments)?;
    let program = common::use_program(gl, common::COVER, SCENE)?;

    let (width, height, order) = (WIDTH as usize, HEIGHT as usize, RowOrder::TopFirst);
    let layout = FrameLayout::new([
        ("color", TensorLayout::new(Scalar::U8, &[height, width, 4])?.with_row_order(order)),
        ("depth", TensorLayout::new(Scalar::F32, &[height, width])?.with_row_order(order)),
    ])?;
    let mut camera: GlExport =
        GlExport::new(&interop, &format!("{}-camera", options.name), ExportOptions::new())?;
    let mut actions: IpcImport =
        IpcImport::new(interop.cuda(), &format!("{}-actions", options.name))?;
    common::print_route(&interop, camera.route());

    let mut robot = Robot::default();
    for step in 1..=options.steps {
        robot.draw_view(gl, program);
        let mut slot = camera.acquire_planes(&layout, PATIENCE)?;
        slot.capture_plane::<Rgba8>("color", Attachment::color(view, 0))?;
        slot.capture_plane::<R32F>("depth", Attachment::depth(view))?;
        slot.set_metadata(&serde_json::to_vec(&json!({ "step": step, "far": FAR }))?)?;
        slot.publish()?;

        let answer = actions.recv(&stream, PATIENCE)?;
        let about: Value = serde_json::from_slice(answer.metadata())?;
        common::ensure(about["step"] == step, "the action is for another frame")?;
        robot.drive(stream.clone_dtoh(&answer.plane::<[f32; 2]>("action")?)?[0]);
        if robot.has_arrived() {
            println!("reached the red ball in {step} steps");
            return Ok(());
        }
    }
    Err(format!("the robot did not reach the red ball in {} steps", options.steps).into())
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
