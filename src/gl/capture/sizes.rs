//! How much of a framebuffer can be read.
//!
//! GL tells an attachment's size only through its name, and that name can be another object's: a
//! framebuffer keeps a deleted attachment, and GL gives the name out again. So each new size that
//! the names give is also measured.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::attachment::refuse;
use super::packer::Packer;
use super::reading::Reading;
use crate::gl::buffer;
use crate::{Result, RowOrder};

/// A program may make a new framebuffer or attachment for each frame.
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

    /// This waits for GL if the names say something new, or are wrong about the attachment itself.
    pub(super) fn of(reading: Reading<'_>) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        let named = Self::by_name(reading, &mut hasher)?;
        let Some(overlap) = named.overlap else { return Ok(named) };
        let key = hasher.finish();
        let mut remembered = reading.source.gl.context().measured_sizes.borrow_mut();
        if let Some(&measured) = remembered.get(&key) {
            return Ok(named.corrected_by(measured));
        }
        // What stops a measurement stops the capture too, and that says why.
        let Ok(measured) = measure(reading, overlap) else { return Ok(named) };
        // An attachment that belies its own name is measured each time, since the name's new owner
        // could take its place with no change to the key.
        if measured == overlap || Some(measured) == named.own {
            if remembered.len() == MOST_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(key, measured);
        }
        Ok(named.corrected_by(measured))
    }

    fn corrected_by(self, measured: [u32; 2]) -> Self {
        if self.overlap == Some(measured) {
            return self;
        }
        let size = self.own.and(Some(measured));
        Self { own: size, overlap: size, are_all_known: false }
    }

    /// `hasher` gets all that this goes by. It refuses a framebuffer that CUDA has a part of.
    fn by_name(reading: Reading<'_>, hasher: &mut impl Hasher) -> Result<Self> {
        let source = reading.source;
        if reading.framebuffer == 0 {
            return Ok(Self::UNKNOWN);
        }
        let mut sizes = Self { are_all_known: true, ..Self::UNKNOWN };
        (reading.framebuffer, source.point, source.label).hash(hasher);
        for each in source.all_attachments() {
            if each.attached.is_some_and(|it| source.gl.is_with_cuda(it.kind, it.name)) {
                return Err(refuse(
                    "CUDA has that framebuffer's image; drop its guard or views first",
                ));
            }
            let size = each.size();
            (each.point, each.attached.map(|it| it.name), size).hash(hasher);
            let Some([width, height]) = size else {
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

/// Finds where the bottom row and the left column end. Where neither is seen to, `expected` stands.
fn measure(reading: Reading<'_>, expected: [u32; 2]) -> Result<[u32; 2]> {
    let most = reading.source.gl.integer(glow::MAX_RENDERBUFFER_SIZE);
    let mut measured = [0; 2];
    for axis in 0..2 {
        for length in [most.min(expected[axis] + 1), most] {
            let mut size = [1, 1];
            size[axis] = length;
            measured[axis] = count_pixels(Reading { size, ..reading })?;
            if measured[axis] < length {
                break;
            }
        }
    }
    let has_end = !measured.contains(&0) && measured != [most; 2];
    Ok(if has_end { measured } else { expected })
}

/// How many pixels of a capture are the source's: those that come out the same on two backdrops.
fn count_pixels(reading: Reading<'_>) -> Result<u32> {
    let gl = reading.source.gl;
    let buffer = buffer::create(gl, reading.bytes().next_multiple_of(4))?;
    let mut packer = Packer::default();
    let mut capture_on = |backdrop| {
        // Turning over takes a blit where there can be one. That ends at the overlap, and a read may not.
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
