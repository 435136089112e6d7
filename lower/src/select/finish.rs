//! Puts the selected instructions in order, numbers their registers, and drops needless extensions.

use super::{Backend, Selector, Temporary};
use crate::graph::{Kind, Node};
use powerlift_isa::mir::{Handler, Span};
use powerlift_isa::types::{I128, bit_count};
use powerlift_isa::{Effects, Inst, PhysReg, Reg, pseudo};

impl<B: Backend> Selector<B> {
    pub(super) fn finish(&mut self) {
        self.graph.function.insts.reserve(self.selected.len());
        for index in 0..self.blocks.len() {
            let first = self.function.widths.len() as u32;
            for parameter in self.blocks[index].all_parameters() {
                if self.is_parameter_used(parameter, index) {
                    let reg = self.put_in_reg(parameter);
                    self.number_def(reg);
                }
            }
            let parameters = Span {
                start: first,
                end: self.function.widths.len() as u32,
            };
            let (block, start) = (self.function.blocks[index], self.function.insts.len());
            for at in block.insts.range().rev() {
                self.finish_inst(at);
            }
            for edge in block.edges.range() {
                for at in self.function.edges[edge].arguments.range() {
                    self.function.arguments[at] = self.resolve(self.function.arguments[at]).renamed;
                }
            }
            let insts = Span::since(start, &self.function.insts);
            let block = &mut self.function.blocks[index];
            (block.parameters, block.insts) = (parameters, insts);
        }
        self.place_slots();
    }

    /// The registers of the finished function that hold a node's value.
    pub(crate) fn registers_of(&self, node: Node) -> impl Iterator<Item = Reg> {
        let parts = match self.parts(node) {
            (I128, Kind::Iconcat, low, high, _) => [low, high],
            _ => [node, Node::NONE],
        };
        let temporary = |reg: Reg| {
            self.temporaries
                .get(reg.index().checked_sub(PhysReg::COUNT)?)
        };
        parts.into_iter().filter_map(move |part| {
            std::iter::successors(temporary(self[part].reg), |link| temporary(link.alias))
                .map(|link| link.renamed)
                .find(|&reg| reg != Reg::UNUSED)
        })
    }

    /// Makes offsets among the stack slots count from the stack pointer.
    fn place_slots(&mut self) {
        let (first_slot, slots_size) = (self.outgoing_size as u32, self.slots_size as u32);
        let is_only_header = first_slot == self.target.abi().frame_header && slots_size == 0;
        let function = &mut self.function;
        function.frame.fixed_size = if is_only_header {
            0
        } else {
            (first_slot + slots_size).next_multiple_of(16)
        };
        function
            .stack_maps
            .iter_mut()
            .for_each(|(_, offset)| *offset += first_slot);
        for handler in &mut function.handlers {
            if let Handler::Context(offset) = handler {
                *offset += first_slot;
            }
        }
    }

    #[inline]
    fn finish_inst(&mut self, at: usize) {
        let inst = self.selected[at];
        let row = inst.row();
        if row.effects.contains(Effects::BINDS) {
            let binding = self.function.bindings[inst.index()];
            for at in binding.uses.range() {
                self.function.bound[at].0 = self.resolve(self.function.bound[at].0).renamed;
            }
            for at in binding.defs.range() {
                self.function.bound[at].0 = self.number_def(self.function.bound[at].0);
            }
            return self.function.insts.push(inst);
        } else if matches!(inst.op, pseudo::op::ZERO_EXTEND | pseudo::op::SIGN_EXTEND) {
            return self.finish_extension(inst);
        } else if row
            .effects
            .intersects(Effects::KEEPS_ZEROS | Effects::KEEPS_EXTENSION)
        {
            self.keep_extension(&inst);
        }
        let position = self.function.insts.len();
        self.function.insts.push(inst);
        row.with_shape(
            #[inline(always)]
            |defs, count| {
                for index in (0..count).filter(|&index| inst.regs[index].is_virtual()) {
                    self.function.insts[position].regs[index] = match index < defs {
                        true => self.number_def(inst.regs[index]),
                        false => self.resolve(inst.regs[index]).renamed,
                    };
                }
            },
        );
    }

    fn finish_extension(&mut self, inst: Inst) {
        let [wide, narrow, ..] = inst.regs;
        let (source, bits, is_signed) = (
            self.resolve(narrow),
            bit_count(inst.ty),
            inst.op == pseudo::op::SIGN_EXTEND,
        );
        if i64::from(if is_signed {
            source.sign_bits
        } else {
            source.zero_bits
        }) <= bits
        {
            *self.temporary_mut(wide) = source;
            return;
        }
        self.note_extension(
            wide,
            if is_signed { 64 } else { bits },
            if is_signed { bits } else { 64 },
        );
        let extension = B::extension(self.number_def(wide), source.renamed, inst.ty, is_signed);
        self.function.insts.push(Inst {
            origin: inst.origin,
            ..extension
        });
    }

    fn keep_extension(&mut self, inst: &Inst) {
        let [def, x, y, _] = inst.regs;
        if !def.is_virtual() {
            return;
        }
        let is_zero = |reg: Reg| reg == PhysReg::BASE_ZERO.reg();
        let [x, y] = [x, y].map(|reg| match reg.is_virtual().then(|| self.resolve(reg)) {
            Some(source) => (source.zero_bits, source.sign_bits),
            None => {
                if is_zero(reg) {
                    (0, 1)
                } else {
                    (64, 64)
                }
            }
        });
        let effects = inst.row().effects;
        let zero_bits = if effects.contains(Effects::KEEPS_ZEROS) {
            x.0.min(y.0)
        } else {
            x.0.max(y.0)
        };
        let sign_bits = if effects.contains(Effects::KEEPS_EXTENSION) {
            x.1.max(y.1)
        } else {
            64
        };
        let own = self.temporary_mut(def).zero_bits;
        self.note_extension(def, zero_bits.min(own).into(), sign_bits.into());
    }

    #[inline(always)]
    fn number_def(&mut self, reg: Reg) -> Reg {
        let temporary = &mut self.temporaries[reg.index() - PhysReg::COUNT];
        temporary.renamed = self.graph.function.new_reg(temporary.width);
        temporary.renamed
    }

    /// What is known of the register that `reg` stands for, which has been defined.
    #[inline(always)]
    fn resolve(&mut self, reg: Reg) -> Temporary {
        let mut found = *self.temporary_mut(reg);
        if found.renamed == Reg::UNUSED {
            found = *self.temporary_mut(found.alias);
        }
        if found.renamed == Reg::UNUSED {
            found = self.resolve_chain(reg);
        }
        found
    }

    #[inline(never)]
    fn resolve_chain(&mut self, mut link: Reg) -> Temporary {
        let mut found = *self.temporary_mut(link);
        while found.renamed == Reg::UNUSED {
            found = *self.temporary_mut(found.alias);
        }
        while self.temporary_mut(link).renamed == Reg::UNUSED {
            link = std::mem::replace(self.temporary_mut(link), found).alias;
        }
        found
    }
}
