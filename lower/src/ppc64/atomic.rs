//! The atomic sequences on POWER that need registers in pairs, or nothing spilled within them.

use super::Ppc64;
use crate::graph::Node;
use crate::select::atomic::{Halves, Put, used};
use crate::select::{Backend, Pair, Selector};
use cranelift_codegen::ir::AtomicRmwOp;
use powerlift_isa::ppc64::*;
use powerlift_isa::types::{I64, I128, byte_count};
use powerlift_isa::{Inst, PhysReg, Reg, Type};

// The rows of the quadword accesses name the first three.
const ADDRESS: Reg = PhysReg::gpr(11).reg();
const OLD: Halves = pair_at(8);
const NEW: Halves = pair_at(6);
const OPERAND: Halves = pair_at(4);
/// A value with its bytes in the order that arithmetic needs, while memory has them reversed.
const NATIVE: Halves = [PhysReg::gpr(10).reg(), R12];

const fn pair_at(even: u8) -> Halves {
    [PhysReg::gpr(even + 1).reg(), PhysReg::gpr(even).reg()]
}

impl Selector<Ppc64> {
    pub(super) fn atomic_load_pair(&mut self, address: Node) -> Pair {
        self.reading(I128, address, &[], &[], |this| {
            this.emit_all([lq(), cmpw(OLD[0], OLD[0]), bne_next()]);
        })
    }

    pub(super) fn atomic_store_pair(&mut self, address: Node, value: Node) {
        let operands = [(value, NEW, Self::put_in_reg as Put<Ppc64>)];
        self.sealed_access(I128, (address, ADDRESS), &operands, (OLD, &[]), |this| {
            this.emit_all([sync(), stq()]);
        });
    }

    /// ```text
    ///     sync
    /// 1:  lwarx old, 0, address
    ///     add new, old, operand
    ///     stwcx. new, 0, address
    ///     bne 1b
    ///     isync
    /// ```
    pub(super) fn read_modify_write(
        &mut self,
        ty: Type,
        operation: AtomicRmwOp,
        address: Node,
        operand: Node,
        is_reversed: i64,
    ) -> Pair {
        let is_reversed = is_reversed != 0;
        // An exchange stores its operand as it is.
        let is_stored = operation == AtomicRmwOp::Xchg && !is_reversed;
        let place = if is_stored { NEW } else { OPERAND };
        let changed = match (is_stored, is_reversed) {
            (true, _) => &[][..],
            (_, true) => &[NATIVE[0], NEW[0], NEW[1]],
            _ => used(ty, &NEW),
        };
        let operands = [(operand, place, Self::put_for(operation))];
        self.reading(ty, address, &operands, changed, |this| {
            this.reserving(ty, |this| {
                if is_reversed {
                    this.reverse(ty, NEW, OLD);
                    this.combine(ty, operation, NATIVE, NEW);
                    this.reverse(ty, NEW, NATIVE);
                } else if !is_stored {
                    this.combine(ty, operation, NEW, OLD);
                }
            });
        })
    }

    /// ```text
    ///     sync
    /// 1:  lwarx old, 0, address
    ///     cmpld old, expected
    ///     bne 2f
    ///     stwcx. new, 0, address
    ///     bne 1b
    /// 2:  isync
    /// ```
    pub(super) fn compare_and_swap(
        &mut self,
        ty: Type,
        address: Node,
        expected: Node,
        new: Node,
    ) -> Pair {
        let operands: [(_, _, Put<Ppc64>); 2] = [
            (expected, OPERAND, Self::zext),
            (new, NEW, Self::put_in_reg),
        ];
        self.reading(ty, address, &operands, &[], |this| {
            let done = this.new_label();
            this.reserving(ty, |this| {
                for (&old, expected) in used(ty, &OLD).iter().zip(OPERAND) {
                    this.emit(cmpld(old, expected));
                    this.branch_unless_equal(done);
                }
            });
            this.place_label(done);
        })
    }

    /// Seals `body` between its barriers, and gives the value that it leaves in `OLD`.
    fn reading(
        &mut self,
        ty: Type,
        address: Node,
        operands: &[(Node, Halves, Put<Ppc64>)],
        changed: &[Reg],
        body: impl FnOnce(&mut Self),
    ) -> Pair {
        self.sealed_access(ty, (address, ADDRESS), operands, (OLD, changed), |this| {
            this.emit(sync());
            body(this);
            this.emit(isync());
        })
    }

    /// Loads `OLD`, runs `body` and stores `NEW`, until no other store comes between.
    fn reserving(&mut self, ty: Type, body: impl FnOnce(&mut Self)) {
        let (load, store) = match ty {
            I128 => (lqarx(), stqcx()),
            _ => (larx(OLD[0], ty, ADDRESS), stcx(ty, NEW[0], ADDRESS)),
        };
        let again = self.new_label();
        self.place_label(again);
        self.emit(load);
        body(self);
        self.emit(store);
        self.branch_unless_equal(again);
    }

    /// Sets `to` to what `operation` makes of `from`, which is zero-extended, and `OPERAND`.
    fn combine(&mut self, ty: Type, operation: AtomicRmwOp, to: Halves, from: Halves) {
        use AtomicRmwOp::*;
        if matches!(operation, Smin | Smax | Umin | Umax) {
            self.compare_with_operand(ty, matches!(operation, Smin | Smax), from);
        }
        for (half, &to) in used(ty, &to).iter().enumerate() {
            let (x, y) = (from[half], OPERAND[half]);
            self.emit(match operation {
                Add if half == 1 => adde(to, x, y),
                Add if ty == I128 => addc(to, x, y),
                Add => add(to, x, y),
                Sub if half == 1 => subfe(to, y, x),
                Sub if ty == I128 => subfc(to, y, x),
                Sub => subf(to, y, x),
                And => and(to, x, y),
                Nand => nand(to, x, y),
                Or => or(to, x, y),
                Xor => xor(to, x, y),
                Xchg => mr(to, y),
                Smin | Umin => isel(to, x, y, CrBit::LT),
                Smax | Umax => isel(to, x, y, CrBit::GT),
            });
        }
    }

    fn compare_with_operand(&mut self, ty: Type, is_signed: bool, value: Halves) {
        let compare = if is_signed { cmpd } else { cmpld };
        if ty == I128 {
            let decided = self.new_label();
            self.emit(compare(value[1], OPERAND[1]));
            self.branch_unless_equal(decided);
            self.emit(cmpld(value[0], OPERAND[0]));
            self.place_label(decided);
        } else if is_signed && ty != I64 {
            self.emit_all([
                Ppc64::extension(R0, value[0], ty, true),
                compare(R0, OPERAND[0]),
            ]);
        } else {
            self.emit(compare(value[0], OPERAND[0]));
        }
    }

    /// Sets `to` to the bytes of `from` in reverse, zero-extended.
    fn reverse(&mut self, ty: Type, to: Halves, from: Halves) {
        let last = byte_count(ty).min(8) - 1;
        for (&to, &from) in used(ty, &to).iter().zip(used(ty, &from).iter().rev()) {
            self.emit(rldic(to, from, 8 * last, 56 - 8 * last));
            for byte in 1..=last {
                let place = 8 * (last - byte);
                self.emit_all([
                    srdi(R0, from, 8 * byte),
                    rldimi(to, to, R0, place, 56 - place),
                ]);
            }
        }
    }

    fn branch_unless_equal(&mut self, label: u32) {
        self.branch_to(bc(Sense::CLEAR, CrBit::EQ), label);
    }

    fn emit_all<const N: usize>(&mut self, insts: [Inst; N]) {
        for inst in insts {
            self.emit(inst);
        }
    }
}
