//! Makes the moves that turn the state at the end of a block into the one that its successor chose.

use crate::Allocator;
use crate::entry::is_join;
use crate::moves::{Draft, Spot};
use crate::value::Values;
use crate::webs::Webs;
use powerlift_isa::mir::{Edge, Function, Span};
use powerlift_isa::{PhysReg, Reg, RegSet};

impl Allocator {
    pub(crate) fn join_blocks(&mut self, function: &Function) {
        self.edge_moves.clear();
        self.edge_spans.clear();
        self.release_all();
        for (index, block) in function.blocks.iter().enumerate() {
            for edge in &function.edges[block.edges] {
                let start = self.edge_moves.len();
                if is_join(function, edge.to as usize) {
                    self.join_edge(function, edge, index);
                }
                self.edge_spans.push(Span::since(start, &self.edge_moves));
            }
        }
    }

    fn join_edge(&mut self, function: &Function, edge: &Edge, from: usize) {
        let (to, values) = (edge.to as usize, &mut self.values);
        let block = &function.blocks[to];
        let (exit, entry) = (
            self.states.exit_of(from),
            self.states.get(self.states.blocks[to].entry),
        );
        let settled = exit.agreement(&entry);
        let (leaving, mut unsaved) = (
            exit.occupied - settled,
            exit.dirty - (settled & entry.dirty),
        );
        leaving.for_each(|register| values[exit.occupant(register)].register = Some(register));

        (entry.occupied - settled).for_each(|register| {
            let reg = entry.occupant(register);
            if reg.0 < block.parameters.start {
                if let Some(old) = values[reg]
                    .register
                    .filter(|_| entry.dirty.contains(register))
                {
                    unsaved -= RegSet::of(old);
                }
                let from = shared_spot(values, &self.webs, reg);
                self.parallel.add(from, register.reg(), values[reg].width);
            }
        });
        unsaved.for_each(|register| {
            let reg = exit.occupant(register);
            if self
                .liveness
                .entrance(to, block)
                .presence(&values[reg])
                .is_live
            {
                (self.edge_moves).push(Draft::save(values, reg, register, edge.frequency));
            }
        });
        let parameters = (block.parameters.start..).map(Reg);
        for (&argument, parameter) in function.arguments[edge.arguments].iter().zip(parameters) {
            let value = &values[parameter];
            if !value.is_used() {
                continue;
            }
            let slot = || self.webs.owner(parameter);
            let (place, width) = (value.home.map_or_else(slot, PhysReg::reg), value.width);
            let from = match values[argument]
                .register
                .or_else(|| exit.find(argument, settled))
            {
                Some(register) => Spot::At(register.reg()),
                None => shared_spot(values, &self.webs, argument),
            };
            if from != Spot::At(place) {
                self.parallel.add(from, place, width);
            }
        }
        leaving.for_each(|register| values[exit.occupant(register)].register = None);

        let spare = (self.file.allocatable & self.file.volatile) - exit.occupied - entry.occupied;
        (self.parallel).finish(spare, |draft| self.edge_moves.push(draft));
    }
}

/// Where `reg` can be read from, with a slot named so that the order of moves respects its web.
#[inline]
fn shared_spot(values: &mut Values, webs: &Webs, reg: Reg) -> Spot {
    match values.spot(reg) {
        Spot::At(slot) if slot.is_virtual() => Spot::At(webs.owner(slot)),
        spot => spot,
    }
}
