//! The loops that fill and copy memory on POWER.

use super::Ppc64;
use crate::graph::{COPY_CHUNK, FILL_CHUNK};
use crate::select::Selector;
use powerlift_isa::ppc64::*;
use powerlift_isa::{Features, PhysReg, Reg, RegSet};

const TO: PhysReg = PhysReg::gpr(11);
const FROM: PhysReg = PhysReg::gpr(10);
const STEP: PhysReg = PhysReg::gpr(9);

/// POWER8 keeps each offset but the first in a register.
fn offset_register(vector: i64) -> PhysReg {
    PhysReg::gpr([0, 12, 0, 8, 7, 6, 5, 4][vector as usize])
}

impl Selector<Ppc64> {
    /// ```text
    ///     mtctr count
    /// 1:  stxv pattern, 0(to)     and seven more
    ///     addi to, to, 128
    ///     bdnz 1b
    /// ```
    pub(super) fn fill_chunks(&mut self, to: Reg, pattern: Reg, count: Reg) {
        let vector = PhysReg::vector(51);
        self.counted_loop(
            count,
            &[(to, TO), (pattern, vector)],
            RegSet::of(TO),
            FILL_CHUNK,
            |this| {
                (0..FILL_CHUNK / 16).for_each(|index| this.access_vector(true, vector, TO, index));
                this.emit(addi(TO.reg(), TO.reg(), Si::known(FILL_CHUNK)));
            },
        );
    }

    pub(super) fn copy_chunks(&mut self, to: Reg, from: Reg, step: Reg, count: Reg) {
        let vectors = RegSet::vectors(48, 47 + (COPY_CHUNK / 16) as u8);
        self.counted_loop(
            count,
            &[(to, TO), (from, FROM), (step, STEP)],
            vectors.with(TO).with(FROM),
            COPY_CHUNK,
            |this| {
                for (is_store, base) in [(false, FROM), (true, TO)] {
                    vectors.zip(0..).for_each(|(vector, index)| {
                        this.access_vector(is_store, vector, base, index)
                    });
                    this.emit(add(base.reg(), base.reg(), STEP.reg()));
                }
            },
        );
    }

    fn counted_loop(
        &mut self,
        count: Reg,
        inputs: &[(Reg, PhysReg)],
        changed: RegSet,
        chunk: i64,
        body: impl FnOnce(&mut Self),
    ) {
        let indexed = if self.target.has(Features::POWER9) {
            0..0
        } else {
            1..chunk / 16
        };
        self.emit(mtctr(count));
        self.sealed(
            inputs,
            changed | indexed.clone().map(offset_register).collect(),
            [],
            |this| {
                indexed.for_each(|vector| {
                    _ = this.emit(li(offset_register(vector).reg(), Si::known(16 * vector)))
                });
                let again = this.new_label();
                this.place_label(again);
                body(this);
                this.emit(bdnz(Count::NONZERO).to_label(again));
            },
        );
    }

    /// POWER8 swaps the halves on the way in and on the way out, and a fill's are equal.
    fn access_vector(&mut self, is_store: bool, vector: PhysReg, base: PhysReg, index: i64) {
        let (vector, base) = (vector.reg(), base.reg());
        let (first, second) = if index == 0 {
            (ZERO, base)
        } else {
            (base, offset_register(index).reg())
        };
        self.emit(match (self.target.has(Features::POWER9), is_store) {
            (true, true) => stxv(vector, 16 * index, base),
            (true, false) => lxv(vector, 16 * index, base),
            (false, true) => stxvd2x(vector, first, second),
            (false, false) => lxvd2x(vector, first, second),
        });
    }
}
