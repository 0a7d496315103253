//! The varieties of GL that a headless context can be.

/// A variety of GL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum ContextKind {
    /// Desktop GL's core profile.
    #[default]
    Core,
    /// Desktop GL with its old functions, which renderers such as MuJoCo's need.
    Compatibility,
    /// GLES 3.
    Gles,
}

/// Desktop GL's versions, in the order to try. NVIDIA gives exactly the one that is asked for.
pub(super) const DESKTOP_VERSIONS: [(u8, u8); 3] = [(4, 6), (4, 5), (3, 3)];
