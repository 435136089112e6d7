//! Counts what an action allocates. At other times the count is off, so that it slows no one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static USAGE: Cell<Option<Usage>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Calls that allocate or resize.
    pub allocations: u64,
    /// The most bytes in use at once, beyond those at the start.
    pub peak: isize,
    current: isize,
}

/// What `action` allocates on this thread.
pub fn measure<T>(action: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.set(Some(Usage::default()));
    let result = action();
    (result, USAGE.take().expect("measurements do not nest"))
}

fn record(old_size: usize, new_size: usize) {
    if let Some(mut usage) = USAGE.get() {
        usage.allocations += u64::from(new_size != 0);
        usage.current += new_size.cast_signed() - old_size.cast_signed();
        usage.peak = usage.peak.max(usage.current);
        USAGE.set(Some(usage));
    }
}

pub struct Counting;

// SAFETY: each method passes its arguments on to `System`, and `record` allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: the caller keeps this method's contract, which is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record(layout.size(), new_size);
        // SAFETY: as above.
        unsafe { System.realloc(pointer, layout, new_size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record(layout.size(), 0);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn the_peak_is_what_is_held_at_once() {
    let ((), usage) = measure(|| {
        for size in [3000, 1000] {
            std::hint::black_box([vec![0_u8; size], vec![1; 500]]);
        }
    });
    assert_eq!((usage.allocations, usage.peak), (4, 3500));
}

/// Returns free memory to the system, so that the next run pays for its pages whatever its size.
pub fn give_back() {
    // SAFETY: `malloc_trim` has no preconditions, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}
