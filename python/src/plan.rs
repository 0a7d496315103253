//! What one read or write will do. Making a plan makes every check, and touches nothing.

use cuda_gl_interop::convert::{Conversion, Layout};
use cuda_gl_interop::{PictureLayout, Scalar, TensorLayout};
use pyo3::prelude::*;

use crate::dtype;
use crate::error::{Result, usage};
use crate::objects::{GlObject, Object, Part};
use crate::options::Options;

enum Contents {
    /// With no type it reads as bytes, and takes any scalars that a shader could read.
    Scalars {
        layout: TensorLayout,
        is_typed: bool,
        offset: usize,
    },
    Pixels {
        part: Part,
        options: Options,
    },
}

/// An object, and how tensors correspond to it.
#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Port {
    pub object: Py<GlObject>,
    contents: Contents,
}

#[pymethods]
impl Port {
    /// `offset` is the byte at which writes begin.
    #[staticmethod]
    fn of_buffer(
        object: Py<GlObject>,
        dtype: Option<&str>,
        shape: Vec<usize>,
        offset: usize,
    ) -> Result<Self> {
        let layout = dtype::contiguous(dtype.unwrap_or("uint8"), &shape)?;
        Ok(Self {
            object,
            contents: Contents::Scalars { layout, is_typed: dtype.is_some(), offset },
        })
    }

    #[staticmethod]
    fn of_picture(object: Py<GlObject>, part: &str, options: Options) -> Self {
        Self { object, contents: Contents::Pixels { part: Part::named(part), options } }
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    /// A buffer's bytes, from this one on.
    Copy(usize),
    Convert(Conversion),
    Video(Layout),
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub tensor: TensorLayout,
    pub step: Step,
    pub part: Part,
    pub level: u32,
    /// What it was made for, unless the object is a buffer.
    pub picture: Option<PictureLayout>,
    /// Whether it covers all of a buffer, or of a level.
    pub is_whole: bool,
}

impl Plan {
    fn copy(tensor: TensorLayout, offset: usize, is_whole: bool) -> Self {
        let step = Step::Copy(offset);
        Self { tensor, step, part: Part::Color, level: 0, picture: None, is_whole }
    }

    fn of_pixels(
        (part, options): (Part, &Options),
        picture: PictureLayout,
        tensor: TensorLayout,
        step: Step,
    ) -> Self {
        let is_whole = options.region.is_none();
        Self { tensor, step, part, level: options.level, picture: Some(picture), is_whole }
    }
}

impl Port {
    /// `out` is the caller's tensor. With none, the plan's tensor is the one to make.
    pub fn plan_read(&self, object: &Object, out: Option<TensorLayout>) -> Result<Plan> {
        let (part, options) = match &self.contents {
            Contents::Scalars { layout, .. } => {
                out.map(|out| check_is_like(&out, layout)).transpose()?;
                return Ok(Plan::copy(*layout, 0, false));
            }
            Contents::Pixels { part, options } => (*part, options),
        };
        let picture = object.picture(part, options.level)?;
        let (tensor, step) = match (options.video, out) {
            (Some(video), None) => {
                let frame = options.frame(video, &picture)?;
                (frame.tensor()?, Step::Video(frame))
            }
            (Some(video), Some(out)) => {
                (out, Step::Video(options.frame(video, &picture)?.in_tensor(&out)?))
            }
            (None, None) => {
                let (tensor, conversion) = options.new_tensor(&picture)?;
                (tensor, Step::Convert(conversion))
            }
            (None, Some(out)) => {
                let out = options.ordered(out);
                (out, Step::Convert(options.into_tensor(&picture, &out)?))
            }
        };
        Ok(Plan::of_pixels((part, options), picture, tensor, step))
    }

    /// There is one tensor, or for video perhaps one for each plane.
    pub fn plan_write(&self, object: &Object, tensors: &[TensorLayout]) -> Result<Plan> {
        let Some(&first) = tensors.first() else { return usage("there is no tensor") };
        let options = match (&self.contents, object) {
            (Contents::Scalars { layout, is_typed, offset }, Object::Buffer(buffer)) => {
                if !is_typed {
                    check_is_readable(first.scalar())?;
                } else if first.scalar() != layout.scalar() {
                    return usage(format!(
                        "the tensor is {}, but the buffer is {}, by its `dtype`",
                        dtype::name(first.scalar()),
                        dtype::name(layout.scalar())
                    ));
                }
                let bytes = first.shape().iter().product::<usize>() * first.scalar().size();
                check_range(bytes, *offset, buffer.len())?;
                check_rows(&first, layout, is_typed.then_some(*offset))?;
                return Ok(Plan::copy(first, *offset, bytes == buffer.len()));
            }
            (Contents::Pixels { options, .. }, Object::Image(_)) => options,
            _ => return usage("captures and render targets can only be read"),
        };
        let picture = object.picture(Part::Color, options.level)?;
        let tensor = options.ordered(first);
        let step = match options.video {
            None => Step::Convert(options.out_of_tensor(&picture, &tensor)?),
            Some(video) => {
                let frame = options.frame(video, &picture)?;
                Step::Video(match tensors {
                    [whole] => frame.in_tensor(whole)?,
                    planes => video.in_planes(frame, &picture, planes)?,
                })
            }
        };
        Ok(Plan::of_pixels((Part::Color, options), picture, tensor, step))
    }

    /// That a write's tensor is as the options for reading describe it.
    pub fn check_agrees(&self, plan: &Plan) -> Result<()> {
        match (&self.contents, &plan.picture) {
            (Contents::Pixels { options, .. }, Some(picture)) => {
                options.check_agrees(picture, &plan.tensor)
            }
            _ => Ok(()),
        }
    }

    /// A read whose tensor can go back as it came.
    pub fn plan_loan(&self, object: &Object, copy: bool) -> Result<Plan> {
        let is_allowed = match object {
            Object::Buffer(_) => true,
            Object::Image(_) => copy,
            _ => false,
        };
        if !is_allowed {
            return usage("only buffers and images can be mapped, and only buffers with no copy");
        }
        let plan = self.plan_read(object, None)?;
        let (Contents::Pixels { options, .. }, Some(picture)) = (&self.contents, &plan.picture)
        else {
            return Ok(plan);
        };
        let channels = picture.format.channels();
        match plan.step {
            Step::Convert(conversion) if options.channels_of(picture, &plan.tensor) >= channels => {
                conversion.check_from_tensor(&plan.tensor, picture)?;
                Ok(plan)
            }
            _ => usage(format!(
                "`map` writes all {channels} channels back, so it must lend them all; \
                 slice the tensor instead"
            )),
        }
    }
}

fn describe(tensor: &TensorLayout) -> String {
    format!("{} {:?}", dtype::name(tensor.scalar()), tensor.shape())
}

fn check_is_like(out: &TensorLayout, buffer: &TensorLayout) -> Result<()> {
    if (out.scalar(), out.shape()) != (buffer.scalar(), buffer.shape()) {
        return usage(format!(
            "`out` is {}, but the buffer is {}",
            describe(out),
            describe(buffer)
        ));
    } else if !out.is_contiguous() {
        return usage("a buffer's `out` must be contiguous");
    }
    Ok(())
}

/// Whether a tensor's scalars, taken in order, land in rows of the same length as its own.
fn keeps_rows(tensor: &[usize], buffer: &[usize]) -> bool {
    let sizes = |shape: &[usize]| -> Vec<usize> {
        shape.iter().copied().filter(|&size| size != 1).collect()
    };
    let ([_, own_row @ ..], [_, row @ ..]) = (tensor, buffer) else { return true };
    let is_flat = own_row.is_empty() || row.is_empty();
    // The leading dimensions may be grouped otherwise, as when a grid of points goes into a list.
    let is_regrouped = tensor.ends_with(row) || buffer.ends_with(own_row);
    is_flat || is_regrouped || sizes(tensor) == sizes(buffer)
}

/// For a buffer that has no type.
fn check_is_readable(scalar: Scalar) -> Result<()> {
    // These are NumPy's defaults, and a shader would read each as two numbers.
    if matches!(scalar, Scalar::F64 | Scalar::I64) {
        let name = dtype::name(scalar);
        return usage(format!(
            "the tensor is {name}, which GL would misread; convert it to 32 bits, or if {name} \
             is meant, give the buffer that `dtype`"
        ));
    }
    Ok(())
}

fn check_range(bytes: usize, offset: usize, buffer_bytes: usize) -> Result<()> {
    let room = buffer_bytes.saturating_sub(offset);
    if bytes > room {
        return usage(format!(
            "the tensor has {bytes} bytes, but the range from byte {offset} on has {room}"
        ));
    }
    Ok(())
}

/// `offset` is given if the buffer has a type, and so has places where rows and scalars begin.
fn check_rows(tensor: &TensorLayout, buffer: &TensorLayout, offset: Option<usize>) -> Result<()> {
    if !keeps_rows(tensor.shape(), buffer.shape()) {
        return usage(format!(
            "the tensor's shape is {:?}, but the buffer's is {:?}; give whole rows, or flatten it",
            tensor.shape(),
            buffer.shape()
        ));
    }
    let last = match (tensor.shape(), buffer.shape()) {
        ([_, .., last], [_, _, ..]) => *last,
        _ => 1,
    };
    let unit = last * tensor.scalar().size();
    if let Some(offset) = offset.filter(|offset| !offset.is_multiple_of(unit)) {
        return usage(format!("`offset` counts bytes, so {offset} must be a multiple of {unit}"));
    }
    Ok(())
}
