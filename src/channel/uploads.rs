//! The 2D textures that a received buffer, or its planes, are uploaded into.

use crate::gl::UploadTexture;
use crate::layout::PixelFormat;
use crate::storage::Storage;
use crate::{Error, Result};

#[derive(Debug)]
struct Upload {
    /// Empty for a whole frame.
    plane: String,
    texture: UploadTexture,
    /// The sequence number and format of what it holds.
    holds: Option<(u64, u32)>,
}

/// Each keeps its name until this is dropped.
#[derive(Debug, Default)]
pub(super) struct Uploads(Vec<Upload>);

/// Pixels in a frame's buffer.
pub(super) struct Picture<'a> {
    pub plane: &'a str,
    pub offset: usize,
    pub size: [u32; 2],
    pub format: PixelFormat,
}

impl Uploads {
    /// Uploads the picture, unless its texture has that of this frame already.
    pub(super) fn texture(
        &mut self,
        (storage, sequence): (&Storage, u64),
        Picture { plane, offset, size, format }: Picture<'_>,
    ) -> Result<glow::Texture> {
        let gl = storage.object.context().enter()?;
        let index = self.0.iter().position(|it| it.plane == plane).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(Upload {
                plane: plane.into(),
                texture: UploadTexture::new(gl)?,
                holds: None,
            });
        }
        let (upload, wanted) = (&mut self.0[index], Some((sequence, format.internal)));
        if upload.holds.is_some() && !upload.texture.object.exists(gl) {
            let (name, registered) = (upload.texture.object.name(), "a channel's texture".into());
            return Err(Error::StorageChanged { name, registered, found: "deleted".into() });
        } else if upload.holds != wanted {
            upload.holds = None;
            upload.texture.upload(gl, (&storage.object, offset), size, format)?;
            upload.holds = wanted;
        }
        Ok(glow::NativeTexture(upload.texture.object.id()))
    }
}
