//! Emits the blocks in their order, the branches between them, and the code that goes out of line.

use crate::buffer::Label;
use crate::emitter::Emitter;
use crate::machine::Machine;
use crate::{CallSite, Handler, StackMapEntry, Step, TooLarge};
use gimli::write::CallFrameInstruction;
use powerlift_isa::mir::{self, Call, NONE};
use powerlift_isa::{Inst, Origin, PhysReg, pseudo};

/// A loop's header is repeated in place of a jump to it if it has no more instructions than this.
const SHORT_HEADER: usize = 8;
/// The same for a block that returns, counting its moves, where there is no frame to take down.
const SHORT_EXIT: usize = 3;
const LOOP_ALIGNMENT: u32 = 16;
/// The most padding that is run on the way into a loop.
const LOOP_PADDING: u32 = 4;

/// What goes after the blocks.
#[derive(Default)]
pub(crate) struct Deferred {
    stubs: Vec<Stub>,
    traps: Vec<(Label, Origin, bool)>,
    /// Whether unwinders have been told that the frame is there.
    is_frame_described: bool,
}

/// The code of an edge that a branch takes.
#[derive(Clone, Copy)]
struct Stub {
    label: Label,
    edge: usize,
    is_framed: bool,
    is_indirect: bool,
}

impl<M: Machine> Emitter<'_, M> {
    pub(crate) fn emit_blocks(&mut self) -> Result<(), TooLarge> {
        self.deferred.stubs.clear();
        self.deferred.traps.clear();
        self.deferred.is_frame_described = false;
        if self.frame.popped != 0 {
            self.rule_depth(0);
        }
        M::entry(self);
        let (layout, padding) = (self.layout, self.target.settings.block_padding);
        for (at, &index) in layout.order.iter().enumerate() {
            let placed = layout.blocks[index as usize];
            self.set_framed(placed.is_framed && !placed.has_prologue);
            self.align_loop(index as usize);
            if placed.leading_edge != NONE {
                self.buffer
                    .bind(self.edge_label(placed.leading_edge as usize));
                self.emit_edge_moves(placed.leading_edge as usize);
            }
            self.buffer.bind(Label(index));
            if placed.has_prologue {
                self.make_frame();
            }
            let falls_into =
                |next: &&u32| padding == 0 && layout.blocks[**next as usize].leading_edge == NONE;
            let next = layout.order.get(at + 1).filter(falls_into);
            self.emit_block(index as usize, next.map_or(NONE, |&next| next));
            self.check_size()?;
            self.buffer
                .push_zeros(padding.min(crate::MAX_CODE_SIZE as u32 + 4));
        }
        let mut emitted = 0;
        while let Some(&stub) = self.deferred.stubs.get(emitted) {
            emitted += 1;
            self.set_framed(stub.is_framed);
            self.buffer.bind(stub.label);
            if stub.is_indirect {
                M::branch_target(self);
            }
            self.follow(stub.edge, NONE, false);
        }
        for at in 0..self.deferred.traps.len() {
            let (label, origin, is_framed) = self.deferred.traps[at];
            self.set_framed(is_framed);
            self.buffer.bind(label);
            self.locate(origin, Step::Other);
            self.put(Inst {
                origin,
                ..M::trap()
            });
        }
        // A rule at the very end applies to no instruction.
        let end = self.buffer.offset();
        while self
            .buffer
            .output
            .unwind
            .pop_if(|(offset, _)| *offset == end)
            .is_some()
        {}
        Ok(())
    }

    fn align_loop(&mut self, index: usize) {
        let Some(cycle) = self.function.loop_headed_by(index) else {
            return;
        };
        let padding = self.buffer.offset().wrapping_neg() % LOOP_ALIGNMENT;
        let is_hot =
            cycle.height == 0 && cycle.blocks.len() <= 2 && !self.function.blocks[index].is_cold;
        if is_hot && (padding <= LOOP_PADDING || self.layout.blocks[index].leading_edge != NONE) {
            self.require_alignment(LOOP_ALIGNMENT);
            (0..padding / 4).for_each(|_| self.put(M::nop()));
        }
    }

    fn make_frame(&mut self) {
        if self.has_frameless_code() {
            self.rule(CallFrameInstruction::RememberState);
        }
        M::prologue(self);
        (self.is_framed, self.deferred.is_frame_described) = (true, true);
    }

    fn has_frameless_code(&self) -> bool {
        !self.layout.blocks[0].is_framed || self.function.frame.stack_limit.is_some()
    }

    /// Says whether the code that follows runs inside the frame.
    #[inline]
    fn set_framed(&mut self, is_framed: bool) {
        self.is_framed = is_framed;
        if std::mem::replace(&mut self.deferred.is_frame_described, is_framed) == is_framed {
            return;
        }
        if is_framed {
            self.rule(CallFrameInstruction::RememberState);
            M::describe_frame(self);
        } else {
            self.rule(CallFrameInstruction::RestoreState);
        }
    }

    /// Where a branch goes to raise the trap of `origin`.
    pub(crate) fn trap_label(&mut self, origin: Origin) -> Label {
        debug_assert!(
            origin.trap().is_some(),
            "a branch within a block has a label or a trap"
        );
        let meaning = |origin: Origin| (origin.trap(), self.location_of(origin));
        match self.deferred.traps.last() {
            Some(&(label, last, is_framed))
                if is_framed == self.is_framed && meaning(last) == meaning(origin) =>
            {
                label
            }
            _ => {
                let label = self.buffer.new_label();
                self.deferred.traps.push((label, origin, self.is_framed));
                label
            }
        }
    }

    /// Emits a block, which falls into block `next` if it goes there.
    fn emit_block(&mut self, index: usize, next: u32) {
        self.block = index;
        self.emit_body(index);
        let function = self.function;
        let block = &function.blocks[index];
        let position = block.insts.end as usize - 1;
        let (last, registers) = (
            &function.insts[position],
            self.input.allocation.registers[position],
        );
        let first_edge = block.edges.start as usize;
        match last.op {
            pseudo::op::JUMP => self.follow(first_edge, next, true),
            pseudo::op::LEAVE => self.leave(None),
            pseudo::op::TAIL_CALL => self.leave(Some(
                &function.calls[function.bindings[last.index()].call as usize],
            )),
            pseudo::op::JUMP_TABLE => self.jump_table(block, registers[0]),
            _ if last.row().inverse != 0 => self.fork(*last, registers, first_edge, next),
            _ => {
                self.emit_inst(last, registers);
                if !block.edges.is_empty() {
                    self.follow(first_edge, next, false);
                }
            }
        }
    }

    fn leave(&mut self, tail_call: Option<&Call>) {
        let changes_rules =
            self.is_framed || self.frame.popped != 0 || self.target.settings.signs_leaves;
        if changes_rules {
            self.rule(CallFrameInstruction::RememberState);
        }
        M::leave(self, tail_call);
        if changes_rules {
            self.rule(CallFrameInstruction::RestoreState);
        }
    }

    fn emit_edge_moves(&mut self, edge: usize) {
        let allocation = self.input.allocation;
        for &copy in &allocation.edge_moves[allocation.edges[edge]] {
            self.buffer.mark(Step::Edge(edge as u32));
            self.emit_move(copy);
        }
    }

    /// Whether the edge goes from code without the frame to a block that expects it.
    #[inline]
    fn enters_frame(&self, edge: usize) -> bool {
        let target = &self.layout.blocks[self.function.edges[edge].to as usize];
        !self.is_framed && target.is_framed && !target.has_prologue
    }

    /// Emits the edge's code and goes to its block. `may_repeat` allows a copy of a short loop header.
    fn follow(&mut self, edge: usize, next: u32, may_repeat: bool) {
        let to = self.function.edges[edge].to;
        if self.enters_frame(edge) {
            if self.layout.is_short_return(&self.input, &self.frame, edge) {
                self.emit_edge_moves(edge);
                return self.emit_block(to as usize, NONE);
            }
            self.make_frame();
        }
        self.emit_edge_moves(edge);
        let label = self.block_label(to);
        if label.0 == next {
        } else if may_repeat && self.is_worth_repeating(label.0 as usize) {
            self.emit_block(label.0 as usize, next);
        } else {
            self.put_near(M::jump(), label);
        }
    }

    /// Whether a copy of the block is better than a jump to it. That is what rotates loops.
    fn is_worth_repeating(&self, index: usize) -> bool {
        let (block, placed) = (&self.function.blocks[index], &self.layout.blocks[index]);
        let (insts, from) = (
            &self.function.insts[block.insts],
            &self.function.blocks[self.block],
        );
        let length = insts.len() + placed.moves.len();
        let Some((last, body)) = insts.split_last().filter(|_| length <= SHORT_HEADER) else {
            return false;
        };
        let is_worthwhile = match last.op {
            pseudo::op::LEAVE => !self.is_framed && length <= SHORT_EXIT,
            _ => {
                last.row().inverse != 0
                    && index <= self.block
                    && from.frequency * 4.0 >= block.frequency
            }
        };
        let is_plain = |inst: &Inst| !inst.op.binds() && inst.op != pseudo::op::LABEL;
        is_worthwhile && !from.is_cold && !placed.has_prologue && body.iter().all(is_plain)
    }

    #[inline]
    fn needs_stub(&self, edge: usize) -> bool {
        let to = self.function.edges[edge].to as usize;
        let has_moves = !self.input.allocation.edges[edge].is_empty()
            && self.layout.blocks[to].leading_edge != edge as u32;
        has_moves || self.enters_frame(edge)
    }

    /// Where a branch goes to take the edge.
    #[inline]
    fn label_of_edge(&mut self, edge: usize, is_indirect: bool) -> Label {
        if is_indirect || self.needs_stub(edge) {
            let label = self.buffer.new_label();
            self.deferred.stubs.push(Stub {
                label,
                edge,
                is_framed: self.is_framed,
                is_indirect,
            });
            label
        } else {
            self.label_without_stub(edge)
        }
    }

    fn label_without_stub(&self, edge: usize) -> Label {
        let to = self.function.edges[edge].to;
        if self.layout.blocks[to as usize].leading_edge == edge as u32 {
            self.edge_label(edge)
        } else {
            self.block_label(to)
        }
    }

    /// Branches along one of two edges and runs on into the other, whichever way takes fewer jumps.
    fn fork(&mut self, branch: Inst, registers: [PhysReg; 4], first: usize, next: u32) {
        let edges = &self.function.edges;
        let jumps = |inline: usize, taken: usize| {
            let after_inline = self.block_label(edges[inline].to).0 != next;
            let after_stub = self.needs_stub(taken);
            let weigh =
                |is_jump: bool, edge: usize| if is_jump { edges[edge].frequency } else { 0.0 };
            (
                weigh(after_inline, inline) + weigh(after_stub, taken),
                after_inline,
                after_stub,
            )
        };
        let second = first + 1;
        let (branch, taken, inline) = match jumps(first, second) < jumps(second, first) {
            true => (branch.inverted(), second, first),
            false => (branch, first, second),
        };
        let label = self.label_of_edge(taken, false);
        self.branch(branch, registers, label);
        self.follow(inline, next, false);
    }

    fn jump_table(&mut self, block: &mir::Block, index: PhysReg) {
        let first_stub = self.deferred.stubs.len();
        let is_indirect = self.target.settings.uses_bti;
        block
            .edges
            .range()
            .for_each(|edge| _ = self.label_of_edge(edge, is_indirect));
        let label_of = |this: &Self, entry: u32| {
            let (edge, stubs) = (
                (block.edges.start + entry) as usize,
                &this.deferred.stubs[first_stub..],
            );
            match stubs.binary_search_by_key(&edge, |stub| stub.edge) {
                Ok(found) => stubs[found].label,
                Err(_) => this.label_without_stub(edge),
            }
        };
        let entries = &self.function.table_entries[block.table];
        let table = self.buffer.new_label();
        M::jump_table(
            self,
            index.reg(),
            entries.len() as i64 - 1,
            table,
            label_of(self, entries[0]),
        );
        for &entry in &entries[1..] {
            self.buffer.push_entry(label_of(self, entry), table);
        }
    }

    /// Emits a call. To patch it out takes all its code, which may make up for what the callee pops.
    pub(crate) fn call(&mut self, call: &Call) {
        let start = self.buffer.offset();
        M::call(self, call);
        let code = start..self.buffer.offset();
        if call.is_patchable
            && let Some(site) = self.buffer.output.call_sites.last_mut()
        {
            site.patchable = Some(code);
        }
    }

    /// Records that `call` returns here.
    pub(crate) fn returned(&mut self, call: &Call) {
        let (function, return_offset) = (self.function, self.buffer.offset());
        let first_edge = function.blocks[self.block].edges.start;
        let output = &mut self.buffer.output;
        let (first_handler, first_reference) =
            (output.handlers.len() as u32, output.stack_maps.len() as u32);
        // Handlers hold their block's number until labels have offsets.
        let block_of = |edge: u32| function.edges[(first_edge + edge) as usize].to;
        output
            .handlers
            .extend(
                function.handlers[call.handlers]
                    .iter()
                    .map(|handler| match *handler {
                        mir::Handler::Catch(Some(tag), edge) => Handler::Tag(tag, block_of(edge)),
                        mir::Handler::Catch(None, edge) => Handler::Default(block_of(edge)),
                        mir::Handler::Context(offset) => Handler::Context(offset),
                    }),
            );
        let references = function.stack_maps[call.stack_map].iter();
        output
            .stack_maps
            .extend(references.map(|&(ty, sp_offset)| StackMapEntry { ty, sp_offset }));
        output.call_sites.push(CallSite {
            return_offset,
            patchable: None,
            handlers: first_handler..output.handlers.len() as u32,
            stack_map: first_reference..output.stack_maps.len() as u32,
        });
    }

    pub(crate) fn finish_handlers(&mut self) {
        let mut handlers = std::mem::take(&mut self.buffer.output.handlers);
        for handler in &mut handlers {
            if let Handler::Tag(_, place) | Handler::Default(place) = handler {
                *place = self.buffer.offset_of(Label(*place));
            }
        }
        self.buffer.output.handlers = handlers;
    }
}
