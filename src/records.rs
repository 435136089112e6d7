//! What a compiler can record of its work. It records nothing unless it is asked to.

use crate::CompiledFunction;
use cranelift_codegen::ir::{Inst, Value};
use powerlift_isa::{Allocation, Place, Reg, mir};
use powerlift_lower::{Lowerer, RULES, Rule};
use std::ops::AddAssign;
use std::time::{Duration, Instant};

/// Where [`Compiler::compile_recording`](crate::Compiler::compile_recording) writes.
#[derive(Default)]
pub struct Records<'a> {
    /// Totals that the function is added to.
    pub statistics: Option<&'a mut Statistics>,
    /// Replaced by the function's.
    pub explanation: Option<&'a mut Explanation>,
}

/// Totals over some functions. Times are summed over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// How many were compiled.
    pub functions: usize,
    /// Their CLIF instructions, before the mid-end.
    pub instructions: usize,
    /// The time in Cranelift's passes: the verifier, NaN canonicalisation and the mid-end.
    pub preparation: Duration,
    /// The time to plan, read and select.
    pub lowering: Duration,
    /// The time to allocate registers, without that of the checker.
    pub allocation: Duration,
    /// The time to assemble.
    pub assembly: Duration,
    /// The allocator's stores to spill slots.
    pub spills: usize,
    /// Its loads from them.
    pub reloads: usize,
    /// Its copies between registers.
    pub copies: usize,
    /// The bytes of code, with jump tables and constants.
    pub code_size: usize,
}

impl Statistics {
    pub(crate) fn count_moves(&mut self, allocation: &Allocation) {
        let within_blocks = allocation.moves.iter().map(|(_, copy)| copy);
        for copy in within_blocks.chain(&allocation.edge_moves) {
            match (copy.from, copy.to) {
                (from, Place::Slot(_)) => {
                    self.spills += 1;
                    self.reloads += usize::from(matches!(from, Place::Slot(_)));
                }
                (Place::Slot(_), _) => self.reloads += 1,
                (Place::Recomputed(_), _) => {}
                _ => self.copies += 1,
            }
        }
    }
}

impl AddAssign for Statistics {
    fn add_assign(&mut self, other: Self) {
        self.functions += other.functions;
        self.instructions += other.instructions;
        self.preparation += other.preparation;
        self.lowering += other.lowering;
        self.allocation += other.allocation;
        self.assembly += other.assembly;
        self.spills += other.spills;
        self.reloads += other.reloads;
        self.copies += other.copies;
        self.code_size += other.code_size;
    }
}

/// Adds to [`Statistics`], if there are any. Without them it never reads the clock.
pub(crate) struct Meter<'a>(Option<(&'a mut Statistics, Instant)>);

impl<'a> Meter<'a> {
    pub(crate) fn new(statistics: Option<&'a mut Statistics>) -> Self {
        Self(statistics.map(|statistics| (statistics, Instant::now())))
    }

    /// Calls `add` with the time since the last call, which leaves out that call's own.
    #[inline]
    pub(crate) fn lap(&mut self, add: impl FnOnce(&mut Statistics, Duration)) {
        if let Some((statistics, start)) = &mut self.0 {
            add(statistics, start.elapsed());
            *start = Instant::now();
        }
    }
}

/// What each stage made of a function. It refers to the CLIF that the context holds afterwards.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// The rules that applied, in order, each with the instruction that it applied to.
    pub rules: Vec<(&'static Rule, Option<Inst>)>,
    /// The virtual registers that hold values. A value that its users folded in has none.
    pub registers: Vec<(Value, Reg)>,
    /// The selected instructions.
    pub function: mir::Function,
    /// Their registers, and the moves between them.
    pub allocation: Allocation,
    /// The code, with its listing.
    pub code: CompiledFunction,
}

impl Explanation {
    pub(crate) fn note_lowering(&mut self, lowerer: &Lowerer) {
        let rules = lowerer.trace().iter();
        self.rules = (rules.map(|&(rule, to)| (&RULES[usize::from(rule)], to.inst()))).collect();
        self.registers = lowerer.registers();
    }
}
