use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use graphc::{Buffers, Error, RunOptions, Shape};

use super::states::{CACHE, HISTORY};
use super::stopping::ENDLESS;
use super::{elements, main_of, options, ramp, zeros};

thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });

/// Counts each thread's allocations and frees.
struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub fn allocations(work: impl FnOnce()) -> usize {
    let before = CALLS.get();
    work();
    CALLS.get() - before
}

#[test]
fn stepping_allocates_nothing_from_the_first_run() {
    let smoothing = "fn main(x: f32[2, new], state level: f32[2]) -> (y) {
        y = level + sum(softmax(x) * x, 1)
        level <- y / 2
    }";
    let bounded = options().dim_bounds("past", 0..=500);
    for (text, options) in [(smoothing, options()), (HISTORY, options()), (CACHE, bounded)] {
        let main = main_of(text, &options);
        assert!(main.is_real_time());
        let mut context = main.context().unwrap();
        context.set_dynamic_shapes([("x", Shape::from([2, 3]))]).unwrap();
        let (columns, mut y) = (ramp([3, 2]), zeros([2]));
        let count = allocations(|| {
            for step in 0..150 {
                context.run_into(&[columns.view().transposed()], &mut [y.view_mut()]).unwrap();
                if step == 100 {
                    context.reset_states().unwrap();
                }
            }
        });
        assert_eq!(count, 0, "{text}");
        assert!(elements(&y)[0] > 0.0);
        assert!(allocations(|| drop(context.run([("x", columns.view().transposed())]))) > 0);
    }
}

#[test]
fn the_callers_buffers_allocate_nothing() {
    let mut context = main_of(HISTORY, &options().dim("new", 3)).context().unwrap();
    let (x, mut y, mut history) = (ramp([2, 3]), zeros([2]), zeros([2, 5]));
    let mut workspace = vec![0xff; context.workspace_size()];
    let count = allocations(|| {
        let mut states = [history.view_mut()];
        let buffers = Buffers::default().states(&mut states).workspace(&mut workspace);
        context.run_into_with(&[x.view()], &mut [y.view_mut()], buffers).unwrap();
    });
    assert_eq!((count, elements(&y)), (0, vec![3.0, 12.0]));
}

#[test]
fn a_run_that_may_be_stopped_allocates_nothing() {
    let mut context = main_of(ENDLESS, &options()).context().unwrap();
    context.set_options(RunOptions::default().timeout(Duration::ZERO).cancel_if(|| false));
    let (x, mut y) = (zeros([]), zeros([]));
    let count = allocations(|| {
        let outcome = context.run_into(&[x.view()], &mut [y.view_mut()]);
        assert!(matches!(outcome, Err(Error::TimedOut { .. })));
    });
    assert_eq!(count, 0);
}

#[test]
fn a_state_with_no_bound_promises_nothing() {
    assert!(!main_of(CACHE, &options()).is_real_time());
}
