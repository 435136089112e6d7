//! Proves an allocation right, by running the function on the names of values.
//!
//! It proves that on every path, each operand's register is of its class and holds the value that
//! the instruction names; that tied operands share a register; that nothing relies on a register
//! across what clobbers it; and that every register and slot that is written is declared.
//! It does not prove that the instructions were well chosen, or that the moves are few.
//!
//! It shares no code with the allocator, and computes no liveness.

use powerlift_isa::mir::{Edge, Function};
use powerlift_isa::{
    Allocation, Inst, Move, PhysReg, Place, Reg, RegSet, RegisterFile, Width, pseudo,
};
use std::collections::BTreeSet;

/// What is wrong with an allocation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("wrong allocation at instruction {position}: {cause}")]
pub struct Violation {
    /// The instruction at or after which it shows.
    pub position: usize,
    /// What it is.
    pub cause: String,
}

/// The facts "this place holds this value", in order.
#[derive(Clone, Default, PartialEq)]
struct State(Vec<(Place, Reg)>);

struct Checker<'a> {
    function: &'a Function,
    file: &'a RegisterFile,
    allocation: &'a Allocation,
    position: usize,
}

type Outcome = Result<(), String>;

/// Checks that `allocation` carries out `function` with the registers of `file`.
pub fn check(
    function: &Function,
    file: &RegisterFile,
    allocation: &Allocation,
) -> Result<(), Violation> {
    let mut checker = Checker {
        function,
        file,
        allocation,
        position: 0,
    };
    // Facts only ever drop out of a block's state, so one that is missing now stays missing.
    let mut states = vec![None; function.blocks.len()];
    states[0] = Some(State::default());
    let mut pending = BTreeSet::from([0]);
    let mut next = 0;
    while let Some(&index) = pending.range(next..).next().or(pending.first()) {
        pending.remove(&index);
        next = index + 1;
        checker
            .block(index, &mut states, &mut pending)
            .map_err(|cause| Violation {
                position: checker.position,
                cause,
            })?;
    }
    Ok(())
}

impl Checker<'_> {
    fn block(
        &mut self,
        index: usize,
        states: &mut [Option<State>],
        pending: &mut BTreeSet<usize>,
    ) -> Outcome {
        let block = &self.function.blocks[index];
        let mut state = states[index].clone().unwrap_or_default();
        let moves = &self.allocation.moves;
        let first_move = moves.partition_point(|&(at, _)| at < block.insts.start);
        let mut moves = moves[first_move..].iter().peekable();
        for position in block.insts.range() {
            self.position = position;
            while let Some(&(_, copy)) = moves.next_if(|&&(at, _)| at as usize == position) {
                self.copy(&mut state, copy)?;
            }
            state.retain(|place, _| place != Place::Scratch);
            self.inst(&mut state, &self.function.insts[position])?;
        }
        for at in block.edges.range() {
            let edge = &self.function.edges[at];
            let mut arriving = state.clone();
            for &copy in &self.allocation.edge_moves[self.allocation.edges[at]] {
                self.copy(&mut arriving, copy)?;
            }
            self.pass_arguments(&mut arriving, edge);
            let known = &mut states[edge.to as usize];
            if let Some(known) = known {
                arriving.retain(|place, reg| known.holds(place, reg));
            }
            if known.as_ref() != Some(&arriving) {
                *known = Some(arriving);
                pending.insert(edge.to as usize);
            }
        }
        Ok(())
    }

    /// Makes each place that holds an argument hold its parameter too.
    fn pass_arguments(&self, state: &mut State, edge: &Edge) {
        let parameters = self.function.blocks[edge.to as usize].parameters;
        let arguments = self.function.arguments[edge.arguments].iter().copied();
        let mut heirs: Vec<_> = arguments.zip((parameters.start..).map(Reg)).collect();
        heirs.sort_unstable();
        let mut inherited = Vec::new();
        for &(place, reg) in &state.0 {
            let own = heirs[heirs.partition_point(|&(argument, _)| argument < reg)..].iter();
            inherited.extend(
                own.take_while(|heir| heir.0 == reg)
                    .map(|heir| (place, heir.1)),
            );
        }
        // Values from the target on are about to be defined again, if they are used at all.
        state.retain(|place, reg| reg.0 < parameters.start && place != Place::Scratch);
        state.0.append(&mut inherited);
        state.0.sort_unstable();
    }

    fn copy(&self, state: &mut State, copy: Move) -> Outcome {
        let fits = |reg: &Reg| self.function.widths[reg.index()].bytes() <= copy.width.bytes();
        let values: Vec<_> = match copy.from {
            Place::Recomputed(position) => vec![self.recomputed(position as usize, copy.to)?],
            from => state.values_in(from).filter(fits).collect(),
        };
        match copy.to {
            Place::Register(register) => self.may_write(register, copy.width.bank())?,
            Place::Slot(offset) => {
                let end = offset + copy.width.bytes();
                if end > self.allocation.spill_size || offset % copy.width.bytes() != 0 {
                    return Err(format!("slot {offset} is misplaced"));
                }
                let is_overlapped = |place, reg: Reg| matches!(place, Place::Slot(at) if at < end && offset < at + self.function.widths[reg.index()].bytes());
                let needs_scratch = !matches!(copy.from, Place::Register(_) | Place::Scratch);
                state.retain(|place, reg| {
                    !(is_overlapped(place, reg) || needs_scratch && place == Place::Scratch)
                });
            }
            Place::Scratch if copy.width == Width::Integer => {}
            _ => return Err(format!("{copy:?} has no place to go")),
        }
        state.set(copy.to, values);
        Ok(())
    }

    fn recomputed(&self, position: usize, to: Place) -> Result<Reg, String> {
        let inst = &self.function.insts[position];
        let is_invariant =
            |reg: &Reg| !reg.is_virtual() && self.file.invariant.contains(reg.physical());
        let class = inst.row().operands[0].class;
        let suits = match to {
            Place::Register(register) => class.registers().contains(register),
            _ => class.width() == Width::Integer,
        };
        match inst.defs() {
            &[reg]
                if suits
                    && inst.row().effects.is_empty()
                    && inst.uses().iter().all(is_invariant) =>
            {
                Ok(reg)
            }
            _ => Err(format!("`{inst:?}` cannot be repeated into {to:?}")),
        }
    }

    fn inst(&self, state: &mut State, inst: &Inst) -> Outcome {
        if let Some(binding) = self.function.binding(inst) {
            for &(reg, register) in &self.function.bound[binding.uses] {
                state.expect(register, reg)?;
            }
            let is_lost = |place, reg: Reg| {
                let lost = binding.clobbers.of(self.function.widths[reg.index()]);
                matches!(place, Place::Register(register) if lost.contains(register))
            };
            state.retain(|place, reg| !is_lost(place, reg));
            (binding.clobbers.whole & self.file.allocatable)
                .try_for_each(|r| self.may_write(r, RegSet::ALL))?;
            for &(reg, register) in &self.function.bound[binding.defs] {
                state.set(Place::Register(register), [reg]);
            }
            return Ok(());
        } else if inst.op == pseudo::op::LATE_CONSTANT {
            return Ok(());
        }

        let (row, registers) = (inst.row(), self.allocation.registers[self.position]);
        let defs = usize::from(row.defs);
        for index in (0..usize::from(row.count)).rev() {
            let (reg, register, operand) =
                (inst.regs[index], registers[index], row.operands[index]);
            let is_tied = operand.tie == 0 || registers[usize::from(operand.tie)] == register;
            if !operand.class.registers().contains(register)
                || !is_tied
                || !reg.is_virtual() && reg != register.reg()
            {
                return Err(format!("`{inst:?}` cannot have {reg:?} in {register:?}"));
            } else if index < defs && reg.is_virtual() {
                self.may_write(register, RegSet::ALL)?;
                state.set(Place::Register(register), [reg]);
            } else if index < defs {
                state.set(Place::Register(register), []);
            } else if reg.is_virtual() {
                state.expect(register, reg)?;
            }
        }
        match defs == 2 && registers[0] == registers[1] {
            true => Err(format!("`{inst:?}` defines one register twice")),
            false => Ok(()),
        }
    }

    fn may_write(&self, register: PhysReg, bank: RegSet) -> Outcome {
        let declared = self.allocation.written.whole | self.file.volatile;
        match (self.file.allocatable & declared & bank).contains(register) {
            true => Ok(()),
            false => Err(format!("{register:?} may not be written")),
        }
    }
}

impl State {
    fn range_of(&self, place: Place) -> std::ops::Range<usize> {
        self.0.partition_point(|fact| fact.0 < place)
            ..self.0.partition_point(|fact| fact.0 <= place)
    }

    fn values_in(&self, place: Place) -> impl Iterator<Item = Reg> {
        self.0[self.range_of(place)].iter().map(|fact| fact.1)
    }

    fn holds(&self, place: Place, reg: Reg) -> bool {
        self.0.binary_search(&(place, reg)).is_ok()
    }

    fn expect(&self, register: PhysReg, reg: Reg) -> Outcome {
        match self.holds(Place::Register(register), reg) {
            true => Ok(()),
            false => Err(format!("{register:?} does not hold {reg:?}")),
        }
    }

    /// `values` must be in order.
    fn set(&mut self, place: Place, values: impl IntoIterator<Item = Reg>) {
        let range = self.range_of(place);
        self.0
            .splice(range, values.into_iter().map(|reg| (place, reg)));
    }

    fn retain(&mut self, keep: impl Fn(Place, Reg) -> bool) {
        self.0.retain(|&(place, reg)| keep(place, reg));
    }
}
