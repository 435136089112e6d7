//! Stops running code from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A request that running code call a handler, which any thread can make.
///
/// Code from a builder that was made [`interruptible`](super::JITBuilder::interruptible) checks for
/// it on entry to each function and in each loop. The handler runs on the thread of that code.
/// It returns to resume the code, or panics to unwind out of it.
///
/// ```
/// use cranelift_module::default_libcall_names;
/// use powerlift::jit::{Interrupt, JITBuilder};
///
/// let interrupt = Interrupt::new(|| std::panic::resume_unwind(Box::new("out of time")));
/// let mut builder = JITBuilder::new(default_libcall_names())?;
/// let supported = builder.interruptible(&interrupt).is_ok();
/// assert_eq!(supported, powerlift::native::cpu().is_some());
/// std::thread::spawn(move || interrupt.request());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Interrupt(Arc<State>);

/// It begins with the two words that [`Options::interrupt`](crate::Options::interrupt) describes.
#[repr(C)]
struct State {
    requested: AtomicU64,
    entry: extern "C-unwind" fn(&State),
    handler: Box<dyn Fn() + Send + Sync>,
}

impl Interrupt {
    /// An interrupt that is not requested yet.
    pub fn new(handler: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(State {
            requested: AtomicU64::new(0),
            entry,
            handler: Box::new(handler),
        }))
    }

    /// Has the handler called once, by the next thread to reach a check.
    ///
    /// A handler that is to stop several threads makes the request again.
    /// A signal handler may call this.
    pub fn request(&self) {
        self.0.requested.store(1, Ordering::Release);
    }

    pub(super) fn address(&self) -> u64 {
        Arc::as_ptr(&self.0) as u64
    }
}

extern "C-unwind" fn entry(state: &State) {
    if state.requested.swap(0, Ordering::Acquire) != 0 {
        (state.handler)();
    }
}
