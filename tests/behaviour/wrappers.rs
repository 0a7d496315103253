//! What a GL wrapper leaves bound.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use cuda_gl_interop::format::{R32Ui, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    BufferTarget, ContextKind, Error, ImageShape, ImageTarget, Interop, Reading,
    RegisterFlags as Flags, Route, RowOrder, TargetParts,
};
use glutin::display::GlDisplay;

use crate::support::driver::TestDriver;
use crate::support::gl::{self, DESKTOP, OwnContext, call};
use crate::support::{Rig, each_channel_route, each_route, each_route_in, is_gles, pattern};
use crate::{assert_error, fill};

/// A second `Interop` on the rig's context, which takes bound objects.
fn allowing_bound(rig: &Rig) -> Interop {
    rig.builder.clone().allow_bound(true).build_on(&rig.context).unwrap()
}

/// Sets and reads bindings behind the crate's back, as a GL wrapper does.
struct Wrapper<'a> {
    gl: &'a glow::Context,
    /// The buffer targets that the context has, each with its query.
    targets: Vec<(u32, u32)>,
}

impl<'a> Wrapper<'a> {
    fn new(rig: &'a Rig) -> Self {
        use {BufferTarget::*, glow::*};
        let all = [
            (Array, ARRAY_BUFFER_BINDING),
            (ElementArray, ELEMENT_ARRAY_BUFFER_BINDING),
            (PixelPack, PIXEL_PACK_BUFFER_BINDING),
            (PixelUnpack, PIXEL_UNPACK_BUFFER_BINDING),
            (CopyRead, COPY_READ_BUFFER_BINDING),
            (CopyWrite, COPY_WRITE_BUFFER_BINDING),
            (Uniform, UNIFORM_BUFFER_BINDING),
            (BufferTarget::TransformFeedback, TRANSFORM_FEEDBACK_BUFFER_BINDING),
            (BufferTarget::Texture, TEXTURE_BUFFER_BINDING),
            (DrawIndirect, DRAW_INDIRECT_BUFFER_BINDING),
            (AtomicCounter, ATOMIC_COUNTER_BUFFER_BINDING),
            (DispatchIndirect, DISPATCH_INDIRECT_BUFFER_BINDING),
            (ShaderStorage, SHADER_STORAGE_BUFFER_BINDING),
            (BufferTarget::Query, QUERY_BUFFER_BINDING),
            (Parameter, PARAMETER_BUFFER_BINDING),
        ];
        let (gl, probe) = (rig.gl(), rig.create_buffer::<u8>(1, Flags::NONE).unwrap());
        unsafe { gl.bind_vertex_array(gl.create_vertex_array().ok()) };
        let targets = all.into_iter().filter(|&(target, _)| probe.bind(target).is_ok());
        Self { gl, targets: targets.map(|(target, query)| (target.gl_enum(), query)).collect() }
    }

    /// The indexed targets that the context has, each with its queries of name, start and size.
    fn indexed(&self) -> impl Iterator<Item = (u32, [u32; 3])> {
        use glow::*;
        let queries = [
            [UNIFORM_BUFFER_BINDING, UNIFORM_BUFFER_START, UNIFORM_BUFFER_SIZE],
            [
                TRANSFORM_FEEDBACK_BUFFER_BINDING,
                TRANSFORM_FEEDBACK_BUFFER_START,
                TRANSFORM_FEEDBACK_BUFFER_SIZE,
            ],
            [
                SHADER_STORAGE_BUFFER_BINDING,
                SHADER_STORAGE_BUFFER_START,
                SHADER_STORAGE_BUFFER_SIZE,
            ],
        ];
        self.targets.iter().filter_map(move |&(target, query)| {
            queries.into_iter().find(|range| range[0] == query).map(|range| (target, range))
        })
    }

    /// For a buffer of at least 512 bytes.
    fn bind_everywhere(&self, buffer: glow::Buffer) {
        unsafe {
            for (target, _) in self.indexed() {
                self.gl.bind_buffer_base(target, 0, Some(buffer));
                self.gl.bind_buffer_range(target, 1, Some(buffer), 256, 64);
            }
            self.targets.iter().for_each(|&(target, _)| self.gl.bind_buffer(target, Some(buffer)));
        }
    }

    fn bind_image(&self, unit: u32, target: ImageTarget, name: u32) {
        let name = name.try_into().ok();
        unsafe {
            self.gl.active_texture(glow::TEXTURE0 + unit);
            if target == ImageTarget::Renderbuffer {
                self.gl.bind_renderbuffer(glow::RENDERBUFFER, name.map(glow::NativeRenderbuffer));
            } else {
                self.gl.bind_texture(target.gl_enum(), name.map(glow::NativeTexture));
            }
        }
    }

    /// Each binding as its query, its index or texture unit, and its value.
    fn bindings(&self) -> Vec<(u32, u32, i32)> {
        use glow::*;
        let get = |query, unit| (query, unit, unsafe { self.gl.get_parameter_i32(query) });
        let others = [
            ACTIVE_TEXTURE,
            VERTEX_ARRAY_BINDING,
            RENDERBUFFER_BINDING,
            READ_FRAMEBUFFER_BINDING,
            DRAW_FRAMEBUFFER_BINDING,
        ];
        let queries = others.into_iter().chain(self.targets.iter().map(|&(_, query)| query));
        let mut all: Vec<_> = queries.map(|query| get(query, 0)).collect();
        let active = all[0].2 as u32;
        for query in self.indexed().flat_map(|(_, range)| range) {
            let at = |index| unsafe { self.gl.get_parameter_indexed_i32(query, index) };
            all.extend([0, 1].map(|index| (query, index, at(index))));
        }
        let textures = [
            TEXTURE_BINDING_2D,
            TEXTURE_BINDING_2D_ARRAY,
            TEXTURE_BINDING_CUBE_MAP,
            TEXTURE_BINDING_3D,
        ];
        let rectangle = (!self.gl.version().is_embedded).then_some(TEXTURE_BINDING_RECTANGLE);
        for unit in 0..4 {
            unsafe { self.gl.active_texture(TEXTURE0 + unit) };
            all.extend(textures.into_iter().chain(rectangle).map(|query| get(query, unit)));
        }
        unsafe { self.gl.active_texture(active) };
        all
    }
}

/// Enough words for [`Wrapper::bind_everywhere`].
const LEN: usize = 128;

#[test]
fn the_strict_check_is_the_default_and_names_the_option() {
    each_route(|rig| {
        let (wrapper, lenient) = (Wrapper::new(rig), allowing_bound(rig));
        let mut allowed = lenient.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        let mut strict = rig.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        wrapper.bind_everywhere(allowed.gl_buffer());
        rig.map_all((&mut allowed, &mut strict), &rig.stream).unwrap().unmap().unwrap();

        unsafe { rig.gl().bind_buffer(glow::ARRAY_BUFFER, Some(strict.gl_buffer())) };
        let before = wrapper.bindings();
        let batch = lenient.map_all((&mut allowed, &mut strict), &rig.stream);
        assert!(assert_error!(batch, Error::StillBound { .. }).contains("allow_bound(true)"));
        assert_eq!(wrapper.bindings(), before);
    });
}

#[test]
fn a_wrapper_finds_its_buffer_bound_however_the_mapping_ends() {
    each_route(|rig| {
        let (wrapper, interop) = (Wrapper::new(rig), allowing_bound(rig));
        let name = gl::buffer(rig.gl(), &[0; 4 * LEN]);
        wrapper.bind_everywhere(name);
        let before = wrapper.bindings();
        let mut buffer = unsafe { interop.adopt_buffer::<u32>(name, Flags::NONE) }.unwrap();
        for stamp in 0..3 {
            let mut mapped = buffer.map(&rig.stream).unwrap();
            assert_eq!(wrapper.bindings(), before);
            fill!(rig.kernels, rig.stream, mapped, stamp);
            match stamp {
                0 => mapped.unmap().unwrap(),
                1 => drop(mapped),
                _ => std::mem::forget(mapped),
            }
            assert_eq!(wrapper.bindings(), before);
            assert_eq!(buffer.read().unwrap(), pattern(LEN, stamp));
        }
        let mapped = buffer.map_read(&rig.stream).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&mapped).unwrap(), pattern(LEN, 2));
        std::mem::forget(mapped);
        drop(buffer);
        assert_eq!(wrapper.bindings(), before);
    });
}

#[test]
fn what_a_wrapper_binds_during_a_mapping_stays_bound() {
    each_route(|rig| unsafe {
        let (gl, wrapper, interop) = (rig.gl(), Wrapper::new(rig), allowing_bound(rig));
        let mut buffer = interop.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        let mut image =
            interop.create_image::<R32Ui>(ImageShape::texture_2d(4, 4), Flags::NONE).unwrap();
        let (name, first_array) =
            (buffer.gl_name(), gl.get_parameter_vertex_array(glow::VERTEX_ARRAY_BINDING));
        let (other_buffer, other_texture) =
            (gl::buffer(gl, &[0; 4 * LEN]), gl::texture(gl, glow::RGBA8, 1, 1));
        wrapper.bind_everywhere(buffer.gl_buffer());
        wrapper.bind_image(1, ImageTarget::Texture2d, image.gl_name());
        let before = wrapper.bindings();

        let mut batch = interop.map_all((&mut buffer, &mut image), &rig.stream).unwrap();
        assert_eq!(wrapper.bindings(), before);
        let (mut words, pixels) = batch.views();
        fill!(rig.kernels, rig.stream, words, 5);
        pixels.copy_from(&words.slice(..16).unwrap(), RowOrder::BottomFirst).unwrap();
        gl.bind_vertex_array(gl.create_vertex_array().ok());
        wrapper.bind_everywhere(other_buffer);
        wrapper.bind_image(1, ImageTarget::Texture2d, other_texture.0.get());
        gl.active_texture(glow::TEXTURE2);
        let changed = wrapper.bindings();
        batch.unmap().unwrap();

        assert_eq!(wrapper.bindings(), changed);
        gl.bind_vertex_array(first_array);
        assert_eq!(gl.get_parameter_i32(glow::ELEMENT_ARRAY_BUFFER_BINDING) as u32, name);
        assert_eq!(buffer.read().unwrap(), pattern(LEN, 5));
        assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), pattern(16, 5));
    });
}

#[test]
fn a_wrapper_finds_each_kind_of_image_bound() {
    each_route(|rig| {
        let (wrapper, interop) = (Wrapper::new(rig), allowing_bound(rig));
        let shapes = [
            ImageShape::texture_2d(4, 4),
            ImageShape::array_2d(4, 4, 2),
            ImageShape::cube_map(4),
            ImageShape::texture_3d(4, 2, 2),
            ImageShape::renderbuffer(4, 4),
        ];
        let rectangle = (!is_gles()).then(|| ImageShape::rectangle(4, 4));
        for (shape, stamp) in shapes.into_iter().chain(rectangle).zip(1..) {
            let mut image = interop.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
            std::mem::forget(image.bind(3).unwrap());
            [0, 2].iter().for_each(|&unit| wrapper.bind_image(unit, shape.target, image.gl_name()));
            let (before, words) =
                (wrapper.bindings(), rig.stream.clone_htod(&pattern(16, stamp)).unwrap());
            std::mem::forget(image.map(&rig.stream).unwrap());
            let mapped = image.map(&rig.stream).unwrap();
            assert_eq!(wrapper.bindings(), before, "{shape}");
            mapped.copy_from(&words, RowOrder::BottomFirst).unwrap();
            mapped.unmap().unwrap();
            assert_eq!(wrapper.bindings(), before, "{shape}");
            assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), pattern(16, stamp));
        }
    });
}

#[test]
fn a_wrapper_draws_each_frame_without_binding_again() {
    each_channel_route(|rig| unsafe {
        let (gl, interop, shape) = (rig.gl(), allowing_bound(rig), ImageShape::texture_2d(1, 1));
        gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::R32UI)], 0, 1, 1);
        gl.viewport(0, 0, 1, 1);
        let program = gl::full_screen_program(
            gl,
            "uniform usampler2D a, b; layout(std140) uniform C { uint c; }; layout(std140) uniform D { uint d; };
            out uint sum; void main() { sum = texelFetch(a, ivec2(0), 0).r + texelFetch(b, ivec2(0), 0).r + c + d; }",
        );
        let mut image = interop.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
        let mut shared_image = interop.create_shared_image::<R32Ui>(shape).unwrap();
        let mut buffer = interop.create_buffer::<u32>(4, Flags::NONE).unwrap();
        let mut shared_buffer = interop.create_shared_buffer::<u32>(4).unwrap();
        gl.uniform_1_i32(gl.get_uniform_location(program, "b").as_ref(), 1);
        gl.uniform_block_binding(program, gl.get_uniform_block_index(program, "D").unwrap(), 1);
        gl.bind_texture(glow::TEXTURE_2D, image.gl_texture());
        gl.active_texture(glow::TEXTURE1);
        gl.bind_texture(glow::TEXTURE_2D, Some(shared_image.for_gl().unwrap().gl_texture()));
        let blocks = [buffer.gl_buffer(), shared_buffer.for_gl().unwrap().gl_buffer()];
        gl.bind_buffer_base(glow::UNIFORM_BUFFER, 0, Some(blocks[0]));
        gl.bind_buffer_base(glow::UNIFORM_BUFFER, 1, Some(blocks[1]));
        gl.bind_buffer(glow::ARRAY_BUFFER, Some(blocks[0]));

        for frame in 1..5 {
            let (stream, order) = (&rig.stream, RowOrder::BottomFirst);
            let word = |scale: u32| stream.clone_htod(&[frame * scale]).unwrap();
            // Each texture is on the active unit in every other frame.
            gl.active_texture(glow::TEXTURE0 + frame % 2);
            image.map(stream).unwrap().copy_from(&word(1), order).unwrap();
            shared_image.for_cuda(stream).unwrap().copy_from(&word(10), order).unwrap();
            stream.memcpy_htod(&[frame * 100; 4], &mut buffer.map(stream).unwrap()).unwrap();
            let mut guard = shared_buffer.for_cuda(stream).unwrap();
            stream.memcpy_htod(&[frame * 1000; 4], &mut guard).unwrap();
            shared_image.for_gl().unwrap();
            shared_buffer.for_gl().unwrap();
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
            assert_eq!(gl::read_bound_words(gl, 1, 1), [frame * 1111]);
        }
    });
}

#[test]
fn a_wrapper_finds_shared_objects_and_render_targets_bound() {
    each_channel_route(|rig| unsafe {
        let (gl, wrapper, interop) = (rig.gl(), Wrapper::new(rig), allowing_bound(rig));
        let mut buffer = interop.create_shared_buffer::<u32>(LEN).unwrap();
        let mut image =
            interop.create_shared_image::<R32Ui>(ImageShape::array_2d(4, 4, 1)).unwrap();
        let shape = ImageShape::texture_2d(4, 4);
        let mut target = interop.create_render_target::<R32Ui>(shape, TargetParts::DEPTH).unwrap();
        wrapper.bind_everywhere(buffer.for_gl().unwrap().gl_buffer());
        std::mem::forget(image.for_gl().unwrap().bind(3).unwrap());
        wrapper.bind_image(1, ImageTarget::Array2d, image.for_gl().unwrap().gl_name());
        wrapper.bind_image(1, ImageTarget::Texture2d, target.color().unwrap().gl_name());
        gl.bind_framebuffer(glow::FRAMEBUFFER, target.framebuffer(0).ok());
        let (before, order) = (wrapper.bindings(), RowOrder::BottomFirst);

        for stamp in [1, 2] {
            target.framebuffer(0).unwrap();
            gl.clear_buffer_u32_slice(glow::COLOR, 0, &[stamp; 4]);
            let mut words = rig.stream.alloc_zeros(16).unwrap();
            target.for_cuda(&rig.stream).unwrap().color.copy_to(&mut words, order).unwrap();
            image.for_cuda(&rig.stream).unwrap().copy_from(&words, order).unwrap();
            // The second call finds the buffer with CUDA already.
            let _earlier = buffer.for_cuda(&rig.stream).unwrap();
            let mut guard = buffer.for_cuda(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, guard, stamp);
            assert_eq!(wrapper.bindings(), before);

            assert_eq!(buffer.for_gl().unwrap().read().unwrap(), pattern(LEN, stamp));
            assert_eq!(image.for_gl().unwrap().read(0, 0, order).unwrap(), [stamp; 16]);
            assert_eq!(wrapper.bindings(), before);
        }
    });
}

#[test]
fn a_hand_over_that_fails_puts_the_bindings_back() {
    each_channel_route(|rig| {
        let (wrapper, interop) = (Wrapper::new(rig), allowing_bound(rig));
        let (shape, stream) = (ImageShape::texture_2d(4, 4), &rig.stream);
        let mut buffer = interop.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        let mut image = interop.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
        let mut read_only = interop.create_buffer::<u32>(1, Flags::READ_ONLY).unwrap();
        let mut shared = interop.create_shared_buffer::<u32>(1).unwrap();
        wrapper.bind_everywhere(buffer.gl_buffer());
        wrapper.bind_image(1, shape.target, image.gl_name());
        std::mem::forget(image.bind(2).unwrap());
        std::mem::forget(shared.for_gl().unwrap().bind(BufferTarget::Array).unwrap());
        let before = wrapper.bindings();

        let batch = interop.map_all((&mut buffer, &mut image, &mut read_only), stream);
        assert_error!(batch, Error::ReadOnly);
        assert_eq!(wrapper.bindings(), before);
        if let Some(driver) = TestDriver::loaded().filter(|_| shared.route() == Route::Mapped) {
            driver.fail(c"cuGraphicsMapResources", 0, 2, 999);
            assert_error!(interop.map_all((&mut buffer, &mut image), stream), Error::Cuda { .. });
            assert_error!(shared.for_cuda(stream), Error::Cuda { .. });
            assert_eq!(wrapper.bindings(), before);
        }
        let batch = interop.map_all((&mut buffer, &mut image, Reading(&mut read_only)), stream);
        batch.unwrap().unmap().unwrap();
        assert_eq!(wrapper.bindings(), before);
    });
}

#[test]
fn unbinding_is_never_recorded_in_a_display_list() {
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        const COMPILE: u32 = 0x1300;
        let (wrapper, shape) = (Wrapper::new(rig), ImageShape::texture_2d(1, 1));
        let mut image = allowing_bound(rig).create_shared_image::<Rgba8>(shape).unwrap();
        wrapper.bind_image(0, shape.target, image.for_gl().unwrap().gl_name());
        call!(rig, c"glNewList", 1 => u32, COMPILE => u32);
        let text = assert_error!(image.for_cuda(&rig.stream), Error::Unsupported(_));
        assert!(text.contains("display list"));
        call!(rig, c"glEndList");

        wrapper.bind_image(0, shape.target, 0);
        let before = wrapper.bindings();
        call!(rig, c"glCallList", 1 => u32);
        assert_eq!(wrapper.bindings(), before);
    });
}

#[test]
fn a_bound_buffer_is_unbound_while_the_driver_maps_it() {
    type Bind = extern "system" fn(u32, u32);
    thread_local! {
        static REAL: Cell<Option<Bind>> = const { Cell::new(None) };
        /// Each name that `GL_ARRAY_BUFFER` was given, and the test driver's count of maps by then.
        static SEEN: RefCell<Vec<(u32, Option<i64>)>> = const { RefCell::new(Vec::new()) };
    }
    fn maps() -> Option<i64> {
        TestDriver::loaded().map(|driver| driver.calls("cuGraphicsMapResources"))
    }
    extern "system" fn watch(target: u32, name: u32) {
        if target == glow::ARRAY_BUFFER {
            SEEN.with_borrow_mut(|seen| seen.push((name, maps())));
        }
        REAL.get().unwrap()(target, name);
    }

    each_route(|rig| unsafe {
        let context = OwnContext::new(DESKTOP);
        let real = |name: &_| context.display.get_proc_address(name);
        REAL.set(std::mem::transmute::<*const c_void, Option<Bind>>(real(c"glBindBuffer")));
        let builder = rig.builder.clone().allow_bound(true);
        let interop = builder
            .build(|name| if name == c"glBindBuffer" { watch as *const c_void } else { real(name) })
            .unwrap();
        let mut buffer = interop.create_buffer::<u32>(1, Flags::NONE).unwrap();
        interop.gl().bind_buffer(glow::ARRAY_BUFFER, Some(buffer.gl_buffer()));
        SEEN.take();

        let before = maps();
        buffer.map(&rig.stream).unwrap().unmap().unwrap();
        let after = before.map(|count| count + i64::from(interop.route() == Route::Mapped));
        assert_eq!(SEEN.take(), [(0, before), (buffer.gl_name(), after)]);
        drop((buffer, interop, context));
        rig.context.make_current().unwrap();
    });
}
