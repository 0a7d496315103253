//! From a failure and the machine's facts to a cause.

pub(crate) mod explain;
pub(crate) mod facts;
#[cfg(feature = "headless")]
pub(crate) mod headless;
