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
    /// Made for the first picture whose top row comes first.
    turning: Option<TurningUpload>,
    /// The sequence number and format of what the texture holds.
    holds: Option<(u64, PixelFormat)>,
}

/// Each keeps its name until this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Uploads(Vec<Upload>);

impl Uploads {
    /// Uploads a plane of `size` pixels, unless its texture has that of this frame already. As in
    /// any image, a picture's top is the texture's last row.
    pub(crate) fn texture(
        &mut self,
        storage: &Storage,
        sequence: u64,
        plane: &Plane,
        size: [u32; 2],
        format: PixelFormat,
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
        if *holds != Some((sequence, format)) {
            *holds = None;
            let source = (&*storage.object, plane.range().start);
            if plane.layout().row_order() == Some(RowOrder::TopFirst) {
                let turning = match turning {
                    Some(turning) => turning,
                    none => none.insert(TurningUpload::new(gl)?),
                };
                turning.upload(gl, source, texture, size, format)?;
            } else {
                texture.upload(gl, source, size, format)?;
            }
            *holds = Some((sequence, format));
        }
        Ok(glow::NativeTexture(texture.object.id()))
    }
}
