//! How much of a framebuffer can be read.
//!
//! GL tells an attachment's size only through its name, and that name can be another object's: a
//! framebuffer keeps a deleted attachment, and GL gives the name out again. So each new size that
//! the names give is also measured.

use super::attachment::refuse;
use super::packer::Packer;
use super::reading::Reading;
use crate::gl::buffer;
use crate::{Result, RowOrder};

/// A program may make a new framebuffer for each frame.
const MOST_REMEMBERED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// Of the attachment that is read.
    own: Option<[u32; 2]>,
    /// What all attachments of a known size have in common. GL reads nothing outside that.
    overlap: Option<[u32; 2]>,
    pub are_all_known: bool,
}

impl Sizes {
    const UNKNOWN: Self = Self { own: None, overlap: None, are_all_known: false };

    /// This waits for GL if the names give a new size, or a wrong one.
    pub(super) fn of(reading: Reading<'_>) -> Result<Self> {
        let named = Self::by_name(reading)?;
        let Some(overlap) = named.overlap else { return Ok(named) };
        let measured_sizes = &reading.source.gl.context().measured_sizes;
        if measured_sizes.borrow().get(&reading.framebuffer) == Some(&overlap) {
            return Ok(named);
        }
        let mut measured_sizes = measured_sizes.borrow_mut();
        measured_sizes.remove(&reading.framebuffer);
        // What stops a measurement stops the capture too, and that says why.
        let Ok(measured) = measure(reading, overlap) else { return Ok(named) };
        if measured != overlap && named.own.is_none() {
            return Ok(Self::UNKNOWN);
        } else if measured != overlap {
            return Ok(Self { own: Some(measured), overlap: Some(measured), are_all_known: true });
        }
        if measured_sizes.len() == MOST_REMEMBERED {
            measured_sizes.clear();
        }
        measured_sizes.insert(reading.framebuffer, overlap);
        Ok(named)
    }

    /// Refuses a framebuffer that CUDA has a part of.
    fn by_name(reading: Reading<'_>) -> Result<Self> {
        let source = reading.source;
        if reading.framebuffer == 0 {
            return Ok(Self::UNKNOWN);
        }
        let mut sizes = Self { are_all_known: true, ..Self::UNKNOWN };
        for each in source.all_attachments() {
            if each.attached.is_some_and(|it| source.gl.is_with_cuda(it.kind, it.name)) {
                return Err(refuse(
                    "CUDA has that framebuffer's image; drop its guard or views first",
                ));
            }
            let Some([width, height]) = each.size() else {
                sizes.are_all_known = false;
                continue;
            };
            if each.point == source.point {
                sizes.own = Some([width, height]);
            }
            let [least_width, least_height] = sizes.overlap.unwrap_or([width, height]);
            sizes.overlap = Some([width.min(least_width), height.min(least_height)]);
        }
        Ok(sizes)
    }

    /// The size of a capture that is given none.
    pub(super) fn whole(self) -> Option<[u32; 2]> {
        self.own.and(self.overlap)
    }

    pub(super) fn check_room(self, [width, height]: [u32; 2]) -> Result<()> {
        for (which, size) in [("it is", self.own), ("another attachment leaves", self.overlap)] {
            if let Some([has_width, has_height]) = size
                && (has_width < width || has_height < height)
            {
                return Err(refuse(format!(
                    "{which} {has_width}x{has_height}, less than the {width}x{height} to capture"
                )));
            }
        }
        Ok(())
    }
}

/// Finds where the bottom row and the left column end. Where that cannot be seen, `expected` stands.
fn measure(reading: Reading<'_>, expected: [u32; 2]) -> Result<[u32; 2]> {
    let most = reading.source.gl.integer(glow::MAX_RENDERBUFFER_SIZE);
    let mut measured = expected;
    for axis in 0..2 {
        for length in [most.min(expected[axis] + 1), most] {
            let mut size = [1, 1];
            size[axis] = length;
            let found = count_pixels(Reading { size, ..reading })?;
            if (1..length).contains(&found) {
                measured[axis] = found;
                break;
            }
        }
    }
    Ok(measured)
}

/// How many pixels of a capture are the source's: those that come out the same on two backdrops.
fn count_pixels(reading: Reading<'_>) -> Result<u32> {
    let gl = reading.source.gl;
    let buffer = buffer::create(gl, reading.bytes().next_multiple_of(4))?;
    let mut packer = Packer::default();
    let mut capture_on = |backdrop| {
        // Turning over takes a blit, which every GL ends at the overlap.
        let packed = packer.pack(Reading { backdrop, ..reading }, (&buffer, 0), RowOrder::TopFirst);
        reading.bind();
        packed?;
        buffer::read_elements::<u8>(gl, &buffer, reading.bytes())
    };
    let on_zeros = capture_on(Some(0))?;
    let on_ones = capture_on(Some(1))?;
    let pixel_bytes = reading.format.pixel_bytes();
    let pairs = on_zeros.chunks(pixel_bytes).zip(on_ones.chunks(pixel_bytes));
    Ok(pairs.filter(|(first, second)| first == second).count() as u32)
}
