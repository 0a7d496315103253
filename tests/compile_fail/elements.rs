//! Every bit pattern of an element is a value, and a format fixes its element.

use cuda_gl_interop::channel::GlFrame;
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::{RegisteredBuffer, RegisteredImage, Result, RowOrder};

fn bool_element(buffer: &RegisteredBuffer<bool>) {
    let _ = buffer.read();
}

fn wrong_pixels(image: &mut RegisteredImage<Rgba8>, pixels: &[f32]) -> Result<()> {
    image.write(0, 0, pixels, RowOrder::TopFirst)
}

fn wrong_format(mut frame: GlFrame<'_, u8>) {
    let _ = frame.texture::<R32F>();
}

fn main() {}
