//! What the allocator knows about each virtual register.

use powerlift_isa::mir::{Block, NONE};
use powerlift_isa::{PhysReg, Reg, Width};
use std::ops::{Index, IndexMut};

/// A point in the function: twice an instruction's index, or one more for the edges after it.
pub(crate) type Point = u32;

#[inline]
pub(crate) const fn point(inst: usize) -> Point {
    2 * inst as u32
}

/// Where a block's edges read their arguments.
#[inline]
pub(crate) const fn end_of(block: &Block) -> Point {
    2 * block.insts.end - 1
}

pub(crate) const NO_HINT: Reg = Reg(NONE);

#[derive(Clone, Copy)]
pub(crate) struct Value {
    /// The defining instruction, or the first of a parameter's block.
    pub(crate) def: u32,
    /// No later point has it live.
    pub(crate) end: Point,
    /// Its next use in the order of the instructions, or `NONE`.
    pub(crate) next_use: Point,
    /// The last point at which the scan read, wrote or moved it.
    pub(crate) touched: Point,
    /// If it outlives its block, what to add to a block's number to find its liveness, and its bit there.
    pub(crate) words: u32,
    pub(crate) bit: u8,
    /// The register that a use needs, or the value that it becomes.
    pub(crate) hint: Reg,
    /// How often it is used.
    pub(crate) weight: f32,
    /// How often it would be stored if that waited for its evictions.
    pub(crate) store_cost: f32,
    /// Where it is now.
    pub(crate) register: Option<PhysReg>,
    /// Where it is defined. Until then, where the values that become it were put.
    pub(crate) home: Option<PhysReg>,
    pub(crate) width: Width,
    pub(crate) is_parameter: bool,
    pub(crate) is_argument: bool,
    pub(crate) is_recomputable: bool,
    pub(crate) crosses_call: bool,
    pub(crate) has_slot: bool,
}

impl Value {
    const UNUSED: Self = Self {
        def: 0,
        end: 0,
        next_use: NONE,
        touched: 0,
        words: 0,
        bit: 0,
        hint: NO_HINT,
        weight: 0.0,
        store_cost: 0.0,
        register: None,
        home: None,
        width: Width::Integer,
        is_parameter: false,
        is_argument: false,
        is_recomputable: false,
        crosses_call: false,
        has_slot: false,
    };

    pub(crate) fn is_used(&self) -> bool {
        self.end != 0 || self.next_use != NONE
    }

    /// What it costs to keep it out of a register.
    pub(crate) fn worth(&self) -> f32 {
        self.weight * if self.is_recomputable { 0.5 } else { 1.0 }
    }
}

/// A table of the virtual registers.
#[derive(Default)]
pub(crate) struct Values(pub(crate) Vec<Value>);

impl Values {
    pub(crate) fn reset(&mut self, widths: &[Width]) {
        // Whole copies of a static are quicker than building each value.
        static UNUSED: [Value; 32] = [Value::UNUSED; 32];
        self.0.clear();
        self.0.reserve(widths.len());
        for widths in widths.chunks(UNUSED.len()) {
            let start = self.0.len();
            self.0.extend_from_slice(&UNUSED[..widths.len()]);
            (self.0[start..].iter_mut().zip(widths))
                .for_each(|(value, &width)| value.width = width);
        }
    }

    #[inline]
    pub(crate) fn index_of(reg: Reg) -> usize {
        reg.index() - PhysReg::COUNT
    }
}

impl Index<Reg> for Values {
    type Output = Value;

    #[inline]
    fn index(&self, reg: Reg) -> &Value {
        &self.0[Self::index_of(reg)]
    }
}

impl IndexMut<Reg> for Values {
    #[inline]
    fn index_mut(&mut self, reg: Reg) -> &mut Value {
        &mut self.0[Self::index_of(reg)]
    }
}
