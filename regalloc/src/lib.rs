//! Powerlift's register allocator and its checker.
//!
//! The allocator is a linear scan that gives values second chances. It visits the instructions once,
//! in order, and knows at each point which register holds which value. A live value that is in no
//! register is in its spill slot, or can be recomputed. So a value's range splits wherever it is
//! evicted or moved, and has holes wherever liveness says that it is dead.
//!
//! 1. `liveness` finds each value's uses, hints and weight, and the blocks where it is live.
//! 2. `scan` assigns registers within a block, and `entry` chooses the state that a block starts in.
//! 3. `webs` lets spilled parameters share their arguments' slots.
//! 4. `edges` makes the moves that join those states.
//! 5. `slots` decides where each spilled value is stored, and lets values share slots.

mod binding;
mod checker;
mod edges;
mod entry;
mod liveness;
mod moves;
mod registers;
mod scan;
mod slots;
mod states;
mod value;
mod webs;

pub use checker::{Violation, check};

use powerlift_isa::mir::{Function, Span};
use powerlift_isa::{Allocation, Reg, RegSet, RegisterFile};

/// Allocates one function at a time, and keeps its memory for the next.
#[derive(Default)]
pub struct Allocator {
    file: RegisterFile,
    values: value::Values,
    liveness: liveness::Liveness,
    registers: registers::Registers,
    states: states::States,
    /// For each loop, the registers of its header's parameters.
    loop_parameters: Vec<RegSet>,
    /// Values that a loop uses but does not define, with how often a block uses each.
    invariants: Vec<(Reg, f32)>,
    here: scan::Here,
    parallel: moves::ParallelMove,
    /// Moves before instructions, until their slots have offsets.
    moves: Vec<(u32, moves::Draft)>,
    /// Moves on edges, likewise.
    edge_moves: Vec<moves::Draft>,
    edge_spans: Vec<Span>,
    webs: webs::Webs,
    slots: slots::Slots,
    allocation: Allocation,
}

impl Allocator {
    /// Gives the virtual registers of `function` places in `file` or on the stack.
    pub fn allocate(&mut self, function: &Function, file: RegisterFile) -> &Allocation {
        self.file = file;
        self.liveness.analyse(function, &file, &mut self.values);
        self.scan(function);
        self.weave_webs(function);
        self.join_blocks(function);
        self.assign_slots(function);
        &self.allocation
    }
}
