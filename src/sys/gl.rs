//! GL calls that glow lacks, or offers only with 32-bit sizes or a panic.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

pub(crate) type Loader<'a> = &'a mut dyn FnMut(&CStr) -> *const c_void;

macro_rules! gl_calls {
    (
        required { $($name:ident: $type:ty;)* }
        optional { $($extra:ident: $extra_type:ty;)* }
    ) => {
        /// A loader may hand out a pointer for any name, so check the version or extension
        /// before calling an optional function.
        #[allow(non_snake_case)]
        pub(crate) struct RawGl {
            $(pub $name: $type,)*
            $(pub $extra: Option<$extra_type>,)*
        }

        impl RawGl {
            /// Fails with the name of a required function that is missing.
            ///
            /// # Safety
            /// `loader` returns null, or the GL function of that name.
            pub(crate) unsafe fn load(loader: Loader<'_>) -> Result<Self, &'static str> {
                let mut find = |name: &str| {
                    CStr::from_bytes_with_nul(name.as_bytes()).map_or(std::ptr::null(), &mut *loader)
                };
                // SAFETY: the types are the specification's, and null becomes `None`.
                unsafe {
                    Ok(Self {
                        $($name: std::mem::transmute::<*const c_void, Option<$type>>(
                            find(concat!(stringify!($name), "\0")),
                        ).ok_or(stringify!($name))?,)*
                        $($extra: std::mem::transmute::<*const c_void, Option<$extra_type>>(
                            find(concat!(stringify!($extra), "\0")),
                        ),)*
                    })
                }
            }
        }
    };
}

gl_calls! {
    required {
        glGetString: unsafe extern "system" fn(u32) -> *const c_char;
        glIsVertexArray: unsafe extern "system" fn(u32) -> u8;
        glGetVertexAttribiv: unsafe extern "system" fn(u32, u32, &mut i32);
        glGetIntegeri_v: unsafe extern "system" fn(u32, u32, *mut i32);
        glGetInteger64i_v: unsafe extern "system" fn(u32, u32, &mut i64);
        glBindBufferRange: unsafe extern "system" fn(u32, u32, u32, isize, isize);
        glGetQueryiv: unsafe extern "system" fn(u32, u32, &mut i32);
        glGenBuffers: unsafe extern "system" fn(i32, &mut u32);
        glBufferData: unsafe extern "system" fn(u32, isize, *const u8, u32);
        glCopyBufferSubData: unsafe extern "system" fn(u32, u32, isize, isize, isize);
        glMapBufferRange: unsafe extern "system" fn(u32, isize, isize, u32) -> *const u8;
        glGetBufferParameteri64v: unsafe extern "system" fn(u32, u32, &mut i64);
    }
    optional {
        glGetBufferSubData: unsafe extern "system" fn(u32, isize, isize, *mut u8);
        glGetNamedBufferParameteri64v: unsafe extern "system" fn(u32, u32, &mut i64);
        glGetQueryBufferObjectui64v: unsafe extern "system" fn(u32, u32, u32, isize);
        glGetTextureParameteriv: unsafe extern "system" fn(u32, u32, &mut i32);
        glTextureParameteri: unsafe extern "system" fn(u32, u32, i32);
        glGetTextureLevelParameteriv: unsafe extern "system" fn(u32, i32, u32, &mut i32);
        glGetVertexArrayIndexediv: unsafe extern "system" fn(u32, u32, u32, &mut i32);
        glGetNamedRenderbufferParameteriv: unsafe extern "system" fn(u32, u32, &mut i32);
        glGetObjectLabel: unsafe extern "system" fn(u32, u32, i32, &mut i32, *mut c_char);
        glObjectLabel: unsafe extern "system" fn(u32, u32, i32, *const c_char);
        glTexRenderbufferNV: unsafe extern "system" fn(u32, u32);
        glTextureBarrier: unsafe extern "system" fn();
        glBufferStorage: unsafe extern "system" fn(u32, isize, *const u8, u32);
        glBufferStorageEXT: unsafe extern "system" fn(u32, isize, *const u8, u32);
        glMemoryBarrier: unsafe extern "system" fn(u32);
        glClampColor: unsafe extern "system" fn(u32, u32);
        glPixelTransferf: unsafe extern "system" fn(u32, f32);
        glMatrixMode: unsafe extern "system" fn(u32);
        glLoadMatrixf: unsafe extern "system" fn(&[f32; 16]);
        glWindowRectanglesEXT: unsafe extern "system" fn(u32, i32, *const [i32; 4]);
        glBeginConditionalRender: unsafe extern "system" fn(u32, u32);
        glBeginConditionalRenderNV: unsafe extern "system" fn(u32, u32);
        glEndConditionalRender: unsafe extern "system" fn();
        glEndConditionalRenderNV: unsafe extern "system" fn();
        glClearTexImage: unsafe extern "system" fn(u32, i32, u32, u32, *const u8);
        glTexBuffer: unsafe extern "system" fn(u32, u32, u32);
        glGetUnsignedBytei_vEXT: unsafe extern "system" fn(u32, u32, &mut [u8; 16]);
        glCreateMemoryObjectsEXT: unsafe extern "system" fn(i32, &mut u32);
        glDeleteMemoryObjectsEXT: unsafe extern "system" fn(i32, &u32);
        glMemoryObjectParameterivEXT: unsafe extern "system" fn(u32, u32, &i32);
        glImportMemoryFdEXT: unsafe extern "system" fn(u32, u64, u32, i32);
        glGetProgramStageiv: unsafe extern "system" fn(u32, u32, u32, &mut i32);
        glTexStorageMem2DEXT: unsafe extern "system" fn(u32, i32, u32, i32, i32, u32, u64);
        glTexStorageMem3DEXT: unsafe extern "system" fn(u32, i32, u32, i32, i32, i32, u32, u64);
        glBufferStorageMemEXT: unsafe extern "system" fn(u32, isize, u32, u64);
    }
}
