//! The loops that fill and copy memory on AArch64.

use super::Aarch64;
use crate::graph::{COPY_CHUNK, FILL_CHUNK};
use crate::select::Selector;
use powerlift_isa::aarch64::*;
use powerlift_isa::types::{F128, I64};
use powerlift_isa::{PhysReg, Reg, RegSet};

// Arguments take the registers below these, and the allocator starts from those above.
const TO: PhysReg = PhysReg::gpr(8);
const COUNT: PhysReg = PhysReg::gpr(9);
const FROM: PhysReg = PhysReg::gpr(10);
const STEP: PhysReg = PhysReg::gpr(11);

impl Selector<Aarch64> {
    /// ```text
    /// 1:  stp q, q, [to, #32]     and two more
    ///     stp q, q, [to], #128
    ///     subs count, count, #1
    ///     b.ne 1b
    /// ```
    pub(super) fn fill_chunks(&mut self, to: Reg, pattern: Reg, count: Reg) {
        let vector = PhysReg::vector(31);
        self.counted_loop(
            &[(to, TO), (pattern, vector), (count, COUNT)],
            RegSet::of(TO),
            |this| {
                let (q, to) = (vector.reg(), TO.reg());
                for offset in (32..FILL_CHUNK).step_by(32) {
                    this.emit(fstp(F128, q, q, to, offset));
                }
                this.emit(fstp_post(to, F128, q, q, to, FILL_CHUNK));
            },
        );
    }

    pub(super) fn copy_chunks(&mut self, to: Reg, from: Reg, step: Reg, count: Reg) {
        let vectors = RegSet::vectors(32 - (COPY_CHUNK / 16) as u8, 31);
        let inputs = [(to, TO), (from, FROM), (step, STEP), (count, COUNT)];
        self.counted_loop(&inputs, vectors.with(TO).with(FROM), |this| {
            for base in [FROM, TO].map(PhysReg::reg) {
                for (first, offset) in vectors.step_by(2).zip((0..).step_by(32)) {
                    let (first, second) = (first.reg(), PhysReg(first.0 + 1).reg());
                    this.emit(match base == TO.reg() {
                        true => fstp(F128, first, second, base, offset),
                        false => fldp(first, second, F128, base, offset),
                    });
                }
                this.emit(add(base, I64, base, STEP.reg()));
            }
        });
    }

    fn counted_loop(
        &mut self,
        inputs: &[(Reg, PhysReg)],
        changed: RegSet,
        body: impl FnOnce(&mut Self),
    ) {
        self.sealed(inputs, changed.with(COUNT), [], |this| {
            let again = this.new_label();
            this.place_label(again);
            body(this);
            this.emit(subsi(COUNT.reg(), I64, COUNT.reg(), Arith::known(I64, 1)));
            this.emit(b_cond(Cond::NE).to_label(again));
        });
    }
}
