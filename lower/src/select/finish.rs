//! Puts the selected instructions in order, and completes the machine function.

use super::flags::KnownFlags;
use super::numbering::Numbering;
use super::{Backend, Selector};
use crate::graph::{Kind, Node};
use powerlift_isa::mir::{Handler, Span};
use powerlift_isa::types::I128;
use powerlift_isa::{Effects, Reg, Width, pseudo};

impl<B: Backend> Selector<B> {
    pub(super) fn finish(&mut self) {
        self.list_parameters();
        let function = &mut self.graph.function;
        (function.widths).resize(self.temporaries.len() + 1, Width::Integer);
        let mut numbering = Numbering::new(&mut self.temporaries, &mut function.widths);

        let insts = &mut function.insts;
        insts.reserve(self.selected.len());
        let (mut flags, mut goes_to_next) = (KnownFlags::default(), false);
        for (block, next) in function.blocks.iter_mut().zip(1..) {
            if !goes_to_next || block.predecessors != 1 {
                flags.forget();
            }
            let start = numbering.next();
            (self.parameters[block.parameters].iter()).for_each(|&reg| _ = numbering.define(reg));
            let end = numbering.next();
            block.parameters = Span { start, end };

            let start = insts.len();
            for &selected in self.selected[block.insts].iter().rev() {
                let (op, inst) = (selected.op, insts.push_mut(selected));
                let is_needed = if op.binds() {
                    flags.forget();
                    let binding = &function.bindings[inst.index()];
                    for (reg, _) in &mut function.bound[binding.uses] {
                        *reg = numbering.resolve(*reg).renamed;
                    }
                    for (reg, _) in &mut function.bound[binding.defs] {
                        *reg = numbering.define(*reg);
                    }
                    true
                } else if op == pseudo::op::FLOAT_HALF {
                    numbering.take_float_half::<B>(inst)
                } else if matches!(op, pseudo::op::ZERO_EXTEND | pseudo::op::SIGN_EXTEND) {
                    numbering.extend::<B>(inst)
                } else {
                    let row = op.row();
                    numbering.rename(inst, row);
                    !(row.effects.contains(Effects::SETS_FLAGS) && flags.absorb::<B>(insts, start))
                };
                if !is_needed {
                    insts.pop();
                }
            }
            block.insts = Span::since(start, insts);

            goes_to_next = false;
            for edge in &function.edges[block.edges] {
                goes_to_next |= edge.to == next;
                for reg in &mut function.arguments[edge.arguments] {
                    *reg = numbering.resolve(*reg).renamed;
                }
            }
        }
        let count = numbering.next();
        function.widths.truncate(count as usize);
        self.place_slots();
    }

    /// Points each block at the registers of the parameters that it needs.
    fn list_parameters(&mut self) {
        self.parameters.clear();
        for index in 0..self.blocks.len() {
            let start = self.parameters.len();
            self.blocks[index].all_parameters().for_each(|parameter| {
                if self.is_parameter_used(parameter, index) {
                    let reg = self.put_in_reg(parameter);
                    self.parameters.push(reg);
                }
            });
            self.graph.function.blocks[index].parameters = Span::since(start, &self.parameters);
        }
    }

    /// The registers of the finished function that hold a node's value.
    pub(crate) fn registers_of(&self, node: Node) -> impl Iterator<Item = Reg> {
        let parts = match self.parts(node) {
            (I128, Kind::Iconcat, low, high, _) => [low, high],
            _ => [node, Node::NONE],
        };
        let promises = parts.into_iter().map(|part| self[part].reg);
        promises.filter_map(|promise| {
            let renamed = super::numbering::last_alias(&self.temporaries, promise).renamed;
            (promise != Reg::UNUSED && renamed != super::Temporary::UNNAMED).then_some(renamed)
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
}
