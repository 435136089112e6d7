//! Assigns registers to the operands of a block's instructions, one after another.

use crate::Allocator;
use crate::moves::{Draft, Spot};
use crate::value::{Point, end_of};
use powerlift_isa::mir::{Clobbers, Function};
use powerlift_isa::{Effects, Inst, PhysReg, Reg, RegSet, Width, pseudo};

/// Where the scan is.
#[derive(Default)]
pub(crate) struct Here {
    pub(crate) block: usize,
    pub(crate) position: u32,
    /// The block's last point.
    pub(crate) end: Point,
    pub(crate) frequency: f32,
}

impl Here {
    #[inline]
    pub(crate) fn point(&self) -> Point {
        2 * self.position
    }
}

impl Allocator {
    pub(crate) fn scan(&mut self, function: &Function) {
        self.registers.reset();
        self.states.reset(function);
        self.parallel.reset(function);
        self.moves.clear();
        self.allocation.written = Clobbers::default();
        (self.allocation.registers).resize(function.insts.len(), Default::default());
        for (index, block) in function.blocks.iter().enumerate() {
            self.here = Here {
                block: index,
                position: block.insts.start,
                end: end_of(block),
                frequency: block.frequency,
            };
            self.enter_block(function);
            for position in block.insts.range() {
                self.here.position = position as u32;
                if position + 1 == block.insts.end as usize && block.edges.len() > 1 {
                    self.shelter_before_fork(function);
                }
                let inst = &function.insts[position];
                if inst.row().effects.contains(Effects::BINDS) {
                    self.bind(function, &function.bindings[inst.index()]);
                } else if inst.op != pseudo::op::LATE_CONSTANT {
                    self.allocation.registers[position] = self.assign(function, inst);
                }
            }
            self.leave_block(function);
        }
        self.allocation.written.whole |= self.registers.written;
    }

    #[inline]
    fn assign(&mut self, function: &Function, inst: &Inst) -> [PhysReg; 4] {
        let row = inst.row();
        let (defs, count) = (usize::from(row.defs).min(2), usize::from(row.count).min(4));
        let mut assigned = inst.regs.map(|reg| PhysReg(reg.0 as u8));
        let (mut read, mut dying) = (RegSet::EMPTY, RegSet::EMPTY);
        for operand in defs..count {
            let reg = inst.regs[operand];
            if reg.is_virtual() {
                let class = row.operands[operand].class.registers();
                let register = match self.values[reg].register {
                    Some(register) if !register.is_vector() || class.contains(register) => register,
                    _ => self.bring(function, reg, class - read),
                };
                assigned[operand] = register;
                read |= RegSet::of(register);
                if self.advance(
                    reg,
                    self.liveness.following[self.here.position as usize][operand],
                ) {
                    dying |= RegSet::of(register);
                }
            }
        }

        let mut taken = RegSet::EMPTY;
        for (operand, &reg) in row.operands.iter().zip(&inst.regs).take(defs) {
            let tie = usize::from(operand.tie) % 4;
            if tie != 0 && reg.is_virtual() {
                if !dying.contains(assigned[tie]) {
                    assigned[tie] = self.copy_for(
                        function,
                        reg,
                        assigned[tie],
                        operand.class.registers() - read - taken,
                    );
                }
                taken |= RegSet::of(assigned[tie]);
            }
        }
        dying.for_each(|register| self.release(register));
        let mut unused = RegSet::EMPTY;
        for (index, (operand, &reg)) in row.operands.iter().zip(&inst.regs).enumerate().take(defs) {
            if reg.is_virtual() {
                let register = match usize::from(operand.tie) % 4 {
                    0 => self.take(function, reg, operand.class.registers() - taken),
                    tie => assigned[tie],
                };
                assigned[index] = register;
                taken |= RegSet::of(register);
                self.define(reg, register);
                if self.values[reg].end <= self.here.point() {
                    unused |= RegSet::of(register);
                }
            }
        }
        unused.for_each(|register| self.release(register));
        assigned
    }

    /// Passes one use of `reg`, and says whether the value dies there.
    #[inline]
    pub(crate) fn advance(&mut self, reg: Reg, following: Point) -> bool {
        let value = &mut self.values[reg];
        value.next_use = following;
        value.touched = self.here.point();
        following > self.here.end && !self.liveness.presence(value, self.here.block).is_live_out
    }

    /// Reloads, recomputes or moves `reg` into one of the `allowed` registers.
    fn bring(&mut self, function: &Function, reg: Reg, allowed: RegSet) -> PhysReg {
        let value = &self.values[reg];
        let (width, old) = (value.width, value.register);
        let register = self.take(function, reg, allowed);
        let draft = Draft::copy(self.spot(reg), register.reg(), width);
        self.moves.push((self.here.position, draft));
        match old {
            Some(old) => self.relocate(old, register),
            None => self.occupy(register, reg, false),
        }
        register
    }

    /// Copies a value that outlives the instruction to a register that `heir` may overwrite.
    fn copy_for(
        &mut self,
        function: &Function,
        heir: Reg,
        from: PhysReg,
        allowed: RegSet,
    ) -> PhysReg {
        let register = self.take(function, heir, allowed);
        let width = if from.is_vector() {
            Width::Vector
        } else {
            Width::Integer
        };
        self.moves.push((
            self.here.position,
            Draft::copy(Spot::At(from.reg()), register.reg(), width),
        ));
        register
    }
}
