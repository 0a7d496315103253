//! Sets aside the application's GL state that would change the pixels of a read, upload or blit.
//!
//! Only what differs from the neutral value is touched, and dropping the result puts it back.
//! Vertex and shader state is absent from the tables, because nothing here draws.
#![allow(unsafe_code)]

use glow::HasContext;

use crate::Result;
use crate::gl::{Binding, BufferTarget, Features, Gl, Undo};

/// The call that sets a piece of state. Each value is kept in 32 bits.
#[derive(Clone, Copy)]
enum Setter {
    PixelStore,
    /// The value is a float's bits.
    PixelTransfer,
    ClampColor,
    Enable,
    /// A switch that each viewport has. Blits and clears heed only the first.
    EnableFirst,
    /// Of the first draw buffer, one bit for each channel.
    ColorMask,
    DepthMask,
    /// Of front faces, which is the one that clears heed.
    StencilMask,
}
use Setter::*;

/// Pieces of state that have the same neutral value: which contexts have them, and their names.
type Group = (fn(&Features) -> bool, Setter, u32, &'static [u32]);

/// The most names in one table.
const MOST: usize = 40;
const ONE: u32 = 1f32.to_bits();

#[rustfmt::skip]
const PACK: &[Group] = &[
    (|_| true, PixelStore, 1, &[glow::PACK_ALIGNMENT]),
    (|_| true, PixelStore, 0, &[glow::PACK_ROW_LENGTH, glow::PACK_SKIP_ROWS, glow::PACK_SKIP_PIXELS]),
    (|has| !has.is_es, PixelStore, 0, &[glow::PACK_SWAP_BYTES, glow::PACK_IMAGE_HEIGHT, glow::PACK_SKIP_IMAGES]),
    (|has| !has.is_es, ClampColor, 0, &[glow::CLAMP_READ_COLOR]),
    // PACK_INVERT_MESA and PACK_REVERSE_ROW_ORDER_ANGLE.
    (|has| has.pack_invert, PixelStore, 0, &[0x8758]),
    (|has| has.pack_reverse, PixelStore, 0, &[0x93a4]),
];

#[rustfmt::skip]
const UNPACK: &[Group] = &[
    (|_| true, PixelStore, 1, &[glow::UNPACK_ALIGNMENT]),
    (|_| true, PixelStore, 0, &[glow::UNPACK_ROW_LENGTH, glow::UNPACK_SKIP_ROWS, glow::UNPACK_SKIP_PIXELS]),
    (|_| true, PixelStore, 0, &[glow::UNPACK_IMAGE_HEIGHT, glow::UNPACK_SKIP_IMAGES]),
    (|has| !has.is_es, PixelStore, 0, &[glow::UNPACK_SWAP_BYTES]),
];

/// What a compatibility context does to pixels on their way in or out. glow lacks these names.
#[rustfmt::skip]
const TRANSFER: &[Group] = &[
    // The scales, then the biases, of red, green, blue, alpha and depth.
    (|has| has.is_compatibility, PixelTransfer, ONE, &[0xd14, 0xd18, 0xd1a, 0xd1c, 0xd1e]),
    (|has| has.is_compatibility, PixelTransfer, 0, &[0xd15, 0xd19, 0xd1b, 0xd1d, 0xd1f]),
    // MAP_COLOR, MAP_STENCIL, INDEX_SHIFT and INDEX_OFFSET.
    (|has| has.is_compatibility, PixelTransfer, 0, &[0xd10, 0xd11, 0xd12, 0xd13]),
    // CLAMP_FRAGMENT_COLOR.
    (|has| has.is_compatibility, ClampColor, 0, &[0x891b]),
    // Three colour tables, three convolutions, HISTOGRAM and MINMAX.
    (|has| has.imaging, Enable, 0, &[0x80d0, 0x80d1, 0x80d2, 0x8010, 0x8011, 0x8012, 0x8024, 0x802e]),
    // The scales, then the biases, that follow the convolution and the colour matrix.
    (|has| has.imaging, PixelTransfer, ONE, &[0x801c, 0x801d, 0x801e, 0x801f, 0x80b4, 0x80b5, 0x80b6, 0x80b7]),
    (|has| has.imaging, PixelTransfer, 0, &[0x8020, 0x8021, 0x8022, 0x8023, 0x80b8, 0x80b9, 0x80ba, 0x80bb]),
];

/// Reads heed this on some drivers, as well as blits.
const SRGB: &[Group] = &[
    (|has| !has.is_es, Enable, 0, &[glow::FRAMEBUFFER_SRGB]),
    // GLES may decode whatever this says, so it must encode too.
    (|has| has.is_es && has.srgb_write_control, Enable, 1, &[glow::FRAMEBUFFER_SRGB]),
];

const DRAW: &[Group] = &[
    (|_| true, Enable, 0, &[glow::RASTERIZER_DISCARD, glow::DITHER]),
    (|_| true, EnableFirst, 0, &[glow::SCISSOR_TEST]),
    // SCISSOR_TEST_EXCLUSIVE_NV.
    (|has| has.exclusive_scissor, EnableFirst, 0, &[0x9555]),
    (|_| true, ColorMask, 0b1111, &[glow::COLOR_WRITEMASK]),
    (|_| true, DepthMask, 1, &[glow::DEPTH_WRITEMASK]),
    (|_| true, StencilMask, 0xff, &[glow::STENCIL_WRITEMASK]),
];

const _: () = {
    let tables = [PACK, UNPACK, TRANSFER, SRGB, DRAW];
    let mut table = 0;
    while table < tables.len() {
        let mut group = 0;
        let mut names = 0;
        while group < tables[table].len() {
            names += tables[table][group].3.len();
            group += 1;
        }
        assert!(names <= MOST);
        table += 1;
    }
};

impl Setter {
    fn get(self, gl: Gl<'_>, name: u32) -> u32 {
        // SAFETY: the tables name only state that the context has. The colour mask has four values,
        // and the rest have one.
        unsafe {
            match self {
                PixelTransfer => gl.get_parameter_f32(name).to_bits(),
                Enable | EnableFirst => gl.is_enabled(name).into(),
                ColorMask => {
                    let mut mask = [0; 4];
                    gl.get_parameter_i32_slice(name, &mut mask);
                    mask.iter().rev().fold(0, |bits, &is_on| bits << 1 | u32::from(is_on != 0))
                }
                // Drivers differ in how they report a full mask, so that one is never set again.
                StencilMask if gl.integer(name) & 0xff == 0xff => 0xff,
                PixelStore | ClampColor | DepthMask | StencilMask => gl.integer(name),
            }
        }
    }

    fn set(self, gl: Gl<'_>, name: u32, value: u32) {
        let raw = gl.raw();
        let features = gl.features();
        let [red, green, blue, alpha] = [1, 2, 4, 8].map(|bit| value & bit != 0);
        // SAFETY: the tables name only state that the context has, and no pointer is involved.
        unsafe {
            match (self, value != 0) {
                (PixelStore, _) => gl.pixel_store_i32(name, value as i32),
                (PixelTransfer, _) => {
                    raw.glPixelTransferf.map_or((), |set| set(name, f32::from_bits(value)))
                }
                (ClampColor, _) => raw.glClampColor.map_or((), |set| set(name, value)),
                (EnableFirst, true) if features.viewport_arrays => gl.enable_draw_buffer(name, 0),
                (EnableFirst, false) if features.viewport_arrays => gl.disable_draw_buffer(name, 0),
                (Enable | EnableFirst, true) => gl.enable(name),
                (Enable | EnableFirst, false) => gl.disable(name),
                (ColorMask, _) if features.indexed_masks => {
                    gl.color_mask_draw_buffer(0, red, green, blue, alpha)
                }
                (ColorMask, _) => gl.color_mask(red, green, blue, alpha),
                (DepthMask, is_on) => gl.depth_mask(is_on),
                (StencilMask, _) => gl.stencil_mask_separate(glow::FRONT, value),
            }
        }
    }
}

impl Gl<'_> {
    /// Pixel reads give the stored values, to `buffer` or to the host if that is 0, in tight rows.
    pub(crate) fn pack_into(self, buffer: u32) -> Result<impl Sized> {
        self.transfers(BufferTarget::PixelPack, buffer, PACK)
    }

    /// Pixel uploads store the given values, from `buffer` or from the host if that is 0, in tight rows.
    pub(crate) fn unpack_from(self, buffer: u32) -> Result<impl Sized> {
        self.transfers(BufferTarget::PixelUnpack, buffer, UNPACK)
    }

    /// Blits and clears write every pixel and channel, unchanged.
    pub(crate) fn plain_blits(self) -> Result<impl Sized> {
        self.check_no_display_list()?;
        self.check_unconditional()?;
        self.barrier(glow::FRAMEBUFFER_BARRIER_BIT);
        Ok((self.set_aside(DRAW), self.set_aside(SRGB), self.without_window_rectangles()))
    }

    fn transfers(
        self,
        target: BufferTarget,
        buffer: u32,
        store: &'static [Group],
    ) -> Result<impl Sized> {
        self.check_no_display_list()?;
        self.barrier(
            glow::PIXEL_BUFFER_BARRIER_BIT
                | glow::TEXTURE_UPDATE_BARRIER_BIT
                | glow::FRAMEBUFFER_BARRIER_BIT,
        );
        let tables = [store, TRANSFER, SRGB].map(|table| self.set_aside(table));
        Ok((self.bind(Binding::Buffer(target), buffer), tables, self.without_color_matrix()))
    }

    fn set_aside(self, table: &'static [Group]) -> Undo<impl FnMut()> {
        let settings = move || {
            let groups = table.iter().filter(move |group| group.0(self.features()));
            groups.flat_map(|&(_, setter, neutral, names)| {
                names.iter().map(move |&name| (setter, name, neutral))
            })
        };
        let mut changed = [None; MOST];
        for ((setter, name, neutral), before) in settings().zip(&mut changed) {
            *before = Some(setter.get(self, name)).filter(|&value| value != neutral);
            if before.is_some() {
                setter.set(self, name, neutral);
            }
        }
        Undo::new(move || {
            for ((setter, name, _), before) in settings().zip(changed) {
                before.into_iter().for_each(|value| setter.set(self, name, value));
            }
        })
    }

    fn without_color_matrix(self) -> Option<Undo<impl FnMut()>> {
        const COLOR_MATRIX: u32 = 0x80b1;
        const MATRIX_MODE: u32 = 0x0ba0;
        let calls = self.raw().glMatrixMode.zip(self.raw().glLoadMatrixf);
        let (set_mode, load) = calls.filter(|_| self.features().imaging)?;
        // SAFETY: the context has the imaging subset, and a matrix has 16 values.
        let replace = move |matrix: &[f32; 16]| unsafe {
            let mode = self.integer(MATRIX_MODE);
            set_mode(glow::COLOR);
            load(matrix);
            set_mode(mode);
        };
        let identity = std::array::from_fn(|index| f32::from(index % 5 == 0));
        let mut before = identity;
        // SAFETY: as above.
        unsafe { self.get_parameter_f32_slice(COLOR_MATRIX, &mut before) };
        (before != identity).then(|| {
            replace(&identity);
            Undo::new(move || replace(&before))
        })
    }

    fn without_window_rectangles(self) -> Option<Undo<impl FnMut()>> {
        const EXCLUSIVE: u32 = 0x8f11;
        const RECTANGLE: u32 = 0x8f12;
        const MODE: u32 = 0x8f13;
        const COUNT: u32 = 0x8f15;
        let set = self.raw().glWindowRectanglesEXT.filter(|_| self.features().window_rectangles)?;
        // Hardware has 8 at most.
        let mut boxes = [[0; 4]; 32];
        let mode = self.integer(MODE);
        let count = self.integer(COUNT).min(boxes.len() as u32);
        // SAFETY: the extension is there, a rectangle has four values, and `count` of them fit.
        ((mode, count) != (EXCLUSIVE, 0)).then(|| unsafe {
            for (index, rectangle) in (0..count).zip(&mut boxes) {
                (self.raw().glGetIntegeri_v)(RECTANGLE, index, rectangle.as_mut_ptr());
            }
            set(EXCLUSIVE, 0, boxes.as_ptr());
            Undo::new(move || set(mode, count as i32, boxes.as_ptr()))
        })
    }

    /// Gives the texture that is bound to `target` another value of a parameter for a while.
    pub(crate) fn with_texture_parameter(
        self,
        target: u32,
        name: u32,
        value: i32,
    ) -> Option<Undo<impl FnMut()>> {
        // SAFETY: the callers name only parameters that are one value.
        unsafe {
            let before = self.get_tex_parameter_i32(target, name);
            (before != value).then_some(())?;
            let _pending = self.set_error_aside();
            self.tex_parameter_i32(target, name, value);
            // NVIDIA's GLES refuses this for a texture that CUDA has registered.
            let is_changed = self.get_error() == glow::NO_ERROR;
            is_changed.then(|| Undo::new(move || self.tex_parameter_i32(target, name, before)))
        }
    }

    fn has_srgb_switch(self) -> bool {
        !self.features().is_es || self.features().srgb_write_control
    }

    /// Whether `GL_FRAMEBUFFER_SRGB` is on. A GLES that lacks the switch always encodes.
    pub(crate) fn encodes_srgb(self) -> bool {
        !self.has_srgb_switch() || Enable.get(self, glow::FRAMEBUFFER_SRGB) != 0
    }

    /// Turns `GL_FRAMEBUFFER_SRGB` on or off for a while.
    pub(crate) fn with_srgb_encoding(self, is_on: bool) -> Option<Undo<impl FnMut()>> {
        (self.has_srgb_switch() && self.encodes_srgb() != is_on).then(|| {
            Enable.set(self, glow::FRAMEBUFFER_SRGB, is_on.into());
            Undo::new(move || Enable.set(self, glow::FRAMEBUFFER_SRGB, (!is_on).into()))
        })
    }

    /// Within [`pack_into`](Self::pack_into), for a read into a normalised type. NVIDIA's GL would
    /// otherwise wrap negative values round.
    pub(crate) fn clamped_reads(self) -> Option<Undo<impl FnMut()>> {
        (!self.features().is_es).then(|| {
            ClampColor.set(self, glow::CLAMP_READ_COLOR, 1);
            Undo::new(move || ClampColor.set(self, glow::CLAMP_READ_COLOR, 0))
        })
    }
}
