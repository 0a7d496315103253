//! Owning types for GL objects, in four groups: `context`, `buffer`, `image` and `capture`.
//!
//! A GL call is sound when its context is current, the function exists in that context, and its
//! pointers are valid. A [`Gl`] proves the first. The calls here are in GL 3.3 and
//! GLES 3.0, or are guarded by [`Features`]. SAFETY comments cover the rest.

pub(crate) mod buffer;
pub(crate) mod capture;
pub(crate) mod context;
pub(crate) mod image;

pub(crate) use self::capture::attachment::Attachment;
pub(crate) use self::capture::framebuffer;
pub(crate) use self::capture::packer::Packer;
pub(crate) use self::context::binding::{BoundBuffer, BoundImage};
pub(crate) use self::context::features::Features;
pub(crate) use self::context::fence::{self, Fence};
pub(crate) use self::context::gate::{Cache, Gl, GlContext, Progress};
pub(crate) use self::context::object::{GlName, GlObject};
pub(crate) use self::context::scope::{Binding, Undo};
pub(crate) use self::context::target::{BufferTarget, Kind, Since};
pub(crate) use self::context::unbound::{IfBound, Unbound};
pub(crate) use self::image::from_buffer::UploadTexture;
pub(crate) use self::image::imported::ImportedMemory;
pub(crate) use self::image::shape::{ImageShape, ImageTarget, Part};
pub(crate) use self::image::storage::Image;
pub(crate) use self::image::turning_upload::TurningUpload;
