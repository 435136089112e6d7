//! Decides the order of the blocks, which of them vanish, and which run without a frame.

use crate::Input;
use crate::frame::Frame;
use powerlift_isa::mir::{Edge, NONE, Span};
use powerlift_isa::{Move, Place, PushIf, RegSet, pseudo};

/// A function has its prologue at the top rather than in more places than this.
const MAX_PROLOGUES: usize = 2;
/// A block that returns is repeated for a path without a frame if it has no more instructions.
const SHORT_RETURN: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Placed {
    /// Its part of the allocation's moves.
    pub(crate) moves: Span,
    /// Where a branch to it can go instead, which is itself unless it has no code.
    pub(crate) destination: u32,
    /// The back edge whose moves stand just before it and fall into it, or `NONE`.
    pub(crate) leading_edge: u32,
    /// Whether it runs inside the frame.
    pub(crate) is_framed: bool,
    /// Whether it starts by making the frame.
    pub(crate) has_prologue: bool,
}

#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) blocks: Vec<Placed>,
    pub(crate) order: Vec<u32>,
}

impl Layout {
    pub(crate) fn plan(&mut self, input: &Input<'_>, frame: &Frame) {
        let (function, allocation) = (input.function, input.allocation);
        let mut next_move = 0;
        self.blocks.clear();
        self.blocks
            .extend(function.blocks.iter().zip(0..).map(|(block, index)| {
                let start = next_move;
                let is_inside = |&&(position, _): &&(u32, Move)| position < block.insts.end;
                next_move += allocation.moves[start as usize..]
                    .iter()
                    .take_while(is_inside)
                    .count() as u32;
                Placed {
                    moves: Span {
                        start,
                        end: next_move,
                    },
                    destination: index,
                    leading_edge: NONE,
                    is_framed: frame.exists,
                    has_prologue: frame.exists && index == 0,
                }
            }));
        let settings = &input.target.settings;
        // Probing sets the flags, which a later block may expect of an earlier one.
        let is_probed =
            (settings.probe_interval).is_some_and(|interval| frame.size >= interval.into());
        let is_frame_fixed = settings.preserves_frame_pointers
            || is_probed
            || settings.signing_key.is_some()
            || function.frame.is_inspected
            || function.frame.stack_limit.is_some()
            || function.is_irreducible;
        if frame.exists && !is_frame_fixed && function.blocks.len() > 1 {
            self.delay_frame(input, frame);
        }
        self.skip_empty_blocks(input);

        self.order.clear();
        for is_cold in [false, true] {
            for ((placed, block), index) in self.blocks.iter().zip(&function.blocks).zip(0..) {
                let is_due = (block.is_cold & (index != 0)) == is_cold;
                (self.order).push_if((placed.destination == index) & is_due, index);
            }
        }
    }

    /// Lets the blocks near the entry run without the frame, if some of them return.
    fn delay_frame(&mut self, input: &Input<'_>, frame: &Frame) {
        let function = input.function;
        let framed = frame.saved.with(input.target.abi().stack_pointer);
        if self.needs_frame(input, framed, 0) {
            return;
        }
        self.blocks
            .iter_mut()
            .for_each(|block| (block.is_framed, block.has_prologue) = (false, false));
        for (index, block) in function.blocks.iter().enumerate() {
            let is_framed = self.blocks[index].is_framed
                || block.in_loop != NONE
                || self.needs_frame(input, framed, index);
            self.blocks[index].is_framed = is_framed;
            for at in block.edges.range() {
                let moves = &input.allocation.edge_moves[input.allocation.edges[at]];
                self.blocks[function.edges[at].to as usize].is_framed |=
                    is_framed || moves.iter().any(|copy| touches(copy, framed));
            }
        }

        let (mut prologues, mut returns) = (0, 0);
        for (block, index) in function.blocks.iter().zip(0..) {
            if self.blocks[index].is_framed {
                continue;
            }
            returns += usize::from(block.edges.is_empty() && !block.is_cold);
            for at in block.edges.range() {
                let to = function.edges[at].to as usize;
                if self.is_short_return(input, frame, at) {
                    returns += 1;
                } else if self.blocks[to].is_framed {
                    prologues += 1;
                    self.blocks[to].has_prologue = function.blocks[to].predecessors == 1
                        && input.allocation.edges[at].is_empty();
                }
            }
        }
        if returns == 0 || prologues > MAX_PROLOGUES {
            self.blocks
                .iter_mut()
                .for_each(|block| (block.is_framed, block.has_prologue) = (true, false));
            self.blocks[0].has_prologue = true;
        }
    }

    /// Whether the edge leads to a framed block that is better repeated without the frame.
    pub(crate) fn is_short_return(&self, input: &Input<'_>, frame: &Frame, edge: usize) -> bool {
        let to = input.function.edges[edge].to as usize;
        let block = &input.function.blocks[to];
        let framed = frame.saved.with(input.target.abi().stack_pointer);
        let moves = &input.allocation.edge_moves[input.allocation.edges[edge]];
        self.blocks[to].is_framed
            && block.insts.len() <= SHORT_RETURN
            && input.function.insts[block.insts.end as usize - 1].op == pseudo::op::LEAVE
            && !self.needs_frame(input, framed, to)
            && !moves.iter().any(|copy| touches(copy, framed))
    }

    fn needs_frame(&self, input: &Input<'_>, framed: RegSet, index: usize) -> bool {
        let (function, allocation) = (input.function, input.allocation);
        let uses_frame = |position: usize| {
            let inst = &function.insts[position];
            let operands = &allocation.registers[position][..inst.row().count.into()];
            match function.binding(inst) {
                Some(_) => matches!(inst.op, pseudo::op::CALL | pseudo::op::TAIL_CALL),
                None if inst.op == pseudo::op::LATE_CONSTANT => false,
                None => {
                    matches!(inst.op, pseudo::op::INCOMING_ADDRESS | pseudo::op::LABEL)
                        || operands.iter().any(|&r| framed.contains(r))
                }
            }
        };
        let recomputes_from_frame = |copy: &Move| matches!(copy.from, Place::Recomputed(position) if uses_frame(position as usize));
        let mut moves = allocation.moves[self.blocks[index].moves].iter();
        function.blocks[index].insts.range().any(uses_frame)
            || moves.any(|(_, copy)| touches(copy, framed) || recomputes_from_frame(copy))
    }

    fn skip_empty_blocks(&mut self, input: &Input<'_>) {
        let (function, allocation) = (input.function, input.allocation);
        for (index, block) in function.blocks.iter().enumerate().skip(1).rev() {
            let placed = self.blocks[index];
            let is_silent = |inst: &powerlift_isa::Inst| {
                matches!(inst.op, pseudo::op::JUMP | pseudo::op::LATE_CONSTANT)
            };
            if let [Edge { to, .. }] = function.edges[block.edges]
                && to as usize > index
                && placed.moves.is_empty()
                && allocation.edges[block.edges.start as usize].is_empty()
                && function.insts[block.insts].iter().all(is_silent)
                && placed.is_framed == self.blocks[to as usize].is_framed
                && !placed.has_prologue
            {
                self.blocks[index].destination = self.blocks[to as usize].destination;
            }
        }
        for (index, block) in function
            .blocks
            .iter()
            .enumerate()
            .filter(|(_, block)| block.edges.len() == 2)
        {
            let is_branch = !function.insts[block.insts.end as usize - 1].op.binds();
            for at in block
                .edges
                .range()
                .filter(|&at| is_branch && !allocation.edges[at].is_empty())
            {
                let edge = &function.edges[at];
                let header = &mut self.blocks[edge.to as usize];
                let is_main = edge.frequency * 2.0 > function.blocks[edge.to as usize].frequency;
                if edge.to as usize <= index && is_main && header.destination == edge.to {
                    header.leading_edge = at as u32;
                }
            }
        }
    }
}

fn touches(copy: &Move, framed: RegSet) -> bool {
    [copy.from, copy.to].into_iter().any(|place| match place {
        Place::Register(register) => framed.contains(register),
        Place::Slot(_) => true,
        Place::Scratch | Place::Recomputed(_) => false,
    })
}
