//! The scene of `sensors`: eight balls round a lamp, on a chequered stage. Lengths are in metres.

use cuda_gl_interop::glow::{self, HasContext};

pub const NEAR: f32 = 0.1;
pub const FAR: f32 = 50.0;
pub const SKY: [f32; 4] = [0.09, 0.12, 0.2, 1.0];
/// The colour of the lamp's flat top, whose centre is the origin.
pub const LAMP: [u8; 3] = [255, 204, 102];
/// The stage is 1, and the balls are 3 to 10.
pub const LAMP_ID: u32 = 2;
/// The focal length, in half heights of the picture.
const FOCAL: f32 = 2.0;

/// The centre and radius of the ball with an id.
const BALL: &str = "vec4 ball(int id) {
        float radius = 0.3 + 0.07 * (id * 3 % 4), angle = radians(45.0 * id);
        return vec4(1.7 * cos(angle), radius - 1.0, 1.7 * sin(angle), radius);
    }";

/// Each object is one strip of 12 rings with 32 sides: a sphere, or one pushed out to a cylinder.
const VERTICES: i32 = 12 * 33 * 2;
const VERTEX: &str = "uniform vec3 camera, lens; out vec3 point, local; flat out vec3 eye; flat out int object;
    void main() {
        object = gl_InstanceID + 1;
        float around = radians(11.25 * (gl_VertexID / 2 % 33 % 32));
        float down = radians(15.0 * (gl_VertexID / 66 + gl_VertexID % 2));
        local = vec3(sin(down) * cos(around), cos(down), sin(down) * sin(around));
        if (object <= 2) local /= max(sin(down), abs(cos(down)));
        point = object == 1 ? local * vec3(3, 0.1, 3) - vec3(0, 1.1, 0)
              : object == 2 ? local * 0.5 - vec3(0, 0.5, 0)
              : local * ball(object).w + ball(object).xyz;

        vec3 right = vec3(cos(camera.x), 0, -sin(camera.x));
        vec3 back = vec3(-right.z * cos(camera.y), sin(camera.y), right.x * cos(camera.y));
        eye = back * camera.z;
        vec3 view = (point - eye) * mat3(right, cross(back, right), back);
        float near = lens.y, far = lens.z;
        gl_Position = vec4(lens.x * view.xy, ((far + near) * view.z + 2.0 * far * near) / (near - far), -view.z);
    }";

const FRAGMENT: &str = "uniform vec3 lamp; in vec3 point, local; flat in vec3 eye; flat in int object;
    layout(location = 0) out vec4 color; layout(location = 1) out uint id;
    const vec3 SUN = vec3(0.48, 0.8, 0.36);
    float shadow(vec4 sphere) {
        vec3 to = sphere.xyz - point;
        return dot(to, SUN) < 0.0 ? 1.0 : smoothstep(0.75, 1.15, length(cross(to, SUN)) / sphere.w);
    }
    void main() {
        bool top = object <= 2 && local.y > 0.999;
        vec3 normal = top ? vec3(0, 1, 0) : normalize(object <= 2 ? local * vec3(1, 0, 1) : local);
        vec3 paint = object == 1 ? vec3(0.45 + 0.25 * mod(floor(point.x) + floor(point.z), 2.0))
                   : object == 2 ? vec3(0.2, 0.22, 0.28)
                   : 0.48 + 0.45 * cos(radians(45.0 * object) + vec3(0, 2.1, 4.2));
        float sun = max(dot(normal, SUN), 0.0);
        if (object == 1) {
            sun *= shadow(vec4(0, -0.3, 0, 0.55)) * shadow(vec4(0, -0.8, 0, 0.55));
            for (int other = 3; other <= 10; other++) sun *= shadow(ball(other));
        }
        float shine = pow(max(dot(normal, normalize(SUN + normalize(eye - point))), 0.0), 60.0);
        vec3 lit = paint * (vec3(0.12, 0.15, 0.22) * (1.0 + 0.6 * normal.y) + vec3(0.9, 0.82, 0.7) * sun);
        color = vec4(object == 2 && top ? lamp : sqrt(lit + (object > 2 ? 0.7 * shine : 0.0)), 1);
        id = uint(object);
    }";

/// A camera that looks at the origin.
#[derive(Debug, Clone, Copy)]
pub struct Camera {
    yaw: f32,
    pitch: f32,
    distance: f32,
}

impl Camera {
    /// The cameras lie on a rising spiral.
    pub fn new(index: usize) -> Self {
        let index = index as f32;
        Self { yaw: 0.7 * index, pitch: 0.3 + 0.012 * index, distance: 4.0 + 0.04 * index }
    }

    /// How far along the camera's axis the lamp's top is, at a height from -1 to 1 in the picture.
    pub fn lamp_depth(self, y: f32) -> f32 {
        self.distance / (1.0 - y / FOCAL / self.pitch.tan())
    }
}

pub struct Scene {
    camera: Option<glow::UniformLocation>,
}

impl Scene {
    /// Leaves its program in use.
    pub fn new(gl: &glow::Context) -> super::Result<Self> {
        let program = super::use_program(gl, &[BALL, VERTEX].concat(), &[BALL, FRAGMENT].concat())?;
        let lamp = LAMP.map(|channel| f32::from(channel) / 255.0);
        unsafe {
            let uniform = |name| gl.get_uniform_location(program, name);
            gl.uniform_3_f32(uniform("lens").as_ref(), FOCAL, NEAR, FAR);
            gl.uniform_3_f32_slice(uniform("lamp").as_ref(), &lamp);
            Ok(Self { camera: uniform("camera") })
        }
    }

    /// Writes colour to output 0, and ids to output 1.
    pub fn draw(&self, gl: &glow::Context, camera: Camera) {
        unsafe {
            gl.uniform_3_f32(self.camera.as_ref(), camera.yaw, camera.pitch, camera.distance);
            gl.draw_arrays_instanced(glow::TRIANGLE_STRIP, 0, VERTICES, 10);
        }
    }
}
