//! glium owns the vertices, indices and textures and does all the drawing; CUDA fills and reads them.
//! It needs no window, and checks every pixel of every frame. Option: `--route NAME`.

mod headless;

use std::process::ExitCode;
use std::rc::Rc;

use cuda_gl_interop::cudarc::driver::{LaunchConfig, PushKernelArg};
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::{
    Error, HeadlessContext, ImageShape, ImageTarget, Interop, RegisterFlags, Route, RowOrder,
    cuda_context,
};
use glium::index::PrimitiveType;
use glium::texture::{Dimensions, MipmapsOption::NoMipmap, UncompressedFloatFormat::U8U8U8U8};
use glium::{DrawParameters, GlObject, IndexBuffer, Program, Surface, Texture2d, VertexBuffer};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const PTX: &str = include_str!("../../common/silk.ptx");
const SIDE: u32 = 64;
/// Frame `n` covers the `n`th of this many columns, so that stale vertices show.
const FRAMES: u32 = 8;
const ORDER: RowOrder = RowOrder::BottomFirst;

const VERTEX: &str = "#version 330
    in vec2 position;
    void main() { gl_Position = vec4(position, 0, 1); }";
const FRAGMENT: &str = "#version 330
    uniform sampler2D even_rows, odd_rows;
    out vec4 color;
    void main() {
        ivec2 at = ivec2(gl_FragCoord.xy);
        color = at.y % 2 == 0 ? texelFetch(even_rows, at, 0) : texelFetch(odd_rows, at, 0);
    }";

#[derive(Clone, Copy)]
struct Vertex {
    position: [f32; 2],
}
glium::implement_vertex!(Vertex, position);

/// The corners and triangles of a frame's column. The corners move round, so that stale indices show.
fn column(frame: u32) -> ([[f32; 2]; 4], [u32; 6]) {
    let [left, right] = [frame, frame + 1].map(|edge| 2.0 * edge as f32 / FRAMES as f32 - 1.0);
    let mut corners = [[left, -1.0], [right, -1.0], [left, 1.0], [right, 1.0]];
    corners.rotate_right(frame as usize % 4);
    (corners, [0, 1, 2, 2, 1, 3].map(|corner| (corner + frame) % 4))
}

fn run(route: Option<Route>) -> Result {
    let cuda = cuda_context(0)?;
    let context = Rc::new(HeadlessContext::new(&cuda).or_else(|_| HeadlessContext::any())?);
    // SAFETY: the context was just made, and the program has no other.
    let display = unsafe { headless::glium_on(&context) }?;
    let builder = Interop::builder().cuda(cuda.clone()).allow_host_copy(true).route(route);
    let interop = builder.clone().allow_bound(true).build_on(&context)?;
    let (stream, silk) = (cuda.new_stream()?, cuda.load_module(PTX.into())?.load_function("silk")?);

    // glium's objects come first, so that they are dropped after their registrations.
    let program = Program::from_source(&display, VERTEX, FRAGMENT, None)?;
    let vertices = VertexBuffer::new(&display, &[Vertex { position: [0.0; 2] }; 4])?;
    let indices = IndexBuffer::new(&display, PrimitiveType::TrianglesList, &[0u32; 6])?;
    let new_texture = || Texture2d::empty_with_format(&display, U8U8U8U8, NoMipmap, SIDE, SIDE);
    let (picture, canvas) = (new_texture()?, new_texture()?);

    // Only what the crate allocates can take the Shared route, so glium borrows this one.
    let mut shared = interop.create_shared_image::<Rgba8>(ImageShape::texture_2d(SIDE, SIDE))?;
    let (name, size) =
        (shared.for_gl()?.gl_name(), Dimensions::Texture2d { width: SIDE, height: SIDE });
    // SAFETY: the texture has this format and size, and outlives glium's handle.
    let borrowed = unsafe { Texture2d::from_id(&display, U8U8U8U8, name, false, NoMipmap, size) };
    println!(
        "glium's objects: route {}; the shared image: route {}",
        interop.route(),
        shared.route()
    );

    let uniforms = glium::uniform! { even_rows: &picture, odd_rows: &borrowed };
    let parameters = DrawParameters { dithering: false, ..Default::default() };
    let draw = || canvas.as_surface().draw(&vertices, &indices, &program, &uniforms, &parameters);
    draw()?;

    let (write, read) = (RegisterFlags::WRITE_DISCARD, RegisterFlags::READ_ONLY);
    let strict = builder.build_on(&context)?;
    // SAFETY: the registration ends with this statement, and glium does nothing meanwhile.
    let refusal =
        unsafe { strict.adopt_buffer::<u32>(indices.get_id(), write) }?.map(&stream).err();
    if !matches!(refusal, Some(Error::StillBound { .. })) {
        return Err("glium left its index buffer unbound, so this shows nothing".into());
    }

    // SAFETY: glium neither deletes nor reallocates these, and uses none while it is mapped.
    let (mut cuda_vertices, mut cuda_indices, mut cuda_picture, mut cuda_canvas) = unsafe {
        (
            interop.adopt_buffer::<[f32; 2]>(vertices.get_id(), write)?,
            interop.adopt_buffer::<u32>(indices.get_id(), write)?,
            interop.adopt_image::<Rgba8>(picture.get_id(), ImageTarget::Texture2d, write)?,
            interop.adopt_image::<Rgba8>(canvas.get_id(), ImageTarget::Texture2d, read)?,
        )
    };
    let mut painted = stream.clone_htod(&[[0u8; 4]; (SIDE * SIDE) as usize])?;
    let mut drawn = stream.clone_dtod(&painted)?;
    let config =
        LaunchConfig { grid_dim: (1, SIDE, 1), block_dim: (SIDE, 1, 1), shared_mem_bytes: 0 };

    for frame in 0..FRAMES {
        let ((corners, triangles), time) = (column(frame), frame as f32);
        let mut launch = stream.launch_builder(&silk);
        // SAFETY: these are the kernel's arguments, and it writes `SIDE` × `SIDE` pixels.
        unsafe { launch.arg(&mut painted).arg(&SIDE).arg(&SIDE).arg(&time).launch(config) }?;
        shared.for_cuda(&stream)?.copy_from(&painted, ORDER)?;

        let members = (&mut cuda_vertices, &mut cuda_indices, &mut cuda_picture);
        let mut batch = interop.map_all(members, &stream)?;
        let (mut vertex_view, mut index_view, picture_view) = batch.views();
        stream.memcpy_htod(&corners, &mut vertex_view)?;
        stream.memcpy_htod(&triangles, &mut index_view)?;
        picture_view.copy_from(&painted, ORDER)?;
        // glium may work on other objects meanwhile.
        canvas.as_surface().clear_color(0.0, 0.0, 0.0, 0.0);
        batch.unmap()?;
        shared.for_gl()?;

        // glium believes that all is still bound, and binds nothing again.
        draw()?;
        cuda_canvas.map_read(&stream)?.copy_to(&mut drawn, ORDER)?;
        check(frame, &stream.clone_dtoh(&painted)?, &stream.clone_dtoh(&drawn)?)?;
    }
    println!("{FRAMES} frames were right");
    Ok(())
}

fn check(frame: u32, painted: &[[u8; 4]], drawn: &[[u8; 4]]) -> Result {
    for ((painted, drawn), index) in painted.iter().zip(drawn).zip(0..) {
        let (x, y) = (index % SIDE, index / SIDE);
        let expected = if x * FRAMES / SIDE == frame { *painted } else { [0; 4] };
        // The kernel's pixels are opaque, so a picture that it never painted fails too.
        if *drawn != expected || painted[3] != 255 {
            return Err(format!("frame {frame} has {drawn:?} at {x}, {y}, not {expected:?}").into());
        }
    }
    Ok(())
}

fn route_option() -> Result<Option<Route>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [option, name] if option == "--route" => Ok(Some(name.parse()?)),
        _ => Err("the only option is --route NAME".into()),
    }
}

fn main() -> ExitCode {
    let result = route_option().and_then(run).inspect_err(|error| eprintln!("error: {error}"));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
