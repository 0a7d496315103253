//! Makes sure that objects are unbound while they are handed to CUDA.

use smallvec::SmallVec;

use super::object::Place;
use crate::gl::{Binding, BufferTarget, Gl, GlObject, Image};
use crate::{Error, Result};

/// What a hand-over to CUDA does about an object that is still bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum IfBound {
    #[default]
    Refuse,
    Unbind,
}

/// The bindings that one hand-over has cleared. Dropping this puts them back.
///
/// It never outlives the call. A GL wrapper may bind, draw and delete while CUDA has the object, and
/// trusts its record of the bindings throughout, so putting them back at the unmap would be too late.
pub(crate) struct Unbound<'a> {
    gl: Gl<'a>,
    /// Every buffer and image target fits inline, so only forgotten guards can make this allocate.
    cleared: SmallVec<[(Place, u32); 24]>,
}

impl<'a> Unbound<'a> {
    pub(crate) fn new(gl: Gl<'a>) -> Self {
        Self { gl, cleared: SmallVec::new() }
    }

    /// Covers the general binding points. Setting those leaves the indexed ranges as they are.
    pub(crate) fn add_buffer(&mut self, buffer: &GlObject, if_bound: IfBound) -> Result<()> {
        let gl = self.gl;
        let name = buffer.name();
        for &target in &gl.features().buffer_targets {
            let binding = Binding::Buffer(target);
            if binding.get(gl) != name
                || target == BufferTarget::ElementArray && buffer.belongs_to_vertex_array(gl)
            {
                continue;
            } else if if_bound == IfBound::Refuse {
                return Err(Error::StillBound { name, binding: target.name() });
            }
            self.clear(Place::active(binding), name);
        }
        Ok(())
    }

    /// Covers the active texture unit and those of forgotten guards. Asking about every unit would
    /// cost more than a hand-over.
    pub(crate) fn add_image(&mut self, image: &Image, if_bound: IfBound) -> Result<()> {
        let gl = self.gl;
        let name = image.object.name();
        let target = image.shape.target;
        if !image.object.is_left_bound(gl) && target.binding().get(gl) != name {
            return Ok(());
        } else if if_bound == IfBound::Refuse {
            return Err(Error::StillBound { name, binding: target.name() });
        }
        gl.check_no_display_list()?;
        self.clear(Place::active(target.binding()), name);
        for &(place, _) in &image.object.guards.borrow().newest {
            self.clear(place, name);
        }
        Ok(())
    }

    fn clear(&mut self, place: Place, name: u32) {
        let _there = place.visit(self.gl);
        if place.binding.get(self.gl) == name {
            place.binding.set(self.gl, 0);
            self.cleared.push((place, name));
        }
    }
}

impl Drop for Unbound<'_> {
    fn drop(&mut self) {
        for &(place, name) in &self.cleared {
            let _there = place.visit(self.gl);
            place.binding.set(self.gl, name);
        }
    }
}
