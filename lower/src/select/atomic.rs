//! What the targets' atomic sequences share. Those are sealed, since a spill could end a reservation.

use super::{Backend, Pair, Selector};
use crate::graph::Node;
use cranelift_codegen::ir::AtomicRmwOp;
use powerlift_isa::types::{I128, bit_count};
use powerlift_isa::{Inst, PhysReg, Reg, RegSet, Type};

/// The registers of a value's low and high halves. One of up to 64 bits has only the first.
pub(crate) type Halves = [Reg; 2];

/// How a value gets into a register: `put_in_reg`, `zext` or `sext`.
pub(crate) type Put<B> = fn(&mut Selector<B>, Node) -> Reg;

/// A value, the registers that it must be in, and how it gets there.
pub(crate) type Operand<B> = (Node, Halves, Put<B>);

/// The registers that a value of this type takes.
pub(crate) fn used(ty: Type, halves: &Halves) -> &[Reg] {
    &halves[..if ty == I128 { 2 } else { 1 }]
}

pub(crate) fn first(pair: Pair) -> Reg {
    pair.0
}

impl<B: Backend> Selector<B> {
    /// Extends an operand if the operation compares it.
    pub(crate) fn put_for(operation: AtomicRmwOp) -> Put<B> {
        match operation {
            AtomicRmwOp::Smin | AtomicRmwOp::Smax => Self::sext,
            AtomicRmwOp::Umin | AtomicRmwOp::Umax => Self::zext,
            _ => Self::put_in_reg,
        }
    }

    /// Seals `body`, which finds an address and up to two operands in their registers.
    ///
    /// It may overwrite `changed`, and leaves a zero-extended value of type `ty` in `old`.
    pub(crate) fn sealed_access(
        &mut self,
        ty: Type,
        (address, base): (Node, Reg),
        operands: &[Operand<B>],
        (old, changed): (Halves, &[Reg]),
        body: impl FnOnce(&mut Self),
    ) -> Pair {
        let (mut inputs, mut count) = ([(self.put_in_reg(address), base.physical()); 5], 1);
        for &(value, registers, put) in operands {
            let halves = match self.parts(value) {
                (I128, _, low, high, _) => &[low, high][..],
                _ => &[value],
            };
            for (&half, register) in halves.iter().zip(registers) {
                inputs[count] = (put(self, half), register.physical());
                count += 1;
            }
        }
        let changed: RegSet = changed.iter().map(|reg| reg.physical()).collect();
        let outputs: [PhysReg; 2] = old.map(Reg::physical);
        if ty == I128 {
            return self.sealed(&inputs[..count], changed, outputs, body).into();
        }
        let [old] = self.sealed(&inputs[..count], changed, [outputs[0]], body);
        self.note_extension(old, bit_count(ty), 64);
        (old, Reg::UNUSED)
    }

    /// A branch that kept the access's trap code would be taken for a conditional trap.
    pub(crate) fn branch_to(&mut self, branch: Inst, label: u32) {
        let access = self.origin;
        self.origin = access.with_trap(None);
        self.emit(branch.to_label(label));
        self.origin = access;
    }
}
