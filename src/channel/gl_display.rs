//! The frame that a window shows, and how it moves on to the next.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::delivery::InProcess;
use super::gl_end::GlEnd;
use crate::Result;
use crate::frames::pool::LOCAL_READER;
use crate::frames::{Burst, Description, Loan, Policy, Uploads};
use crate::gl::Gl;
use crate::storage::GlBuffer;

/// A ring under `Every` needs this many slots before sharing a fence among them pays.
const SLOTS_FOR_BURSTS: usize = 5;
/// The most slots that a ring gains for the redraws in a swap chain.
const MOST_EXTRA_SLOTS: usize = 4;
/// GL that still uses a slot after this long has redraws queued, and is not just switching over.
const LONG_LAG: Duration = Duration::from_millis(1);

/// The loans of kept frames that have been dropped, until the display puts a fence behind them.
pub(super) type Dropped = RefCell<Vec<Loan<InProcess>>>;

#[derive(Debug)]
pub(super) struct Shown<T, V> {
    pub buffer: GlBuffer<T>,
    pub description: Description,
    pub sequence: u64,
    pub value: V,
}

#[derive(Debug)]
pub(super) struct GlDisplay<T, V> {
    /// The loan of the frame that is `shown`, until its slot is given back.
    pub loan: Option<Loan<InProcess>>,
    pub shown: Option<Shown<T, V>>,
    pub uploads: Uploads,
    pub dropped: Rc<Dropped>,
    /// How many more slots the ring may gain.
    room_to_grow: usize,
    pub end: GlEnd<V>,
}

impl<T, V> GlDisplay<T, V> {
    pub(super) fn new(end: GlEnd<V>) -> Self {
        Self {
            loan: None,
            shown: None,
            uploads: Uploads::default(),
            dropped: Rc::default(),
            room_to_grow: MOST_EXTRA_SLOTS,
            end,
        }
    }

    pub(super) fn has_frame(&self) -> bool {
        self.loan.is_some() && self.shown.is_some()
    }

    /// Gives the shown frame's slot back, for when GL has finished with it.
    pub(super) fn give_back(&mut self) {
        give_back(&mut self.end, &mut self.loan);
    }

    /// Shows the next finished frame. Returns whether there was one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        self.end.serve(|end, gl| {
            give_back_dropped(end, &self.dropped);
            let burst = burst(end);
            end.slots.add_fence(gl, burst)?;
            end.slots.pass_fences(gl)?;
            end.shared.pool.poll_cuda()?;
            let state = end.shared.pool.lock();
            state.check_room_to_hold(self.loan.iter().len(), state.delivery.keep_limit)?;
            let is_held_up =
                state.slots.is_at_limit(LOCAL_READER) && state.slots.is_owed(LOCAL_READER);
            drop(state);
            if is_held_up {
                grow_if_gl_lags(end, gl, &mut self.room_to_grow);
            }

            let received = Loan::receive(&end.shared.pool, &mut end.shared.pool.lock())?;
            let Some(loan) = received else { return Ok(false) };
            let buffer = match end.slots.begin(gl, &loan) {
                Ok(storage) => GlBuffer::new(storage),
                Err(error) => return Err(loan.put_back_after(error)),
            };
            let value = end.shared.take_value(loan.slot)?;
            give_back(end, &mut self.loan);
            // The loan first: dropping the old value may panic, and the slot is GL's by now.
            let loan = self.loan.insert(loan);
            let description = loan.description.clone();
            self.shown = Some(Shown { buffer, description, sequence: loan.sequence, value });
            Ok(true)
        })
    }
}

/// Each redraw that waits on the GPU holds the slot that it draws. With no more slots, the next
/// redraws would show the same frame again.
fn grow_if_gl_lags<V>(end: &mut GlEnd<V>, gl: Gl<'_>, room_to_grow: &mut usize) {
    if *room_to_grow > 0 && end.slots.lag() > Some(LONG_LAG) {
        *room_to_grow -= 1;
        if let Err(error) = end.grow(gl) {
            log::warn!("a channel cannot gain a slot, so it shows fewer frames: {error}");
            *room_to_grow = 0;
        }
    }
}

fn burst<V>(end: &GlEnd<V>) -> Burst {
    let is_long = end.options.policy == Policy::Every && end.options.slots >= SLOTS_FOR_BURSTS;
    if is_long && end.shared.pool.lock().slots.is_owed(LOCAL_READER) {
        Burst::GoesOn
    } else {
        Burst::Over
    }
}

fn give_back<V>(end: &mut GlEnd<V>, loan: &mut Option<Loan<InProcess>>) {
    if let Some(loan) = loan.take() {
        let burst = burst(end);
        end.slots.give_back(loan, burst);
    }
}

fn give_back_dropped<V>(end: &mut GlEnd<V>, dropped: &Dropped) {
    for loan in dropped.borrow_mut().drain(..) {
        end.slots.give_back(loan, Burst::Over);
    }
}

impl<T, V> Drop for GlDisplay<T, V> {
    fn drop(&mut self) {
        // Not straight back to the pool: the worker must not get a slot that GL may still read.
        self.give_back();
        give_back_dropped(&mut self.end, &self.dropped);
    }
}
