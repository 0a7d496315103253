//! The 2D textures that a received buffer, or its planes, are uploaded into.

use crate::gl::{TurningUpload, UploadTexture};
use crate::layout::frame::Plane;
use crate::layout::{PixelFormat, RowOrder};
use crate::storage::Storage;
use crate::{Error, Result};

#[derive(Debug)]
struct Upload {
    plane: String,
    texture: UploadTexture,
    /// Made for the first picture that no shader can turn over.
    turning: Option<TurningUpload>,
    /// The sequence number, format and row order of what the texture holds.
    holds: Option<(u64, PixelFormat, RowOrder)>,
}

/// Each keeps its name until this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Uploads(Vec<Upload>);

impl Uploads {
    /// Uploads a plane of `size` pixels, unless its texture has that of this frame already. A plane
    /// that states another row order than `order` is turned over.
    pub(crate) fn texture(
        &mut self,
        storage: &Storage,
        sequence: u64,
        plane: &Plane,
        size: [u32; 2],
        format: PixelFormat,
        order: RowOrder,
    ) -> Result<glow::Texture> {
        let gl = storage.object.context().enter()?;
        let known = self.0.iter().position(|upload| upload.plane == plane.name());
        let index = known.unwrap_or(self.0.len());
        if known.is_none() {
            let texture = UploadTexture::new(gl)?;
            self.0.push(Upload { plane: plane.name().into(), texture, turning: None, holds: None });
        }
        let Upload { texture, turning, holds, .. } = &mut self.0[index];
        if holds.is_some() && !texture.object.exists(gl) {
            return Err(Error::StorageChanged {
                name: texture.object.name(),
                registered: "a channel's texture".into(),
                found: "deleted".into(),
            });
        }
        if *holds != Some((sequence, format, order)) {
            *holds = None;
            let source = (&*storage.object, plane.range().start);
            let turns_over = plane.layout().row_order().is_some_and(|own| own != order);
            if !texture.has_storage(size, format) && turns_over {
                texture.upload(gl, source, size, format)?;
            }
            match (texture.upload_by_shader(gl, source, size, format, turns_over), turns_over) {
                (true, _) => texture.update_mipmaps(gl, format),
                (false, false) => texture.upload(gl, source, size, format)?,
                (false, true) => {
                    let turning = match turning {
                        Some(turning) => turning,
                        none => none.insert(TurningUpload::new(gl)?),
                    };
                    turning.upload(gl, source, &texture.object, size, format)?;
                    texture.update_mipmaps(gl, format);
                }
            }
            *holds = Some((sequence, format, order));
        }
        Ok(glow::NativeTexture(texture.object.id()))
    }
}
