//! From a failure and the machine's facts to a cause.
//!
//! `facts` gathers what can be known of the machine, and `explain` weighs it as a pure function.
//! `headless` finds the GL device that is a given CUDA device.

pub(crate) mod explain;
pub(crate) mod facts;
#[cfg(feature = "headless")]
pub(crate) mod headless;

pub(crate) use self::facts::{CudaDevice, Facts, GlDevice, Uuid};
