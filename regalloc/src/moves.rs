//! Moves whose slots are not placed yet, and the ordering of those that happen at once.

use crate::value::Values;
use powerlift_isa::mir::{Function, NONE};
use powerlift_isa::{PhysReg, Reg, RegSet, Width};

/// A place that a move reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spot {
    /// A physical register, or the slot of a virtual one.
    At(Reg),
    Recomputed(u32),
    Scratch,
    /// The slot that breaks cycles when no register can.
    SpareSlot,
}

impl Values {
    /// Where `reg` can be read from.
    #[inline]
    pub(crate) fn spot(&mut self, reg: Reg) -> Spot {
        let value = &mut self[reg];
        match value.register {
            Some(register) => Spot::At(register.reg()),
            None if value.is_recomputable => Spot::Recomputed(value.def),
            None => {
                value.has_slot = true;
                Spot::At(reg)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Draft {
    pub(crate) from: Spot,
    pub(crate) to: Spot,
    pub(crate) width: Width,
    /// Whether it stores a value in its own slot, which a store at its definition makes needless.
    pub(crate) is_save: bool,
}

impl Draft {
    #[inline]
    pub(crate) fn copy(from: Spot, to: Reg, width: Width) -> Self {
        Self {
            from,
            to: Spot::At(to),
            width,
            is_save: false,
        }
    }

    /// Stores `reg` from `register`, at a place that runs with that frequency.
    pub(crate) fn save(values: &mut Values, reg: Reg, register: PhysReg, frequency: f32) -> Self {
        let value = &mut values[reg];
        value.store_cost += frequency;
        value.has_slot = true;
        Self {
            is_save: true,
            ..Self::copy(Spot::At(register.reg()), reg, value.width)
        }
    }
}

#[derive(Clone, Copy)]
struct Pending {
    from: Spot,
    to: Reg,
    width: Width,
}

/// For a register or slot, the pending moves that concern it.
#[derive(Clone, Copy)]
struct Traffic {
    readers: u32,
    writer: u32,
}

const QUIET: Traffic = Traffic {
    readers: 0,
    writer: NONE,
};

/// Moves that all read before any writes.
#[derive(Default)]
pub(crate) struct ParallelMove {
    pending: Vec<Pending>,
    /// Quiet everywhere between uses.
    traffic: Vec<Traffic>,
}

impl ParallelMove {
    pub(crate) fn reset(&mut self, function: &Function) {
        if self.traffic.len() < function.widths.len() {
            self.traffic.resize(function.widths.len(), QUIET);
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, from: Spot, to: Reg, width: Width) {
        if let Spot::At(source) = from {
            self.traffic[source.index()].readers += 1;
        }
        self.traffic[to.index()].writer = self.pending.len() as u32;
        self.pending.push(Pending { from, to, width });
    }

    /// The registers that the moves so far will write.
    pub(crate) fn destinations(&self) -> RegSet {
        let registers = self
            .pending
            .iter()
            .filter(|pending| !pending.to.is_virtual());
        registers.map(|pending| pending.to.physical()).collect()
    }

    /// Emits the moves in a safe order. Cycles may use the `spare` registers.
    #[inline]
    pub(crate) fn finish(&mut self, spare: RegSet, mut emit: impl FnMut(Draft)) {
        let mut remaining = self.pending.len();
        for index in 0..self.pending.len() {
            remaining -= self.emit_chain(index, &mut emit);
        }
        for index in 0..self.pending.len() {
            if remaining == 0 {
                break;
            } else if self.traffic[self.pending[index].to.index()].writer != NONE {
                remaining -= self.break_cycle(index, spare, &mut emit);
            }
        }
        self.pending.clear();
    }

    /// Emits a move if nothing still reads its destination, then the one that it held up, and so on.
    #[inline]
    fn emit_chain(&mut self, mut index: usize, emit: &mut impl FnMut(Draft)) -> usize {
        let mut count = 0;
        while let Some(&Pending { from, to, width }) = self.pending.get(index) {
            let traffic = &mut self.traffic[to.index()];
            if traffic.readers != 0 || traffic.writer == NONE {
                break;
            }
            traffic.writer = NONE;
            emit(Draft::copy(from, to, width));
            count += 1;
            let Spot::At(source) = from else { break };
            self.traffic[source.index()].readers -= 1;
            index = self.traffic[source.index()].writer as usize;
        }
        count
    }

    #[cold]
    fn break_cycle(&mut self, index: usize, spare: RegSet, emit: &mut impl FnMut(Draft)) -> usize {
        let Pending { from, to, width } = self.pending[index];
        let Spot::At(source) = from else {
            unreachable!("a move in a cycle reads what another writes");
        };
        let feeder =
            |place: &Reg| match self.pending[self.traffic[place.index()].writer as usize].from {
                Spot::At(source) if source != to => Some(source),
                _ => None,
            };
        // A move between slots needs the scratch register itself.
        let has_slots = std::iter::successors(Some(to), feeder).any(Reg::is_virtual);
        let temporary = match (spare & width.bank()).highest() {
            _ if width == Width::Integer && !has_slots => Spot::Scratch,
            Some(register) => Spot::At(register.reg()),
            None => Spot::SpareSlot,
        };
        emit(Draft {
            to: temporary,
            ..Draft::copy(from, to, width)
        });
        self.traffic[source.index()].readers -= 1;
        self.traffic[to.index()].writer = NONE;
        let count = self.emit_chain(self.traffic[source.index()].writer as usize, emit);
        emit(Draft::copy(temporary, to, width));
        count + 1
    }
}
