//! Makes the moves that turn the state at the end of a block into the one that its successor chose.

use crate::Allocator;
use crate::entry::{Resident, is_join};
use crate::moves::{Draft, Spot};
use powerlift_isa::mir::{Edge, Function, Span};
use powerlift_isa::{PhysReg, Reg, RegSet};

impl Allocator {
    pub(crate) fn join_blocks(&mut self, function: &Function) {
        self.edge_moves.clear();
        self.edge_spans.clear();
        self.edge_spans
            .resize(function.edges.len(), Span::default());
        self.release_all();
        for (index, block) in function.blocks.iter().enumerate() {
            let exit = self.states.blocks[index].exit;
            let mut dirty = None;
            for at in block.edges.range() {
                let edge = &function.edges[at];
                if is_join(function, edge.to as usize) {
                    let dirty = *dirty.get_or_insert_with(|| self.recall(exit));
                    let start = self.edge_moves.len();
                    self.join_edge(function, edge, exit, dirty);
                    self.edge_spans[at] = Span::since(start, &self.edge_moves);
                }
            }
            if dirty.is_some() {
                present(&self.states.residents[exit])
                    .for_each(|held| self.values[held.reg].register = None);
            }
        }
    }

    /// Points values at their registers in `state`, and returns the dirty ones.
    fn recall(&mut self, state: Span) -> RegSet {
        let mut dirty = RegSet::EMPTY;
        for resident in present(&self.states.residents[state]) {
            self.values[resident.reg].register = Some(resident.register);
            if resident.is_dirty {
                dirty |= RegSet::of(resident.register);
            }
        }
        dirty
    }

    /// Where `reg` can be read from, with a slot named so that the order of moves respects its web.
    #[inline]
    fn shared_spot(&mut self, reg: Reg) -> Spot {
        match self.spot(reg) {
            Spot::At(slot) if slot.is_virtual() => Spot::At(self.webs.owner(slot)),
            spot => spot,
        }
    }

    fn join_edge(&mut self, function: &Function, edge: &Edge, exit: Span, dirty: RegSet) {
        let to = edge.to as usize;
        let parameters = function.blocks[to].parameters;
        let (mut unsaved, entry) = (dirty, self.states.blocks[to].entry);
        for at in entry.range() {
            let wanted = self.states.residents[at];
            if wanted.reg == Reg::UNUSED || wanted.reg.0 >= parameters.start {
                continue;
            }
            let value = &self.values[wanted.reg];
            let (register, width) = (value.register, value.width);
            if let Some(register) = register.filter(|_| wanted.is_dirty) {
                unsaved -= RegSet::of(register);
            }
            if register != Some(wanted.register) {
                let from = self.shared_spot(wanted.reg);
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
            let value = &self.values[Reg(parameter)];
            if !value.is_used() {
                continue;
            }
            let slot = || self.webs.owner(Reg(parameter));
            let (place, width) = (value.home.map_or_else(slot, PhysReg::reg), value.width);
            let from = self.shared_spot(argument);
            if from != Spot::At(place) {
                self.parallel.add(from, place, width);
            }
        }
        let spare = || {
            let residents = [exit, entry]
                .into_iter()
                .flat_map(|state| &self.states.residents[state]);
            let busy = residents.map(|resident| resident.register).collect();
            (self.file.allocatable & self.file.volatile) - busy
        };
        self.parallel
            .finish(spare, |draft| self.edge_moves.push(draft));
    }
}

fn present(state: &[Resident]) -> impl Iterator<Item = &Resident> {
    state.iter().filter(|resident| resident.reg != Reg::UNUSED)
}
