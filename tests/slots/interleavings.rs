//! Loom reports a deadlock, a lost wake-up, or two threads in one slot's memory.

use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::Ordering;
use loom::thread;

use crate::error::{Error, Result};
use crate::loan;
use crate::monitor::Step;
use crate::pool::{self, Delivery, LOCAL_READER};
use crate::ring::{Policy, Ring};

#[derive(Debug)]
struct Local;

impl Delivery for Local {}

type Pool = Arc<pool::Pool<Local>>;
type State = pool::State<Local>;
type Loan = loan::Loan<Local>;

fn model(policy: Policy, slots: usize, run: impl Fn(Pool) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let mut ring = Ring::<pool::Slot>::new(policy, slots, 2);
        ring.add_reader(LOCAL_READER);
        (0..slots).for_each(|slot| ring[slot].memory = Some(Arc::default()));
        run(State::pool(ring, Local));
    });
}

fn wait(pool: &Pool, lend: fn(&Pool, &mut State) -> Result<Option<Loan>>) -> Result<Loan> {
    let attempt = || {
        let lent = pool.poll_cuda().and_then(|_| lend(pool, &mut pool.lock()));
        lent.transpose().map_or(Step::Sleep, Step::Done)
    };
    pool.wait(None, Duration::ZERO, attempt).unwrap()
}

fn write(loan: &Loan, word: u64) {
    loan.memory().unwrap().word.with_mut(|place| unsafe { *place = word });
}

fn read(loan: &Loan) -> u64 {
    loan.memory().unwrap().word.with(|place| unsafe { *place })
}

fn stream_frames(policy: Policy, slots: usize) {
    const FRAMES: u64 = 4;
    model(policy, slots, move |pool| {
        let theirs = pool.clone();
        let writer = thread::spawn(move || {
            for frame in 1..=FRAMES {
                let mut loan = wait(&theirs, Loan::acquire_or_overwrite).unwrap();
                write(&loan, frame);
                loan.publish().unwrap();
                loan.finish();
            }
        });
        let (mut last, mut shown) = (0, None);
        while last < FRAMES {
            let loan = wait(&pool, Loan::receive).unwrap();
            let frame = read(&loan);
            assert!(frame == last + 1 || policy == Policy::Newest && frame > last);
            last = frame;
            drop(shown.replace(loan));
        }
        writer.join().unwrap();
    });
}

#[test]
fn under_every() {
    stream_frames(Policy::Every, 2);
}

#[test]
fn under_newest() {
    stream_frames(Policy::Newest, 3);
}

#[test]
fn several_loans_are_out_at_once_and_come_back_from_other_threads() {
    model(Policy::Every, 2, |pool| {
        let loans = [1, 2].map(|word| (wait(&pool, Loan::acquire).unwrap(), word));
        let holders = loans.map(|(loan, word)| thread::spawn(move || write(&loan, word)));
        let again = [(); 2].map(|()| wait(&pool, Loan::acquire).unwrap());
        assert_eq!(again.iter().map(read).sum::<u64>(), 3);
        holders.into_iter().for_each(|holder| holder.join().unwrap());
    });
}

#[test]
fn a_frame_is_received_only_after_its_cuda_work() {
    model(Policy::Every, 2, |pool| {
        let mut loan = wait(&pool, Loan::acquire).unwrap();
        let (memory, theirs) = (loan.memory().unwrap().clone(), pool.clone());
        memory.done.is_queued.store(true, Ordering::Release);
        let gpu = thread::spawn(move || {
            memory.word.with_mut(|word| unsafe { *word = 7 });
            memory.done.is_queued.store(false, Ordering::Release);
            theirs.poll_cuda().unwrap();
        });
        let theirs = pool.clone();
        let reader = thread::spawn(move || read(&wait(&theirs, Loan::receive).unwrap()));
        loan.publish().unwrap();
        loan.finish_after_cuda();
        assert_eq!(reader.join().unwrap(), 7);
        gpu.join().unwrap();
    });
}

#[test]
fn no_frame_of_the_old_job_follows_a_cancel() {
    model(Policy::Every, 2, |pool| {
        let mut loan = wait(&pool, Loan::acquire).unwrap();
        let writer = thread::spawn(move || loan.publish().map(|_| loan.finish()));
        pool.update(State::abandon_job);
        assert!(matches!(writer.join().unwrap(), Ok(()) | Err(Error::Cancelled)));
        assert!(Loan::receive(&pool, &mut pool.lock()).unwrap().is_none());
        assert!((0..2).all(|slot| pool.lock().slots.is_free(slot)));
    });
}

#[test]
fn a_fault_or_a_close_ends_every_wait() {
    for error in [Error::Fault, Error::Disconnected { panicked: false }] {
        model(Policy::Every, 2, move |pool| {
            let _held = [(); 2].map(|()| wait(&pool, Loan::acquire).unwrap());
            let waiters = [Loan::acquire, Loan::receive].map(|lend| {
                let pool = pool.clone();
                thread::spawn(move || wait(&pool, lend).err())
            });
            pool.update(|state| {
                if error == Error::Fault { state.note_failure(&error) } else { state.close() }
            });
            waiters
                .into_iter()
                .for_each(|waiter| assert_eq!(waiter.join().unwrap().unwrap(), error));
        });
    }
}
