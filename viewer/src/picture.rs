//! Pixels on the host, and their PNG.

use std::path::Path;

use crate::kernels::BACKGROUND;
use crate::report::Result;

/// The pixels between two pictures on a sheet.
const GAP: u32 = 8;

/// RGB, with the top row first.
pub(crate) struct Picture {
    pub size: [u32; 2],
    pub pixels: Vec<[u8; 3]>,
}

impl Picture {
    /// Lays pictures out in reading order, each at the top left of its cell.
    pub(crate) fn sheet(pictures: &[Self], columns: usize) -> Self {
        let mut corners = Vec::new();
        let mut size = [0; 2];
        let mut top = 0;
        for row in pictures.chunks(columns) {
            let mut left = 0;
            for picture in row {
                corners.push([left, top]);
                size[0] = size[0].max(left + picture.size[0]);
                size[1] = size[1].max(top + picture.size[1]);
                left += picture.size[0] + GAP;
            }
            top = size[1] + GAP;
        }
        let width = size[0] as usize;
        let mut pixels = vec![[BACKGROUND; 3]; width * size[1] as usize];
        for (picture, [left, top]) in pictures.iter().zip(corners) {
            for (y, row) in picture.pixels.chunks(picture.size[0] as usize).enumerate() {
                let start = (top as usize + y) * width + left as usize;
                pixels[start..start + row.len()].copy_from_slice(row);
            }
        }
        Self { size, pixels }
    }

    pub(crate) fn to_png(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.size[0], self.size[1]);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        Ok(bytes)
    }

    pub(crate) fn save(&self, path: &Path) -> Result {
        let written = std::fs::write(path, self.to_png()?);
        Ok(written.map_err(|error| format!("cannot save {}: {error}", path.display()))?)
    }
}
