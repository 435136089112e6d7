//! What the register allocator decides, for the assembler to carry out.

use crate::mir::{Clobbers, Span};
use crate::{PhysReg, RegSet, Width};

/// The registers that the allocator may use.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegisterFile {
    /// Those that it may give to values.
    pub allocatable: RegSet,
    /// Those that the function need not save before it uses them.
    pub volatile: RegSet,
    /// Those that hold the same value throughout the function.
    pub invariant: RegSet,
    /// What an ordinary call overwrites.
    pub call_clobbers: Clobbers,
    /// For each [`Width`], those that most instructions on it can name.
    pub preferred: [RegSet; 3],
}

/// A register for each operand, and the moves between instructions.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// The registers of each instruction's operands.
    pub registers: Vec<[PhysReg; 4]>,
    /// Moves, each with the instruction that it goes before, in order.
    pub moves: Vec<(u32, Move)>,
    /// The moves on each edge, in `edge_moves`. A critical edge that has some needs its own code.
    pub edges: Vec<Span>,
    /// What `edges` indexes.
    pub edge_moves: Vec<Move>,
    /// The bytes of spill slots, a multiple of 16.
    pub spill_size: u32,
    /// The registers that may be written, by instructions, moves or callees.
    pub written: Clobbers,
}

/// A copy of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// Where the value is.
    pub from: Place,
    /// Where it is put.
    pub to: Place,
    /// How much to copy.
    pub width: Width,
}

/// Where a value can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// In a register.
    Register(PhysReg),
    /// At this offset in the spill area.
    Slot(u32),
    /// In the scratch register that breaks a cycle of moves between general registers.
    Scratch,
    /// Nowhere, but the instruction at this position can make it again.
    Recomputed(u32),
}
