//! Makes the moves that turn the state at the end of a block into the one that its successor chose.

use crate::Allocator;
use crate::entry::is_join;
use crate::moves::{Draft, Spot};
use powerlift_isa::mir::{Edge, Function, NONE, Span};
use powerlift_isa::{Reg, RegSet};

impl Allocator {
    pub(crate) fn join_blocks(&mut self, function: &Function) {
        self.edge_moves.clear();
        self.edge_spans.clear();
        self.edge_spans
            .resize(function.edges.len(), Span::default());
        self.registers
            .occupied
            .for_each(|register| self.release(register));
        for (index, block) in function.blocks.iter().enumerate() {
            let exit = self.states.blocks[index].exit;
            let mut held = None;
            for at in block.edges.range() {
                let edge = &function.edges[at];
                if is_join(function, edge.to as usize) {
                    let (occupied, dirty) = *held.get_or_insert_with(|| self.recall(exit, true));
                    let start = self.edge_moves.len();
                    self.join_edge(function, edge, exit, occupied, dirty);
                    self.edge_spans[at] = Span::since(start, &self.edge_moves);
                }
            }
            if held.is_some() {
                self.recall(exit, false);
            }
        }
    }

    /// Points values at their registers in `state`, or at none. Returns those occupied and dirty.
    fn recall(&mut self, state: Span, is_present: bool) -> (RegSet, RegSet) {
        let (mut occupied, mut dirty) = (RegSet::EMPTY, RegSet::EMPTY);
        for resident in self.states.residents[state]
            .iter()
            .filter(|r| r.reg != Reg::UNUSED)
        {
            self.values[resident.reg].register = is_present.then_some(resident.register);
            occupied |= RegSet::of(resident.register);
            if resident.is_dirty {
                dirty |= RegSet::of(resident.register);
            }
        }
        (occupied, dirty)
    }

    fn join_edge(
        &mut self,
        function: &Function,
        edge: &Edge,
        exit: Span,
        occupied: RegSet,
        dirty: RegSet,
    ) {
        let to = edge.to as usize;
        let parameters = function.blocks[to].parameters;
        let (mut unsaved, mut busy) = (dirty, occupied);
        for at in self.states.blocks[to].entry.range() {
            let wanted = self.states.residents[at];
            busy |= RegSet::of(wanted.register);
            if wanted.reg == Reg::UNUSED || wanted.reg.0 >= parameters.start {
                continue;
            }
            let value = &self.values[wanted.reg];
            let (register, width) = (value.register, value.width);
            if let Some(register) = register.filter(|_| wanted.is_dirty) {
                unsaved -= RegSet::of(register);
            }
            if register != Some(wanted.register) {
                let from = self.spot(wanted.reg);
                self.parallel.add(from, wanted.register.reg(), width);
            }
        }
        if !unsaved.is_empty() {
            for held in &self.states.residents[exit] {
                if held.reg != Reg::UNUSED
                    && unsaved.contains(held.register)
                    && self
                        .liveness
                        .presence(&self.values[held.reg], to)
                        .is_live_in
                {
                    let save =
                        Draft::save(&mut self.values, held.reg, held.register, edge.frequency);
                    self.edge_moves.push(save);
                }
            }
        }
        for (&argument, parameter) in function.arguments[edge.arguments]
            .iter()
            .zip(parameters.start..)
        {
            let value = &mut self.values[Reg(parameter)];
            if value.end == 0 && value.next_use == NONE {
                continue;
            }
            value.has_slot |= value.home.is_none();
            let (place, width) = (
                value.home.map_or(Reg(parameter), |home| home.reg()),
                value.width,
            );
            let from = self.spot(argument);
            if from != Spot::At(place) {
                self.parallel.add(from, place, width);
            }
        }
        let spare = (self.file.allocatable & self.file.volatile) - busy;
        self.parallel
            .finish(spare, |draft| self.edge_moves.push(draft));
    }
}
