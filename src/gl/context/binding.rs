//! Bindings that the caller asks for, which last as long as their guard.
#![allow(unsafe_code)]

use super::object::{Guards, Place};
use crate::gl::{Binding, BufferTarget, Gl, GlObject, Progress};
use crate::{Error, Result};

impl BufferTarget {
    pub(crate) fn check_supported(self, gl: Gl<'_>) -> Result<()> {
        if gl.features().buffer_targets.contains(&self) {
            Ok(())
        } else {
            Err(Error::Unsupported(format!("this GL version has no {}", self.name())))
        }
    }
}

impl Place {
    /// On whichever texture unit and vertex array are active.
    pub(in crate::gl) fn active(binding: Binding) -> Self {
        Self { binding, unit: None, vertex_array: None }
    }

    /// Makes the place's texture unit or vertex array the active one for a while.
    pub(in crate::gl) fn visit(self, gl: Gl<'_>) -> impl Sized {
        let elsewhere = |&name: &u32| name != Binding::VertexArray.get(gl);
        (
            self.unit.map(|unit| gl.on_texture_unit(unit)),
            self.vertex_array.filter(elsewhere).map(|name| gl.bind(Binding::VertexArray, name)),
        )
    }
}

impl GlObject {
    /// Whether a forgotten guard still binds this image. Only for when no guard is alive.
    pub(in crate::gl) fn is_left_bound(&self, gl: Gl<'_>) -> bool {
        let forgotten = &mut self.guards.borrow_mut().newest;
        forgotten.retain(|(place, _)| {
            let _there = place.visit(gl);
            place.binding.get(gl) == self.name()
        });
        !forgotten.is_empty()
    }

    /// Whether a guard that has ended made this the index buffer of the bound vertex array.
    pub(in crate::gl) fn belongs_to_vertex_array(&self, gl: Gl<'_>) -> bool {
        self.guards.borrow().vertex_arrays.contains(&Binding::VertexArray.get(gl))
    }
}

#[derive(Debug)]
struct Held<'a> {
    object: &'a GlObject,
    entry: (Place, u64),
}

impl<'a> Held<'a> {
    fn new(gl: Gl<'_>, object: &'a GlObject, place: Place) -> Self {
        let _there = place.visit(gl);
        place.binding.set(gl, object.name());
        let Guards { newest, count, vertex_arrays } = &mut *object.guards.borrow_mut();
        if place.vertex_array.is_some() {
            // Deleted vertex arrays are forgotten before the list has to grow.
            let is_full = vertex_arrays.len() == vertex_arrays.capacity();
            vertex_arrays.retain(|&name| {
                // SAFETY: a query that takes any name.
                let exists = || unsafe { (gl.raw().glIsVertexArray)(name) != 0 };
                Some(name) != place.vertex_array && (!is_full || exists())
            });
        }
        *count += 1;
        let entry = (place, *count);
        newest.retain(|other| other.0 != place);
        newest.push(entry);
        Self { object, entry }
    }

    fn unbind(&mut self) -> Result<()> {
        // Only the newest guard unbinds: `bound = buffer.bind(..)?` drops the old one last.
        let Guards { newest, vertex_arrays, .. } = &mut *self.object.guards.borrow_mut();
        let Some(index) = newest.iter().position(|&entry| entry == self.entry) else {
            return Ok(());
        };
        let (place, _) = newest.swap_remove(index);
        let name = self.object.name();
        if let Some(vertex_array @ 1..) = place.vertex_array {
            // An index buffer is part of its vertex array, just as the attributes' buffers are.
            vertex_arrays.push(vertex_array);
            return Ok(());
        }
        let clear = move |gl: Gl<'_>| {
            if place.unit.is_some() {
                gl.check_no_display_list()?;
            }
            let _there = place.visit(gl);
            // Whatever was bound there since is not ours to unbind.
            if place.binding.get(gl) == name {
                place.binding.set(gl, 0);
            }
            Ok(Progress::Done)
        };
        let context = self.object.context();
        context.current().and_then(clear).map(drop).inspect_err(|_| {
            context.dispose(move |gl| clear(gl).or(Ok(Progress::Later)));
        })
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // Under another context the unbinding is only put off, so there is nothing to report.
        let _put_off = self.unbind();
    }
}

/// A buffer that is bound for GL to use. It cannot be mapped while this lives; dropping this unbinds it.
///
/// An [`ElementArray`](BufferTarget::ElementArray) buffer stays in the vertex array that was bound,
/// unless that was vertex array 0.
#[derive(Debug)]
#[must_use = "the buffer is unbound when this is dropped"]
pub struct BoundBuffer<'a>(Held<'a>);

impl<'a> BoundBuffer<'a> {
    pub(crate) fn new(gl: Gl<'_>, buffer: &'a GlObject, target: BufferTarget) -> Result<Self> {
        target.check_supported(gl)?;
        let vertex_array =
            (target == BufferTarget::ElementArray).then(|| Binding::VertexArray.get(gl));
        let place = Place { binding: Binding::Buffer(target), unit: None, vertex_array };
        Ok(Self(Held::new(gl, buffer, place)))
    }

    /// Unbinds, or says why that was put off.
    pub fn unbind(mut self) -> Result<()> {
        self.0.unbind()
    }
}

/// An image that is bound for GL to use. It cannot be mapped while this lives; dropping this unbinds it.
#[derive(Debug)]
#[must_use = "the image is unbound when this is dropped"]
pub struct BoundImage<'a>(Held<'a>);

impl<'a> BoundImage<'a> {
    pub(crate) fn new(
        gl: Gl<'_>,
        image: &'a GlObject,
        binding: Binding,
        unit: u32,
    ) -> Result<Self> {
        gl.check_no_display_list()?;
        let last_unit = gl.integer(glow::MAX_COMBINED_TEXTURE_IMAGE_UNITS).saturating_sub(1);
        Error::check_limit("the texture unit", unit.into(), last_unit.into())?;
        Ok(Self(Held::new(gl, image, Place { binding, unit: Some(unit), vertex_array: None })))
    }

    /// Unbinds, or says why that was put off.
    pub fn unbind(mut self) -> Result<()> {
        self.0.unbind()
    }
}
