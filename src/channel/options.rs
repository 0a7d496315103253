//! The options of a channel.

use std::fmt;
use std::sync::Arc;

use crate::frames::Policy;

/// Options for a channel. By default: [`Policy::Newest`], four slots, no wake-up.
#[derive(Clone)]
#[must_use]
pub struct ChannelOptions {
    pub(super) policy: Policy,
    pub(super) slots: usize,
    pub(super) wake: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl ChannelOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self { policy: Policy::Newest, slots: 4, wake: None }
    }

    /// Whether frames may be skipped.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The number of frames in the ring: up to 64, and at least 3 for `Newest` or 2 for `Every`.
    ///
    /// Under `Every`, more slots let the GPU hand over more frames in one switch between CUDA and
    /// GL. That raises the rate, and the latency too. Under `Newest` with 3, acquiring may take
    /// back the one unread frame; from 4 on, the last frame always arrives. A window's ring
    /// under `Newest` grows by up to four more, for the redraws that wait on the GPU.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// Has `wake` called whenever the GL end should be called again, so that an event loop can sleep.
    ///
    /// It runs on any thread, the driver's included. It must return at once and not call CUDA:
    /// send an event or request a redraw. It runs again only once you have called `latest` or
    /// `try_recv` on a receiver, or `acquire`, `try_acquire` or `flush` on a sender.
    pub fn wake(self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { wake: Some(Arc::new(wake)), ..self }
    }
}

impl Default for ChannelOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ChannelOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelOptions")
            .field("policy", &self.policy)
            .field("slots", &self.slots)
            .finish_non_exhaustive()
    }
}
