//! Finds each value's uses, in one backward walk, and then the blocks where it is live.

mod sets;

pub(crate) use sets::Entrance;
use sets::Global;

use crate::value::{NO_HINT, Point, Value, Values, end_of, point};
use powerlift_isa::mir::{Block, Function, NONE, Span};
use powerlift_isa::{Inst, PhysReg, PushIf, Reg, RegisterFile, Width, pseudo};

/// The use of a value in a block that does not define it.
#[derive(Clone, Copy)]
pub(crate) struct Exposed {
    pub(crate) reg: Reg,
    /// The last use in the block.
    last: Point,
}

#[derive(Clone, Copy, Default)]
struct BlockFacts {
    exposed: Span,
    /// The first call that is likely to run, or `NONE`.
    first_call: Point,
    /// How many blocks from this one on have such a call.
    calling_blocks: u32,
}

#[derive(Default)]
pub(crate) struct Liveness {
    /// For each operand that is read, the value's next use.
    pub(crate) following: Vec<[Point; 4]>,
    /// The same for each of the function's bound operands and edge arguments.
    pub(crate) following_bound: Vec<Point>,
    pub(crate) following_argument: Vec<Point>,
    exposed: Vec<Exposed>,
    blocks: Vec<BlockFacts>,
    sets: sets::Sets,
}

/// The block that the backward walk is in.
struct Walk<'a> {
    values: &'a mut [Value],
    exposed: &'a mut Vec<Exposed>,
    globals: &'a mut Vec<Global>,
    index: u32,
    frequency: f32,
    /// The first register that the block defines.
    first_own: u32,
    is_cold: bool,
    end: Point,
    next_call: Point,
}

impl Liveness {
    pub(crate) fn analyse(
        &mut self,
        function: &Function,
        file: &RegisterFile,
        values: &mut Values,
    ) {
        values.reset(&function.widths[PhysReg::COUNT..]);
        self.following.resize(function.insts.len(), [NONE; 4]);
        self.following_bound.resize(function.bound.len(), NONE);
        self.following_argument
            .resize(function.arguments.len(), NONE);
        self.blocks
            .resize(function.blocks.len() + 1, BlockFacts::default());
        self.blocks[function.blocks.len()] = BlockFacts::default();
        self.exposed.clear();
        self.sets.globals.clear();
        for index in (0..function.blocks.len()).rev() {
            self.walk_block(function, file, values, index);
        }
        self.sets
            .compute(function, values, &self.blocks, &self.exposed);
    }

    fn walk_block(
        &mut self,
        function: &Function,
        file: &RegisterFile,
        values: &mut Values,
        index: usize,
    ) {
        let block = &function.blocks[index];
        let first_exposed = self.exposed.len();
        let mut walk = Walk {
            values: &mut values.0,
            exposed: &mut self.exposed,
            globals: &mut self.sets.globals,
            index: index as u32,
            frequency: block.frequency,
            first_own: block.parameters.start,
            is_cold: block.is_cold,
            end: end_of(block),
            next_call: NONE,
        };
        for edge in function.edges[block.edges].iter().rev() {
            let first_parameter = function.blocks[edge.to as usize].parameters.start;
            for (offset, at) in edge.arguments.range().enumerate().rev() {
                let argument = function.arguments[at];
                self.following_argument[at] = walk.read(argument, walk.end);
                let value = walk.value(argument);
                value.is_argument = true;
                if value.hint == NO_HINT || !value.hint.is_virtual() {
                    value.hint = Reg(first_parameter + offset as u32);
                }
            }
        }
        let insts = function.insts[block.insts]
            .iter()
            .zip(&mut self.following[block.insts]);
        for ((inst, following), position) in insts.zip(block.insts.range()).rev() {
            let walked = inst.op.with_shape(
                #[inline(always)]
                |defs, count| {
                    for index in 0..defs {
                        walk.definition(inst, index, position, file);
                    }
                    for index in (defs..count).rev() {
                        if inst.regs[index].is_virtual() {
                            following[index] = walk.read(inst.regs[index], point(position));
                        }
                    }
                },
            );
            if walked.is_none() {
                walk.binding(function, position, &mut self.following_bound);
            }
        }
        for parameter in block.parameters.start..block.parameters.end {
            walk.write(Reg(parameter), block.insts.start as usize)
                .is_parameter = true;
        }
        let first_call = walk.next_call;
        self.blocks[index] = BlockFacts {
            exposed: Span::since(first_exposed, &self.exposed),
            first_call,
            calling_blocks: self.blocks[index + 1].calling_blocks + u32::from(first_call != NONE),
        };
    }

    /// The start of `block`, whose number is `index`.
    #[inline(always)]
    pub(crate) fn entrance(&self, index: usize, block: &Block) -> Entrance<'_> {
        self.sets.entrance(index, block)
    }

    /// Whether a value that `reaches_end` of block `index`, which uses it, is live after that.
    #[inline(always)]
    pub(crate) fn is_live_out(&self, value: &Value, index: usize, reaches_end: bool) -> bool {
        self.sets.is_live_out(value, index, reaches_end)
    }

    /// The values that block `index` uses and does not define.
    pub(crate) fn exposed_in(&self, index: usize) -> &[Exposed] {
        &self.exposed[self.blocks[index].exposed]
    }

    /// Whether one of these blocks has a call that is likely to run.
    pub(crate) fn has_call(&self, blocks: Span) -> bool {
        self.blocks[blocks.start as usize].calling_blocks
            != self.blocks[blocks.end as usize].calling_blocks
    }
}

impl Walk<'_> {
    #[inline(always)]
    fn value(&mut self, reg: Reg) -> &mut Value {
        &mut self.values[Values::index_of(reg)]
    }

    /// Notes a use, and returns the one after it.
    #[inline(always)]
    fn read(&mut self, reg: Reg, at: Point) -> Point {
        let value = &mut self.values[Values::index_of(reg)];
        let following = std::mem::replace(&mut value.next_use, at);
        value.weight += self.frequency;
        value.end = value.end.max(at);
        let is_first_seen = (reg.0 < self.first_own) & (following > self.end);
        self.exposed
            .push_if(is_first_seen, Exposed { reg, last: at });
        following
    }

    #[inline(always)]
    fn write(&mut self, reg: Reg, position: usize) -> &mut Value {
        let value = &mut self.values[Values::index_of(reg)];
        value.def = position as u32;
        value.crosses_call = self.next_call < value.end;
        let def_block = self.index;
        self.globals
            .push_if(value.end > self.end, Global { reg, def_block });
        value
    }

    #[inline(always)]
    fn definition(&mut self, inst: &Inst, index: usize, position: usize, file: &RegisterFile) {
        let (reg, row) = (inst.regs[index], inst.row());
        if reg.is_virtual() {
            let value = self.write(reg, position);
            value.is_recomputable =
                !inst.regs[1].is_virtual() && is_recomputable(inst, value, file);
            if let tie @ 1.. = row.operands[index].tie {
                self.value(inst.regs[usize::from(tie)]).hint = reg;
            }
        }
    }

    fn binding(&mut self, function: &Function, position: usize, following: &mut [Point]) {
        let inst = &function.insts[position];
        let binding = &function.bindings[inst.index()];
        for &(reg, _) in &function.bound[binding.defs] {
            self.write(reg, position);
        }
        if inst.op == pseudo::op::CALL && !self.is_cold && !binding.clobbers.whole.is_empty() {
            self.next_call = point(position);
        }
        for at in binding.uses.range().rev() {
            let (reg, register) = function.bound[at];
            following[at] = self.read(reg, point(position));
            let value = self.value(reg);
            if value.hint == NO_HINT || !value.hint.is_virtual() {
                value.hint = register.reg();
            }
        }
    }
}

/// Whether an instruction can make its value again, in any register.
fn is_recomputable(inst: &Inst, value: &Value, file: &RegisterFile) -> bool {
    let is_invariant = |reg: &Reg| !reg.is_virtual() && file.invariant.contains(reg.physical());
    inst.row().effects.is_empty()
        && inst.uses().iter().all(is_invariant)
        && inst.row().defs == 1
        && (value.width.bank() & file.allocatable) - inst.row().operands[0].class.registers() == Default::default()
        // An argument may go straight to a slot, and only general registers have a scratch.
        && (value.width == Width::Integer || !value.is_argument)
}
