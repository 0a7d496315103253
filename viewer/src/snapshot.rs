//! One frame as a picture on the host, with no display and no GL.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::ipc::{self, IpcError, IpcFrame};
use cuda_gl_interop::{Error, FrameLayout};

use crate::camera::{Camera, Extents};
use crate::controls::Controls;
use crate::hints::Hints;
use crate::painter::Painter;
use crate::picture::Picture;
use crate::report::{Failure, Result};
use crate::source::Source;

/// A small plane is enlarged by a whole factor, up to this many pixels along its longer side.
const ENLARGED_SIDE: f64 = 512.0;
/// The planes in a row of the picture share this many pixels. Larger ones are shrunk.
const LONGEST_SIDE: f64 = 2048.0;

/// The first frame to arrive whose number is at least `sequence`.
pub(crate) fn wait_for_frame(
    source: &mut Source,
    sequence: u64,
    timeout: Duration,
) -> Result<IpcFrame<'static>> {
    let start = Instant::now();
    loop {
        match source.recv(timeout.saturating_sub(start.elapsed())) {
            Ok(frame) if frame.sequence() >= sequence => return Ok(frame),
            Ok(_) | Err(Error::Disconnected { .. }) => {}
            Err(Error::TimedOut) => return Err(no_frame(source, timeout)),
            Err(Error::Ipc(IpcError::WrongGpu { theirs, .. })) => source.move_to_gpu(&theirs)?,
            Err(error) => return Err(error.into()),
        }
    }
}

fn no_frame(source: &Source, timeout: Duration) -> Failure {
    let names = ipc::names().unwrap_or_default();
    let address = source.address();
    format!("no frame came from `{address}` in {timeout:?}. The live exports are {names:?}.").into()
}

/// Draws the chosen plane, or else all side by side. Each has `size`, or else the size that suits it.
pub(crate) fn draw(
    frame: &IpcFrame<'_>,
    stream: &Arc<CudaStream>,
    controls: &Controls,
    size: Option<[u32; 2]>,
) -> Result<Picture> {
    let positions = positions_to_draw(frame.layout(), controls.plane.as_deref())?;
    let columns = match positions.len() {
        few @ ..=3 => few,
        many => (many as f64).sqrt().ceil() as usize,
    };
    let hints = Hints::read(frame.metadata());
    let mut painter = Painter::new(stream)?;
    let mut pictures = Vec::new();
    for position in positions {
        let extent = controls.grid(&frame.layout().planes()[position], &hints).extent();
        let size = size.unwrap_or_else(|| suitable_size(extent, LONGEST_SIDE / columns as f64));
        painter.paint(frame, position, controls, size)?;
        let rgba = stream.clone_dtoh(painter.pixels())?;
        stream.synchronize()?;
        let pixels = rgba.into_iter().map(|[red, green, blue, _]| [red, green, blue]).collect();
        pictures.push(Picture { size, pixels });
    }
    Ok(Picture::sheet(&pictures, columns))
}

fn positions_to_draw(layout: &FrameLayout, chosen: Option<&str>) -> Result<Vec<usize>> {
    let planes = layout.planes();
    if let Some(chosen) = chosen {
        let names: Vec<_> = planes.iter().map(|plane| plane.name()).collect();
        let position = names.iter().position(|&name| name == chosen);
        return Ok(vec![position.ok_or(format!("there is no plane {chosen:?}, only {names:?}"))?]);
    }
    // A plane with no dimensions is one number, such as a loss, whose colour says nothing.
    let is_picture = |&position: &usize| !planes[position].layout().shape().is_empty();
    let pictures: Vec<_> = (0..planes.len()).filter(is_picture).collect();
    Ok(if pictures.is_empty() { vec![0] } else { pictures })
}

/// The size that a grid fills when it fits a square. Where it can, a value is a whole number of pixels.
fn suitable_size(grid: [f64; 2], longest_side: f64) -> [u32; 2] {
    let longer = grid[0].max(grid[1]);
    let enlarged = longer * (ENLARGED_SIDE / longer).floor().max(1.0);
    let step = Camera::default().step(Extents { window: [enlarged.min(longest_side); 2], grid });
    [0, 1].map(|axis| (grid[axis] / step[axis]).round().max(1.0) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_neither_tiny_nor_huge() {
        assert_eq!(suitable_size([28.0, 28.0], LONGEST_SIDE), [504, 504]);
        assert_eq!(suitable_size([640.0, 480.0], LONGEST_SIDE), [640, 480]);
        assert_eq!(suitable_size([8192.0, 4096.0], LONGEST_SIDE), [2048, 1024]);
        assert_eq!(suitable_size([2.0, 100_000.0], LONGEST_SIDE), [32, 2048]);
    }
}
