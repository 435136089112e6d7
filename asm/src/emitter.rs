//! Emits a function's instructions and moves, and records what they mean.

use crate::buffer::{Buffer, Label};
use crate::control::Deferred;
use crate::frame::Frame;
use crate::layout::Layout;
use crate::listing::{Item, Reference, Step};
use crate::machine::Machine;
use crate::{
    Assembler, Input, MAX_CODE_SIZE, Relocation, RelocationKind, SourcePosition, TooLarge, TrapSite,
};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use powerlift_isa::mir::{Function, NONE};
use powerlift_isa::{
    Effects, Inst, Move, Origin, PhysReg, Place, Placement, PushIf, Symbol, Target, Width, pseudo,
};
use std::marker::PhantomData;

/// A prefixed instruction may not cross a multiple of this.
const PREFIX_BOUNDARY: u32 = 64;

pub(crate) struct Emitter<'a, M> {
    pub(crate) input: Input<'a>,
    pub(crate) target: &'a Target,
    pub(crate) function: &'a Function,
    pub(crate) frame: Frame,
    pub(crate) layout: &'a Layout,
    pub(crate) buffer: &'a mut Buffer,
    pub(crate) deferred: &'a mut Deferred,
    /// The block being emitted.
    pub(crate) block: usize,
    /// Whether the code being emitted runs inside the frame.
    pub(crate) is_framed: bool,
    has_locations: bool,
    location: SourceLoc,
    machine: PhantomData<M>,
}

pub(crate) fn run<M: Machine>(assembler: &mut Assembler, input: Input<'_>) -> Result<(), TooLarge> {
    let function = input.function;
    let frame = Frame::new::<M>(&input);
    assembler.layout.plan(&input, &frame);
    assembler.buffer.start_function();
    loop {
        let labels = function.blocks.len()
            + function.edges.len()
            + function.labels as usize
            + function.pool.len()
            + function.symbols.len();
        assembler.buffer.start_attempt(labels, input.wants_listing);
        let mut emitter = Emitter::<M> {
            input,
            target: input.target,
            function,
            frame,
            layout: &assembler.layout,
            buffer: &mut assembler.buffer,
            deferred: &mut assembler.deferred,
            block: 0,
            is_framed: false,
            has_locations: input.wants_listing || !input.source.srclocs.is_empty(),
            location: SourceLoc::default(),
            machine: PhantomData,
        };
        emitter.emit_blocks()?;
        emitter.emit_data();
        emitter.check_size()?;
        if emitter.buffer.resolve() {
            emitter.finish_handlers();
            let output = &mut assembler.buffer.output;
            output.alignment = output
                .alignment
                .max(input.target.settings.function_alignment);
            output.frame_size = frame.size as u32;
            return Ok(());
        }
    }
}

impl<M: Machine> Emitter<'_, M> {
    pub(crate) fn block_label(&self, block: u32) -> Label {
        Label(self.layout.blocks[block as usize].destination)
    }

    pub(crate) fn edge_label(&self, edge: usize) -> Label {
        Label((self.function.blocks.len() + edge) as u32)
    }

    fn local_label(&self, number: usize) -> Label {
        self.edge_label(self.function.edges.len() + number)
    }

    pub(crate) fn pool_label(&self, index: usize) -> Label {
        self.local_label(self.function.labels as usize + index)
    }

    /// Where code in memory keeps a symbol's address.
    pub(crate) fn symbol_label(&self, index: usize) -> Label {
        self.pool_label(self.function.pool.len() + index)
    }

    pub(crate) fn check_size(&self) -> Result<(), TooLarge> {
        (self.buffer.output.code.len() <= MAX_CODE_SIZE).ok_or(TooLarge)
    }

    /// Emits an instruction whose registers are all physical.
    #[inline]
    pub(crate) fn put(&mut self, inst: Inst) {
        self.put_apart(&inst, inst.physical_regs());
    }

    fn put_apart(&mut self, inst: &Inst, registers: [PhysReg; 4]) {
        self.put_with(inst, registers);
    }

    #[inline(always)]
    fn put_with(&mut self, inst: &Inst, registers: [PhysReg; 4]) {
        let effects = inst.row().effects;
        let is_fusable = M::FUSES && effects.intersects(Effects::LOAD | Effects::STORE);
        let whole = || Inst {
            regs: registers.map(PhysReg::reg),
            ..*inst
        };
        if is_fusable
            && let Some(first) = &self.buffer.fusable
            && first.op == inst.op
            && let Some(pair) = M::fuse(first, &whole())
            // A trap must be put down to its own source position.
            && (inst.origin.trap().is_none() || self.location_of(first.origin) == self.location_of(inst.origin))
        {
            self.buffer.pop();
            return (self.buffer).push(&pair, pair.physical_regs(), Reference::None);
        }
        self.avoid_boundary(effects);
        let (trap, offset) = (inst.origin.trap(), self.buffer.offset());
        let may_trap = effects.intersects(Effects::LOAD | Effects::STORE | Effects::TRAPS);
        let code = trap.unwrap_or(TrapCode::STACK_OVERFLOW);
        (self.buffer.output.traps).push_if(trap.is_some() & may_trap, TrapSite { offset, code });
        self.buffer.push_inline(inst, registers, || Reference::None);
        if is_fusable {
            self.buffer.fusable = Some(whole());
        }
    }

    #[inline]
    fn avoid_boundary(&mut self, effects: Effects) {
        if effects.contains(Effects::PREFIXED) {
            self.require_alignment(PREFIX_BOUNDARY);
            if (self.buffer.offset() + 4).is_multiple_of(PREFIX_BOUNDARY) {
                self.buffer
                    .push(&M::nop(), Default::default(), Reference::None);
            }
        }
    }

    pub(crate) fn require_alignment(&mut self, alignment: u32) {
        self.buffer.output.alignment = self.buffer.output.alignment.max(alignment);
    }

    pub(crate) fn relocate(&mut self, kind: RelocationKind, symbol: Symbol, addend: i64) {
        let offset = self.buffer.offset();
        self.buffer.output.relocations.push(Relocation {
            offset,
            kind,
            symbol,
            addend,
        });
    }

    /// Emits an instruction that refers to a symbol.
    pub(crate) fn put_relocated(&mut self, inst: Inst, kind: RelocationKind, symbol: Symbol) {
        self.avoid_boundary(inst.row().effects);
        self.relocate(kind, symbol, 0);
        self.buffer
            .push(&inst, inst.physical_regs(), Reference::Symbol(kind, symbol));
    }

    /// Emits an instruction that refers to a label as a relocation of `kind` would.
    pub(crate) fn put_own(&mut self, inst: Inst, kind: RelocationKind, label: Label) {
        if kind == RelocationKind::Ppc64Pcrel34 {
            self.avoid_boundary(inst.row().effects);
            return self.buffer.push_pc_relative(&inst, label);
        }
        self.relocate(kind, Symbol::Own, 0);
        self.buffer.aim_relocation(label);
        self.buffer
            .push(&inst, inst.physical_regs(), Reference::Own(kind, label));
    }

    /// Emits an instruction whose label is sure to be in reach.
    pub(crate) fn put_near(&mut self, inst: Inst, label: Label) {
        self.buffer
            .push_to_label(&inst, inst.physical_regs(), label, NONE);
    }

    /// Emits a conditional branch, or its opposite around a jump if the label is too far.
    #[inline]
    pub(crate) fn branch(&mut self, mut inst: Inst, registers: [PhysReg; 4], label: Label) {
        inst.bits &= u64::from(u32::MAX);
        if let Some(site) = self.buffer.short_site() {
            return self.buffer.push_to_label(&inst, registers, label, site);
        }
        let after = self.buffer.new_label();
        self.buffer
            .push_to_label(&inst.inverted(), registers, after, NONE);
        self.put_near(M::jump(), label);
        self.buffer.bind(after);
    }

    #[inline]
    pub(crate) fn locate(&mut self, origin: Origin, step: Step) {
        if !self.has_locations {
            return;
        }
        self.buffer.mark(step);
        if let Some(location) = self.location_of(origin) {
            self.move_to(location);
        }
    }

    #[inline]
    pub(crate) fn location_of(&self, origin: Origin) -> Option<SourceLoc> {
        origin.inst().map(|inst| self.input.source.srcloc(inst))
    }

    #[inline]
    fn move_to(&mut self, location: SourceLoc) {
        let is_new = std::mem::replace(&mut self.location, location) != location;
        let offset = self.buffer.offset();
        let positions = &mut self.buffer.output.source_positions;
        positions.pop_if(|last| is_new & (last.offset == offset));
        positions.push_if(is_new, SourcePosition { offset, location });
    }

    /// Emits the moves and instructions of a block, up to and without its last instruction.
    pub(crate) fn emit_body(&mut self, index: usize) {
        let (function, allocation) = (self.function, self.input.allocation);
        let block = &function.blocks[index];
        let mut moves = &allocation.moves[self.layout.blocks[index].moves];
        for position in block.insts.range() {
            let inst = &function.insts[position];
            self.locate(inst.origin, Step::Inst(position as u32));
            while let [(at, copy), rest @ ..] = moves
                && *at as usize == position
            {
                self.emit_move(*copy);
                moves = rest;
            }
            if position + 1 != block.insts.end as usize {
                let (row, registers) = (inst.row(), allocation.registers[position]);
                match row.words != 0 && row.reach.is_none() {
                    true => self.put_with(inst, registers),
                    false => self.emit_inst(inst, registers),
                }
            }
        }
    }

    pub(crate) fn emit_inst(&mut self, inst: &Inst, registers: [PhysReg; 4]) {
        let row = inst.row();
        if row.words == 0 {
            self.spell_out(inst, registers[0]);
        } else if row.reach.is_none() {
            self.put_apart(inst, registers);
        } else {
            let label = match inst.label() {
                Some(number) => self.local_label(number as usize),
                None => self.trap_label(inst.origin),
            };
            match row.inverse {
                0 => self.put_near(M::jump(), label),
                _ => self.branch(*inst, registers, label),
            }
        }
    }

    fn spell_out(&mut self, inst: &Inst, register: PhysReg) {
        use pseudo::op::*;
        let (to, function) = (register.reg(), self.function);
        match inst.op {
            CONSTANT => M::constant(self, to, inst.bits as i64),
            LATE_CONSTANT | BIND => {}
            CALL => self.call(&function.calls[function.bindings[inst.index()].call as usize]),
            POOL_LOAD => M::pool_load(self, to, inst.ty, inst.index()),
            SYMBOL_ADDRESS => {
                M::symbol_address(self, to, function.symbols[inst.index()], inst.index())
            }
            INCOMING_ADDRESS => M::add_constant(
                self,
                to,
                self.target.abi().stack_pointer.reg(),
                self.frame.size + inst.bits as i64,
            ),
            RETURN_ADDRESS => M::return_address(self, to),
            BLOCK_ADDRESS => M::label_address(self, to, self.block_label(inst.index() as u32)),
            LABEL => self.buffer.bind(self.local_label(inst.index())),
            LANDING_PAD => M::landing_pad(self),
            _ => unreachable!("`{inst:?}` ends a block, or the selector replaces it"),
        }
    }

    pub(crate) fn emit_move(&mut self, copy: Move) {
        let scratch = self.target.abi().scratch[0];
        let in_register = |place| match place {
            Place::Register(register) => Some(register),
            Place::Scratch => Some(scratch),
            _ => None,
        };
        let spills = self.frame.spills;
        match (
            copy.from,
            in_register(copy.from),
            copy.to,
            in_register(copy.to),
        ) {
            (_, Some(from), _, Some(to)) => self.put(M::copy(to, from, copy.width)),
            (_, Some(from), Place::Slot(slot), _) => {
                M::access_stack(self, true, from, copy.width, spills + i64::from(slot))
            }
            (Place::Slot(slot), _, _, Some(to)) => {
                M::access_stack(self, false, to, copy.width, spills + i64::from(slot))
            }
            (Place::Recomputed(position), _, _, Some(to)) => {
                let mut inst = self.function.insts[position as usize];
                inst.regs[0] = to.reg();
                if inst.op == pseudo::op::LATE_CONSTANT {
                    inst.op = pseudo::op::CONSTANT;
                }
                self.emit_inst(&inst, inst.physical_regs());
            }
            (from, _, Place::Slot(slot), _) => {
                let via = Place::Scratch;
                for offset in (0..copy.width.bytes()).step_by(8) {
                    let from = if let Place::Slot(source) = from {
                        Place::Slot(source + offset)
                    } else {
                        from
                    };
                    for (from, to) in [(from, via), (via, Place::Slot(slot + offset))] {
                        self.emit_move(Move {
                            from,
                            to,
                            width: Width::Integer,
                        });
                    }
                }
            }
            _ => unreachable!("{copy:?} has no place to go"),
        }
    }

    /// Emits the constants, and the addresses that code in memory loads.
    fn emit_data(&mut self) {
        let function = self.function;
        let symbols = if self.target.settings.placement == Placement::Memory {
            &function.symbols[..]
        } else {
            &[]
        };
        if function.pool.is_empty() && symbols.is_empty() {
            return;
        }
        self.move_to(SourceLoc::default());
        self.align_data(16);
        for (index, &constant) in function.pool.iter().enumerate() {
            self.buffer.bind(self.pool_label(index));
            self.put_constant(constant, 16);
        }
        for (index, used) in symbols.iter().enumerate() {
            self.buffer.bind(self.symbol_label(index));
            self.put_address(used.symbol);
        }
    }

    pub(crate) fn align_data(&mut self, alignment: u32) {
        self.require_alignment(alignment);
        self.buffer
            .push_zeros(self.buffer.offset().wrapping_neg() % alignment);
    }

    pub(crate) fn put_constant(&mut self, constant: u128, bytes: usize) {
        for word in [constant as u64, (constant >> 64) as u64]
            .into_iter()
            .take(bytes.div_ceil(8))
        {
            self.buffer
                .push_data(&word.to_le_bytes(), || Item::Word(word));
        }
    }

    pub(crate) fn put_address(&mut self, symbol: Symbol) {
        self.relocate(RelocationKind::Abs64, symbol, 0);
        self.buffer.push_data(&[0; 8], || Item::Address(symbol));
    }
}
