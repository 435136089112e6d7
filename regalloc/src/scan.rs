//! Assigns registers to the operands of a block's instructions, one after another.

use crate::Allocator;
use crate::moves::{Draft, Spot};
use crate::value::{Point, end_of};
use powerlift_isa::mir::{Clobbers, Function, NONE};
use powerlift_isa::{Inst, PhysReg, Reg, RegSet, Width, pseudo};
use std::ops::Range;

type Registers = [PhysReg; 4];

fn set_of(registers: Registers, operands: Range<usize>) -> RegSet {
    registers[operands].iter().copied().collect()
}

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
        self.registers.reset(&self.file);
        self.states.reset(function);
        self.loop_parameters.clear();
        self.loop_parameters
            .resize(function.loops.len(), RegSet::EMPTY);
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
            let fork = if block.edges.len() > 1 {
                block.insts.end - 1
            } else {
                NONE
            };
            for (inst, position) in function.insts[block.insts].iter().zip(block.insts.start..) {
                self.here.position = position;
                if position == fork {
                    self.shelter_before_fork(function);
                }
                if inst.op == pseudo::op::LATE_CONSTANT {
                    continue;
                }
                let assigned = inst.op.with_shape(
                    #[inline(always)]
                    |defs, count| self.assign(function, inst, defs, count),
                );
                if assigned.is_none() {
                    self.bind(function, &function.bindings[inst.index()]);
                }
            }
            self.leave_block(function);
        }
        self.allocation.written.whole |= self.registers.written;
    }

    #[inline(always)]
    fn assign(&mut self, function: &Function, inst: &Inst, defs: usize, count: usize) {
        let operands = &inst.row().operands;
        let mut assigned = Registers::default();
        (0..count).for_each(|index| assigned[index] = PhysReg(inst.regs[index].0 as u8));
        let mut dies = [false; 4];
        for index in defs..count {
            let reg = inst.regs[index];
            if reg.is_virtual() {
                let class = || operands[index].class.registers();
                assigned[index] = match self.values[reg].register {
                    Some(register) if !register.is_vector() || class().contains(register) => {
                        register
                    }
                    _ => self.bring(function, reg, class() - set_of(assigned, defs..index)),
                };
                let following = self.liveness.following[self.here.position as usize][index];
                dies[index] = self.advance(reg, following);
            }
        }
        let mut taken = RegSet::EMPTY;
        if operands[..defs].iter().any(|operand| operand.tie != 0) {
            (assigned, taken) = self.free_tied_operands(function, inst, assigned, dies);
        }
        for index in defs..count {
            if inst.regs[index].is_virtual() {
                let value = &mut self.values[inst.regs[index]];
                self.registers
                    .vacate_if(dies[index], assigned[index], value);
            }
        }
        for index in (0..defs).filter(|&index| inst.regs[index].is_virtual()) {
            let (reg, operand) = (inst.regs[index], &operands[index]);
            assigned[index] = match usize::from(operand.tie) % 4 {
                0 => self.take(function, reg, operand.class.registers() - taken),
                tie => assigned[tie],
            };
            taken |= RegSet::of(assigned[index]);
            self.define(reg, assigned[index]);
        }
        let registers = &mut self.allocation.registers[self.here.position as usize];
        *registers = Default::default();
        (0..count).for_each(|index| registers[index] = assigned[index]);
        for index in (0..defs).filter(|&index| inst.regs[index].is_virtual()) {
            if self.values[inst.regs[index]].end <= self.here.point() {
                self.release_value(inst.regs[index], assigned[index]);
            }
        }
    }

    /// Gives each operand that the instruction overwrites a register that nothing else needs.
    ///
    /// Returns the operands' registers, and those that it overwrites.
    #[inline(never)]
    fn free_tied_operands(
        &mut self,
        function: &Function,
        inst: &Inst,
        mut assigned: Registers,
        dies: [bool; 4],
    ) -> (Registers, RegSet) {
        let row = inst.row();
        let uses = usize::from(row.defs)..usize::from(row.count);
        let read = set_of(assigned, uses.clone());
        let dying: RegSet = (uses
            .filter(|&index| dies[index])
            .map(|index| assigned[index]))
        .collect();
        let mut taken = RegSet::EMPTY;
        for (operand, &reg) in row.operands.iter().zip(inst.defs()) {
            let tie = usize::from(operand.tie);
            if tie != 0 && reg.is_virtual() {
                if !dying.contains(assigned[tie]) {
                    let allowed = operand.class.registers() - read - taken;
                    assigned[tie] = self.copy_for(function, reg, assigned[tie], allowed);
                }
                taken |= RegSet::of(assigned[tie]);
            }
        }
        (assigned, taken)
    }

    /// Passes one use of `reg`, and says whether the value dies there.
    #[inline(always)]
    pub(crate) fn advance(&mut self, reg: Reg, following: Point) -> bool {
        let value = &mut self.values[reg];
        value.next_use = following;
        value.touched = self.here.point();
        let Here { block, end, .. } = self.here;
        let is_last_here = following > end;
        is_last_here & !(self.liveness).is_live_out(value, block, is_last_here & (value.end >= end))
    }

    /// Reloads, recomputes or moves `reg` into one of the `allowed` registers.
    #[inline(never)]
    fn bring(&mut self, function: &Function, reg: Reg, allowed: RegSet) -> PhysReg {
        let value = &self.values[reg];
        let (width, old) = (value.width, value.register);
        let register = self.take(function, reg, allowed);
        let draft = Draft::copy(self.values.spot(reg), register.reg(), width);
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
