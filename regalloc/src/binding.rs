//! Calls and other instructions whose operands are in fixed registers.

use crate::Allocator;
use crate::moves::{Draft, Spot};
use powerlift_isa::mir::{Binding, Function, NONE, Span};
use powerlift_isa::{PhysReg, Reg, RegSet};

/// A value takes a preserved register from one that is worth this many times less.
const DISPLACEMENT_RATIO: f32 = 2.0;

impl Allocator {
    pub(crate) fn bind(&mut self, function: &Function, binding: &Binding) {
        let before = self.registers.occupied;
        let mut overwritten = RegSet::EMPTY;
        for &(reg, register) in &function.bound[binding.uses] {
            let from = self.values.spot(reg);
            if from != Spot::At(register.reg()) {
                overwritten |= RegSet::of(register);
                self.parallel
                    .add(from, register.reg(), self.values[reg].width);
            }
        }
        for at in binding.uses.range() {
            let (reg, _) = function.bound[at];
            if self.advance(reg, self.liveness.following_bound[at])
                && let Some(register) = self.values[reg].register
            {
                self.release(register);
            }
        }
        let fixed = |span| {
            function.bound[span as Span]
                .iter()
                .map(|&(_, register)| register)
        };
        overwritten |= fixed(binding.defs).collect();
        let lost = overwritten | binding.clobbers.whole;
        let arguments: RegSet = fixed(binding.uses).collect();
        for register in self.registers.occupied & (lost | binding.clobbers.upper_half) {
            if !self.registers.occupied.contains(register) {
                continue;
            }
            let width = self.values[self.registers.occupant(register)].width;
            let unsafe_registers = overwritten | binding.clobbers.of(width);
            if unsafe_registers.contains(register) {
                let is_call = !binding.clobbers.of(width).is_empty() && binding.call != NONE;
                self.rescue(
                    function,
                    register,
                    width.bank() - unsafe_registers - arguments,
                    is_call,
                );
            }
        }
        let spare = self.free_among(self.file.volatile) - before - arguments;
        let (moves, position) = (&mut self.moves, self.here.position);
        self.parallel
            .finish(spare, |draft| moves.push((position, draft)));

        self.allocation.written.whole |= lost;
        self.allocation.written.upper_half |= binding.clobbers.upper_half;
        for &(reg, register) in &function.bound[binding.defs] {
            if self.values[reg].end > self.here.point() {
                self.define(reg, register);
            }
        }
    }

    /// Moves the value in `register` to one of the `safe` ones, or else evicts it.
    fn rescue(&mut self, function: &Function, register: PhysReg, safe: RegSet, is_call: bool) {
        let reg = self.registers.occupant(register);
        let value = self.values[reg];
        let is_kept_anyway = value.is_recomputable || !self.registers.dirty.contains(register);
        let refuge = match is_call {
            false => self.choose(reg, &safe),
            true if is_kept_anyway && value.next_use > self.here.end => None,
            true if function.blocks[self.here.block].is_cold => {
                (self.free_among(safe) & self.registers.written).highest()
            }
            true => (self.choose_preserved(&value, self.free_among(safe))).or_else(|| {
                let weakest = self.displaced_by(function, reg, safe)?;
                self.evict(function, weakest);
                Some(weakest)
            }),
        };
        let Some(refuge) = refuge else {
            return self.evict(function, register);
        };
        self.values[reg].touched = self.here.point();
        self.parallel
            .add(Spot::At(register.reg()), refuge.reg(), value.width);
        self.relocate(register, refuge);
    }

    /// The one of the `safe` registers whose value should give way to `reg`.
    pub(crate) fn displaced_by(
        &self,
        function: &Function,
        reg: Reg,
        safe: RegSet,
    ) -> Option<PhysReg> {
        // A register that is about to be filled has nothing to save yet.
        let settled = (safe & self.registers.occupied) - self.parallel.destinations();
        let weakest = self.victim(function, settled)?;
        let other = &self.values[self.registers.occupant(weakest)];
        (other.worth() * DISPLACEMENT_RATIO < self.values[reg].worth()).then_some(weakest)
    }

    /// Moves to preserved registers the values that would need one after each of the block's edges.
    pub(crate) fn shelter_before_fork(&mut self, function: &Function) {
        let block = &function.blocks[self.here.block];
        for register in self.registers.dirty & self.file.call_clobbers.whole {
            let reg = self.registers.occupant(register);
            let value = &self.values[reg];
            let has_call_ahead = |to: u32| {
                let successor = &function.blocks[to as usize];
                self.liveness
                    .entrance(to as usize, successor)
                    .presence(value)
                    .has_call_ahead
            };
            if value.crosses_call
                && function.edges[block.edges]
                    .iter()
                    .all(|edge| has_call_ahead(edge.to))
                && let Some(refuge) = self.choose_preserved(value, self.free_preserved(reg))
            {
                let draft = Draft::copy(Spot::At(register.reg()), refuge.reg(), value.width);
                self.moves.push((self.here.position, draft));
                self.values[reg].touched = self.here.point();
                self.relocate(register, refuge);
            }
        }
    }

    /// The registers that could hold `reg` across a call.
    pub(crate) fn preserving(&self, reg: Reg) -> RegSet {
        let width = self.values[reg].width;
        width.bank() - self.file.call_clobbers.of(width)
    }

    pub(crate) fn free_preserved(&self, reg: Reg) -> RegSet {
        self.free_among(self.preserving(reg))
    }
}
