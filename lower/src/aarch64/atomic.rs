//! The atomic sequences on AArch64 that need registers in pairs, or nothing spilled within them.

use super::Aarch64;
use crate::graph::Node;
use crate::select::atomic::{Halves, used};
use crate::select::{Backend, Pair, Selector};
use cranelift_codegen::ir::AtomicRmwOp;
use powerlift_isa::aarch64::*;
use powerlift_isa::types::{I16, I32, I64, I128, bit_count};
use powerlift_isa::{Features, Inst, PhysReg, Reg, Type};

const ADDRESS: Reg = PhysReg::gpr(15).reg();
const STATUS: Reg = PhysReg::gpr(14).reg();
// The row of `caspal` names the first two.
const OLD: Halves = pair_at(12);
const REPLACEMENT: Halves = pair_at(8);
const OPERAND: Halves = pair_at(10);
const NEW: Halves = [X16, X17];

const fn pair_at(even: u8) -> Halves {
    [PhysReg::gpr(even).reg(), PhysReg::gpr(even + 1).reg()]
}

/// The type of each register that a value takes.
fn part(ty: Type) -> Type {
    if ty == I128 { I64 } else { ty }
}

fn reverse(ty: Type, to: Reg, from: Reg) -> Inst {
    if ty == I16 {
        rev16(to, from)
    } else {
        rev(to, part(ty), from)
    }
}

impl Selector<Aarch64> {
    pub(super) fn single_update(&self, operation: AtomicRmwOp) -> Option<Atomic> {
        self.has(Features::LSE)?;
        match operation {
            AtomicRmwOp::Add => Some(Atomic::LDADD),
            AtomicRmwOp::Or => Some(Atomic::LDSET),
            AtomicRmwOp::Xor => Some(Atomic::LDEOR),
            AtomicRmwOp::Xchg => Some(Atomic::SWP),
            AtomicRmwOp::Smin => Some(Atomic::LDSMIN),
            AtomicRmwOp::Smax => Some(Atomic::LDSMAX),
            AtomicRmwOp::Umin => Some(Atomic::LDUMIN),
            AtomicRmwOp::Umax => Some(Atomic::LDUMAX),
            AtomicRmwOp::Sub | AtomicRmwOp::And | AtomicRmwOp::Nand => None,
        }
    }

    pub(super) fn compare_and_swap_pair(
        &mut self,
        address: Node,
        expected: Node,
        new: Node,
    ) -> Pair {
        let operands = [
            (expected, OLD, Self::put_in_reg as _),
            (new, REPLACEMENT, Self::put_in_reg as _),
        ];
        self.sealed_access(I128, (address, ADDRESS), &operands, (OLD, &[]), |this| {
            this.emit(caspal(ADDRESS));
        })
    }

    /// The two halves were read at once only if storing them back succeeds.
    pub(super) fn load_pair_in_loop(&mut self, address: Node) -> Pair {
        self.sealed_access(I128, (address, ADDRESS), &[], (OLD, &[STATUS]), |this| {
            this.exclusively(I128, |_| OLD)
        })
    }

    pub(super) fn store_pair_in_loop(&mut self, address: Node, value: Node) {
        self.update_in_loop(I128, AtomicRmwOp::Xchg, address, value, 0);
    }

    /// ```text
    /// 1:  ldaxr old, [address]
    ///     add new, old, operand
    ///     stlxr status, new, [address]
    ///     cbnz status, 1b
    /// ```
    pub(super) fn update_in_loop(
        &mut self,
        ty: Type,
        operation: AtomicRmwOp,
        address: Node,
        operand: Node,
        is_reversed: i64,
    ) -> Pair {
        let operands = [(operand, OPERAND, Self::put_for(operation))];
        self.sealed_access(
            ty,
            (address, ADDRESS),
            &operands,
            (OLD, &[STATUS]),
            |this| {
                this.exclusively(ty, |this| {
                    if is_reversed == 0 {
                        return this.combine(ty, operation, OLD);
                    }
                    let reversed = this.reversed(ty, OLD);
                    let result = this.combine(ty, operation, reversed);
                    this.reversed(ty, result)
                });
            },
        )
    }

    /// ```text
    /// 1:  ldaxr old, [address]
    ///     cmp old, expected
    ///     b.ne 2f
    ///     stlxr status, new, [address]
    ///     cbnz status, 1b
    /// 2:
    /// ```
    ///
    /// A pair that differs is stored back, to prove that it was read at once.
    pub(super) fn compare_and_swap_in_loop(
        &mut self,
        ty: Type,
        address: Node,
        expected: Node,
        new: Node,
    ) -> Pair {
        let operands = [
            (expected, OPERAND, Self::zext as _),
            (new, REPLACEMENT, Self::put_in_reg as _),
        ];
        self.sealed_access(
            ty,
            (address, ADDRESS),
            &operands,
            (OLD, &[STATUS]),
            |this| {
                let done = this.new_label();
                this.exclusively(ty, |this| {
                    this.emit(cmp(part(ty), OLD[0], OPERAND[0]));
                    if ty == I128 {
                        this.emit(ccmp(I64, OLD[1], OPERAND[1], 0, Cond::EQ));
                        return this.choose_halves(ty, Cond::EQ, REPLACEMENT, OLD);
                    }
                    this.branch_to(b_cond(Cond::NE), done);
                    REPLACEMENT
                });
                this.place_label(done);
            },
        )
    }

    /// Loads `OLD` and stores what `body` gives, until no other store comes between.
    fn exclusively(&mut self, ty: Type, body: impl FnOnce(&mut Self) -> Halves) {
        let again = self.new_label();
        self.place_label(again);
        self.emit(match ty {
            I128 => ldaxp(OLD[0], OLD[1], ADDRESS),
            _ => ldaxr(OLD[0], ty, ADDRESS),
        });
        let [low, high] = body(self);
        self.emit(match ty {
            I128 => stlxp(STATUS, low, high, ADDRESS),
            _ => stlxr(STATUS, ty, low, ADDRESS),
        });
        self.branch_to(cbz(I32, Zero::NOT, STATUS), again);
    }

    /// What `operation` makes of a zero-extended value and `OPERAND`.
    fn combine(&mut self, ty: Type, operation: AtomicRmwOp, value: Halves) -> Halves {
        use AtomicRmwOp::*;
        let each = match operation {
            Xchg => return OPERAND,
            Smin => return self.extreme(ty, Cond::LT, value),
            Smax => return self.extreme(ty, Cond::GE, value),
            Umin => return self.extreme(ty, Cond::LO, value),
            Umax => return self.extreme(ty, Cond::HS, value),
            Add if ty == I128 => [adds, adc],
            Sub if ty == I128 => [subs, sbc],
            Add => [add as fn(_, _, _, _) -> _; 2],
            Sub => [sub as _; 2],
            And | Nand => [and as _; 2],
            Or => [orr as _; 2],
            Xor => [eor as _; 2],
        };
        let result = workspace(value);
        for (half, &to) in used(ty, &result).iter().enumerate() {
            self.emit(each[half](to, part(ty), value[half], OPERAND[half]));
            if operation == Nand {
                self.emit(orn(to, part(ty), ZR, to));
            }
        }
        result
    }

    /// The value if it stands so to `OPERAND`, and otherwise that.
    fn extreme(&mut self, ty: Type, cond: Cond, value: Halves) -> Halves {
        let mut low = value[0];
        if bit_count(ty) < 32 && matches!(cond, Cond::LT | Cond::GE) {
            self.emit(Aarch64::extension(STATUS, low, ty, true));
            low = STATUS;
        }
        self.emit(cmp(part(ty), low, OPERAND[0]));
        if ty == I128 {
            self.emit(sbcs(ZR, I64, value[1], OPERAND[1]));
        }
        self.choose_halves(ty, cond, value, OPERAND)
    }

    fn choose_halves(&mut self, ty: Type, cond: Cond, chosen: Halves, other: Halves) -> Halves {
        let result = workspace(chosen);
        for (half, &to) in used(ty, &result).iter().enumerate() {
            self.emit(csel(to, part(ty), chosen[half], other[half], cond));
        }
        result
    }

    /// The value with its bytes in reverse.
    fn reversed(&mut self, ty: Type, value: Halves) -> Halves {
        let mut result = workspace(value);
        for (&to, from) in used(ty, &result).iter().zip(value) {
            self.emit(reverse(ty, to, from));
        }
        if ty == I128 {
            result.reverse();
        }
        result
    }
}

/// Where to put what is made of a value: over it if it is in `NEW`, in either order.
fn workspace(value: Halves) -> Halves {
    if NEW.contains(&value[0]) { value } else { NEW }
}
