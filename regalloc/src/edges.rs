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
        (self.edge_spans).resize(function.edges.len(), Span::default());
        for (index, block) in function.blocks.iter().enumerate() {
            if !is_join(function, index) {
                continue;
            }
            self.release_all();
            for at in self.states.blocks[index].entry.range() {
                let Resident {
                    reg,
                    register,
                    is_dirty,
                } = self.states.residents[at];
                if reg != Reg::UNUSED && reg.0 < block.parameters.start {
                    self.restore(register, reg, is_dirty);
                }
            }
            let mut arrival = self.states.latest_arrival(index);
            while let Some((edge, from)) = arrival {
                let start = self.edge_moves.len();
                self.join_edge(function, &function.edges[edge], from);
                self.edge_spans[edge] = Span::since(start, &self.edge_moves);
                arrival = self.states.arrival_before(edge);
            }
        }
    }

    /// Makes the moves from the end of block `from` to the registers' present state.
    fn join_edge(&mut self, function: &Function, edge: &Edge, from: usize) {
        let (to, exit) = (edge.to as usize, self.states.blocks[from].exit);
        let (block, arguments) = (&function.blocks[to], &function.arguments[edge.arguments]);
        for &argument in arguments {
            self.values[argument].leaves_in = None;
        }
        let mut missing = self.registers.occupied;
        let held = self.states.residents[exit].iter();
        for held in held.filter(|held| held.reg != Reg::UNUSED) {
            let value = &mut self.values[held.reg];
            value.leaves_in = Some(held.register);
            let is_expected_in_slot = match value.register {
                Some(wanted) => {
                    missing -= RegSet::of(wanted);
                    if wanted != held.register {
                        (self.parallel).add(
                            Spot::At(held.register.reg()),
                            wanted.reg(),
                            value.width,
                        );
                    }
                    !self.registers.dirty.contains(wanted)
                }
                None => self.liveness.entering(value, to, block).is_live,
            };
            if is_expected_in_slot & held.is_dirty {
                let save = Draft::save(&mut self.values, held.reg, held.register, edge.frequency);
                self.edge_moves.push(save);
            }
        }
        missing.for_each(|register| {
            let reg = self.registers.occupant(register);
            let from = self.shared_spot(reg);
            (self.parallel).add(from, register.reg(), self.values[reg].width);
        });
        for (&argument, parameter) in arguments.iter().zip((block.parameters.start..).map(Reg)) {
            let value = &self.values[parameter];
            if !value.is_used() {
                continue;
            }
            let slot = || self.webs.owner(parameter);
            let (place, width) = (value.home.map_or_else(slot, PhysReg::reg), value.width);
            let from = match self.values[argument].leaves_in {
                Some(register) => Spot::At(register.reg()),
                None => self.shared_spot(argument),
            };
            if from != Spot::At(place) {
                self.parallel.add(from, place, width);
            }
        }
        let spare = || {
            let states = [exit, self.states.blocks[to].entry].into_iter();
            let residents = states.flat_map(|state| &self.states.residents[state]);
            let busy = residents.map(|resident| resident.register).collect();
            (self.file.allocatable & self.file.volatile) - busy
        };
        (self.parallel).finish(spare, |draft| self.edge_moves.push(draft));
    }

    /// Where a value in no register is, with its slot named so that the order of moves respects its web.
    #[inline]
    fn shared_spot(&mut self, reg: Reg) -> Spot {
        match self.spot_outside(reg) {
            Spot::At(slot) => Spot::At(self.webs.owner(slot)),
            spot => spot,
        }
    }
}
