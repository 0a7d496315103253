//! The kinds of GL object, and the binding points of buffers.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Buffer,
    Texture,
    Renderbuffer,
    Framebuffer,
    Memory,
    Sampler,
}

/// The first versions of GL and of GLES that have something.
pub(crate) type Since = [(u32, u32); 2];
pub(crate) const NEVER: (u32, u32) = (u32::MAX, 0);
const ALWAYS: Since = [(0, 0); 2];

macro_rules! buffer_targets {
    ($($variant:ident = $target:ident, $query:ident, $since:expr, $extensions:expr;)*) => {
        /// A binding point for buffers.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum BufferTarget {
            $(#[doc = concat!("`GL_", stringify!($target), "`.")] $variant,)*
        }

        impl BufferTarget {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The number that GL calls take.
            pub fn gl_enum(self) -> u32 {
                match self { $(Self::$variant => glow::$target,)* }
            }

            pub(crate) fn query(self) -> u32 {
                match self { $(Self::$variant => glow::$query,)* }
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => concat!("GL_", stringify!($target)),)* }
            }

            pub(crate) fn since(self) -> Since {
                match self { $(Self::$variant => $since,)* }
            }

            /// The extensions that bring it to earlier versions.
            pub(crate) fn extensions(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &$extensions,)* }
            }
        }
    };
}

buffer_targets! {
    Array = ARRAY_BUFFER, ARRAY_BUFFER_BINDING, ALWAYS, [];
    ElementArray = ELEMENT_ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER_BINDING, ALWAYS, [];
    PixelPack = PIXEL_PACK_BUFFER, PIXEL_PACK_BUFFER_BINDING, ALWAYS, [];
    PixelUnpack = PIXEL_UNPACK_BUFFER, PIXEL_UNPACK_BUFFER_BINDING, ALWAYS, [];
    CopyRead = COPY_READ_BUFFER, COPY_READ_BUFFER_BINDING, ALWAYS, [];
    CopyWrite = COPY_WRITE_BUFFER, COPY_WRITE_BUFFER_BINDING, ALWAYS, [];
    Uniform = UNIFORM_BUFFER, UNIFORM_BUFFER_BINDING, ALWAYS, [];
    TransformFeedback = TRANSFORM_FEEDBACK_BUFFER, TRANSFORM_FEEDBACK_BUFFER_BINDING, ALWAYS, [];
    Texture = TEXTURE_BUFFER, TEXTURE_BUFFER_BINDING,
        [(3, 1), (3, 2)], ["GL_EXT_texture_buffer", "GL_OES_texture_buffer"];
    DrawIndirect = DRAW_INDIRECT_BUFFER, DRAW_INDIRECT_BUFFER_BINDING,
        [(4, 0), (3, 1)], ["GL_ARB_draw_indirect"];
    AtomicCounter = ATOMIC_COUNTER_BUFFER, ATOMIC_COUNTER_BUFFER_BINDING,
        [(4, 2), (3, 1)], ["GL_ARB_shader_atomic_counters"];
    DispatchIndirect = DISPATCH_INDIRECT_BUFFER, DISPATCH_INDIRECT_BUFFER_BINDING,
        [(4, 3), (3, 1)], ["GL_ARB_compute_shader"];
    ShaderStorage = SHADER_STORAGE_BUFFER, SHADER_STORAGE_BUFFER_BINDING,
        [(4, 3), (3, 1)], ["GL_ARB_shader_storage_buffer_object"];
    Query = QUERY_BUFFER, QUERY_BUFFER_BINDING,
        [(4, 4), NEVER], ["GL_ARB_query_buffer_object", "GL_AMD_query_buffer_object"];
    Parameter = PARAMETER_BUFFER, PARAMETER_BUFFER_BINDING,
        [(4, 6), NEVER], ["GL_ARB_indirect_parameters"];
}
