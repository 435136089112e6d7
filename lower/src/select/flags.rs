//! Drops comparisons whose outcome the flags hold already, or can be made to.

use super::Backend;
use powerlift_isa::{Effects, Inst};

/// The place of the comparison that last set the flags, while that is known.
#[derive(Default)]
pub(super) struct KnownFlags(Option<usize>);

impl KnownFlags {
    #[inline]
    pub(super) fn forget(&mut self) {
        self.0 = None;
    }

    /// Whether the last of `insts`, which sets the flags, is needless. The block starts at `first`.
    #[inline]
    pub(super) fn absorb<B: Backend>(&mut self, insts: &mut [Inst], first: usize) -> bool {
        let (setter, earlier) = insts.split_last_mut().expect("it is among them");
        // A physical register may have changed since.
        let is_comparison = setter.row().effects == Effects::SETS_FLAGS
            && setter.row().defs == 0
            && setter.uses().iter().all(|reg| reg.is_virtual());
        if !is_comparison {
            self.forget();
            return false;
        }
        let key = |inst: &Inst| (inst.op, inst.bits, inst.regs);
        if self.0.is_some_and(|at| key(&earlier[at]) == key(setter)) {
            return true;
        }
        if let Some(previous) = earlier[first..].last_mut()
            && let Some(op) = B::comparing_form(previous, setter)
        {
            previous.op = op;
            self.forget();
            return true;
        }
        self.0 = Some(earlier.len());
        false
    }
}
