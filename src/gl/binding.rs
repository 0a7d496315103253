//! Bindings that the caller asks for, which last as long as their guard.

use super::context::{Gl, Progress};
use super::features::{NEVER, Since};
use super::object::GlObject;
use super::scope::Binding;
use crate::error::{Error, Result};

macro_rules! buffer_targets {
    ($($variant:ident = $target:ident, $query:ident, $since:expr;)*) => {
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
        }
    };
}

const ALWAYS: Since = [(0, 0); 2];

buffer_targets! {
    Array = ARRAY_BUFFER, ARRAY_BUFFER_BINDING, ALWAYS;
    ElementArray = ELEMENT_ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER_BINDING, ALWAYS;
    PixelPack = PIXEL_PACK_BUFFER, PIXEL_PACK_BUFFER_BINDING, ALWAYS;
    PixelUnpack = PIXEL_UNPACK_BUFFER, PIXEL_UNPACK_BUFFER_BINDING, ALWAYS;
    CopyRead = COPY_READ_BUFFER, COPY_READ_BUFFER_BINDING, ALWAYS;
    CopyWrite = COPY_WRITE_BUFFER, COPY_WRITE_BUFFER_BINDING, ALWAYS;
    Uniform = UNIFORM_BUFFER, UNIFORM_BUFFER_BINDING, ALWAYS;
    TransformFeedback = TRANSFORM_FEEDBACK_BUFFER, TRANSFORM_FEEDBACK_BUFFER_BINDING, ALWAYS;
    Texture = TEXTURE_BUFFER, TEXTURE_BUFFER_BINDING, [(3, 1), (3, 2)];
    DrawIndirect = DRAW_INDIRECT_BUFFER, DRAW_INDIRECT_BUFFER_BINDING, [(4, 0), (3, 1)];
    AtomicCounter = ATOMIC_COUNTER_BUFFER, ATOMIC_COUNTER_BUFFER_BINDING, [(4, 2), (3, 1)];
    DispatchIndirect = DISPATCH_INDIRECT_BUFFER, DISPATCH_INDIRECT_BUFFER_BINDING, [(4, 3), (3, 1)];
    ShaderStorage = SHADER_STORAGE_BUFFER, SHADER_STORAGE_BUFFER_BINDING, [(4, 3), (3, 1)];
    Query = QUERY_BUFFER, QUERY_BUFFER_BINDING, [(4, 4), NEVER];
}

impl BufferTarget {
    pub(crate) fn check_supported(self, gl: Gl<'_>) -> Result<()> {
        if gl.features().buffer_targets.contains(&self) {
            Ok(())
        } else {
            Err(Error::Unsupported(format!("this GL version has no {}", self.name())))
        }
    }
}

/// A binding point, on a texture unit if it is a texture's.
type Place = (Binding, Option<u32>);

/// Where guards have bound one object, and the number of the last guard that did so in each place.
#[derive(Debug, Default)]
pub(super) struct Guards {
    newest: Vec<(Place, u64)>,
    count: u64,
}

impl GlObject {
    /// Whether a forgotten guard still binds it. Only for when no guard is alive.
    pub(crate) fn is_left_bound(&self, gl: Gl<'_>) -> bool {
        let forgotten = &mut self.guards.borrow_mut().newest;
        forgotten.retain(|&((binding, unit), _)| {
            let _unit = unit.map(|unit| gl.on_texture_unit(unit));
            binding.get(gl) == self.name()
        });
        !forgotten.is_empty()
    }
}

#[derive(Debug)]
struct Held<'a> {
    object: &'a GlObject,
    entry: (Place, u64),
}

impl<'a> Held<'a> {
    fn new(gl: Gl<'_>, object: &'a GlObject, binding: Binding, unit: Option<u32>) -> Self {
        let _unit = unit.map(|unit| gl.on_texture_unit(unit));
        binding.set(gl, object.name());
        let Guards { newest, count } = &mut *object.guards.borrow_mut();
        *count += 1;
        let entry = ((binding, unit), *count);
        newest.retain(|other| other.0 != entry.0);
        newest.push(entry);
        Self { object, entry }
    }

    fn unbind(&mut self) -> Result<()> {
        // Only the newest guard unbinds: `bound = buffer.bind(..)?` drops the old one last.
        let newest = &mut self.object.guards.borrow_mut().newest;
        let Some(index) = newest.iter().position(|&entry| entry == self.entry) else {
            return Ok(());
        };
        let (((binding, unit), _), name) = (newest.swap_remove(index), self.object.name());
        let clear = move |gl: Gl<'_>| {
            let _unit = unit.map(|unit| gl.on_texture_unit(unit));
            // Whatever was bound there since is not ours to unbind.
            if binding.get(gl) == name {
                binding.set(gl, 0);
            }
        };
        let context = self.object.context();
        context.current().map(clear).inspect_err(|_| {
            context.release(move |gl| {
                clear(gl);
                Ok(Progress::Done)
            });
        })
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // Under another context the unbinding is only put off, so there is nothing to report.
        let _put_off = self.unbind();
    }
}

/// A buffer that is bound for GL to use. It cannot be mapped while this lives; dropping this unbinds it.
#[derive(Debug)]
#[must_use = "the buffer is unbound when this is dropped"]
pub struct BoundBuffer<'a>(Held<'a>);

impl<'a> BoundBuffer<'a> {
    pub(crate) fn new(gl: Gl<'_>, buffer: &'a GlObject, target: BufferTarget) -> Result<Self> {
        target.check_supported(gl)?;
        Ok(Self(Held::new(gl, buffer, Binding::Buffer(target), None)))
    }

    /// Unbinds, or says why that was put off.
    pub fn unbind(mut self) -> Result<()> {
        self.0.unbind()
    }
}

/// An image that is bound for GL to use. It cannot be mapped while this lives; dropping this unbinds it.
#[derive(Debug)]
#[must_use = "the image is unbound when this is dropped"]
pub struct BoundImage<'a>(Held<'a>);

impl<'a> BoundImage<'a> {
    pub(crate) fn new(
        gl: Gl<'_>,
        image: &'a GlObject,
        binding: Binding,
        unit: u32,
    ) -> Result<Self> {
        let last_unit = gl.integer(glow::MAX_COMBINED_TEXTURE_IMAGE_UNITS).saturating_sub(1);
        Error::check_limit("the texture unit", unit.into(), last_unit.into())?;
        Ok(Self(Held::new(gl, image, binding, Some(unit))))
    }

    /// Unbinds, or says why that was put off.
    pub fn unbind(mut self) -> Result<()> {
        self.0.unbind()
    }
}
