//! Chooses which values are in which registers when a block starts.

use crate::Allocator;
use crate::value::{Point, Values, end_of};
use powerlift_isa::mir::{Function, Loop, NONE};
use powerlift_isa::{PhysReg, Reg, RegSet};

/// Loops that hold deeper nests than this load nothing ahead, which keeps the work linear.
const PRELOAD_HEIGHT: u32 = 2;
/// The registers of a bank that loading ahead leaves to the loop's own values.
const WORKING_REGISTERS: u32 = 3;
/// How many recorded states an eviction may rewrite to move itself out of a loop.
const REWRITE_LIMIT: usize = 64;

/// Whether edges into block `index` may need moves.
#[inline]
pub(crate) fn is_join(function: &Function, index: usize) -> bool {
    let block = &function.blocks[index];
    block.predecessors > 1 || !block.parameters.is_empty()
}

/// The first and last points of a loop.
pub(crate) fn points_of(function: &Function, cycle: &Loop) -> (Point, Point) {
    let blocks = &function.blocks[cycle.blocks];
    (2 * blocks[0].insts.start, end_of(&blocks[blocks.len() - 1]))
}

impl Allocator {
    pub(crate) fn leave_block(&mut self, function: &Function) {
        let index = self.here.block;
        let mut is_needed = false;
        for at in function.blocks[index].edges.range() {
            let edge = &function.edges[at];
            let to = edge.to as usize;
            is_needed |= to != index + 1 || is_join(function, to);
            self.states.pass(at, index, to);
            for argument in edge.arguments.range() {
                let value = &mut self.values[function.arguments[argument]];
                value.next_use = self.liveness.following_argument[argument];
                value.touched = self.here.end;
            }
        }
        if is_needed {
            self.states.blocks[index].exit = self.states.record(self.registers.state());
        }
    }

    pub(crate) fn enter_block(&mut self, function: &Function) {
        let index = self.here.block;
        let frequency = |&(edge, _): &(usize, usize)| function.edges[edge].frequency;
        let likelier = |best, other| {
            if frequency(&other) > frequency(&best) {
                other
            } else {
                best
            }
        };
        let Some((edge, from)) = self.states.incoming(index).reduce(likelier) else {
            return;
        };
        let block = &function.blocks[index];
        let mut dead = RegSet::EMPTY;
        if from + 1 != index {
            self.release_all();
            self.registers.restore(self.states.exit_of(from));
        }
        let (values, entrance) = (&mut self.values.0[..], self.liveness.entrance(index, block));
        self.registers.occupied.for_each(|register| {
            let value = &mut values[Values::index_of(self.registers.occupant(register))];
            let is_live = entrance.presence(value).is_live;
            value.register = is_live.then_some(register);
            dead.insert_if(!is_live, register);
        });

        // A parameter would like the register of its likeliest argument.
        let arguments = &function.arguments[function.edges[edge].arguments];
        for (&argument, parameter) in arguments.iter().zip(block.parameters.start..) {
            if let Some(register) = self.registers.state().find(argument, dead) {
                self.values[Reg(parameter)].home = Some(register);
            }
        }
        self.registers.occupied -= dead;
        self.registers.dirty -= dead;
        let in_loop = self.loop_parameters.get(block.in_loop as usize);
        self.registers.reserved = in_loop.copied().unwrap_or_default();
        if is_join(function, index) {
            self.join(function, edge);
        }
    }

    /// Adapts the state that the `likeliest` edge brings to the block's other edges and its needs.
    fn join(&mut self, function: &Function, likeliest: usize) {
        let index = self.here.block;
        let headed = function.loop_headed_by(index);
        let has_calls = headed.is_some_and(|cycle| self.liveness.has_call(cycle.blocks));
        let sheltered = self.meet_other_edges(function, likeliest);
        let block = &function.blocks[index];
        if !block.parameters.is_empty() {
            self.place_parameters(function);
        }
        let considered = if has_calls { RegSet::ALL } else { sheltered };
        for register in considered & self.registers.occupied & self.file.call_clobbers.whole {
            let value = &self.values[self.registers.occupant(register)];
            if value.crosses_call
                && self
                    .liveness
                    .entrance(index, block)
                    .presence(value)
                    .has_call_ahead
            {
                self.shelter_at_join(register, has_calls);
            }
        }
        if let Some(cycle) = headed.filter(|cycle| cycle.height <= PRELOAD_HEIGHT) {
            self.preload(function, cycle, has_calls);
        }
        self.states.blocks[index].entry = self.states.record(self.registers.state());
    }

    /// Moves a value that will cross a call to a preserved register, if that costs little here.
    fn shelter_at_join(&mut self, register: PhysReg, heads_calling_loop: bool) {
        let reg = self.registers.occupant(register);
        let free = self.free_preserved(reg);
        let mut edges = self.states.incoming(self.here.block);
        let shared = edges.find_map(|(_, from)| self.states.exit_of(from).find(reg, free));
        drop(edges);
        let any = || self.choose_preserved(&self.values[reg], free);
        match shared.or_else(|| heads_calling_loop.then(any)?) {
            Some(refuge) => self.relocate(register, refuge),
            None if heads_calling_loop => self.release(register),
            None => {}
        }
    }

    /// Drops the values that most edges would have to reload.
    ///
    /// Returns the registers whose values are in one that calls preserve on another edge.
    fn meet_other_edges(&mut self, function: &Function, likeliest: usize) -> RegSet {
        let [mut missed, mut dirty, mut sheltered] = [RegSet::EMPTY; 3];
        let least_heeded = function.edges[likeliest].frequency / 4.0;
        let others = self.states.incoming(self.here.block);
        for (edge, from) in others.filter(|&(edge, _)| edge != likeliest) {
            let theirs = self.states.exit_of(from);
            let mut present = self.registers.state().agreement(&theirs);
            dirty |= present & theirs.dirty;
            if present == self.registers.occupied {
                continue;
            }
            (theirs.occupied - present).for_each(|register| {
                if let Some(ours) = self.values[theirs.occupant(register)].register {
                    present |= RegSet::of(ours);
                    if theirs.dirty.contains(register) {
                        dirty |= RegSet::of(ours);
                    }
                    if !self.file.call_clobbers.whole.contains(register) {
                        sheltered |= RegSet::of(ours);
                    }
                }
            });
            if function.edges[edge].frequency >= least_heeded {
                missed |= self.registers.occupied - present;
            }
        }
        self.registers.dirty |= dirty;
        for register in missed {
            if self.values[self.registers.occupant(register)].next_use > self.here.end {
                self.release(register);
            }
        }
        sheltered
    }

    fn place_parameters(&mut self, function: &Function) {
        let index = self.here.block;
        let parameters = function.blocks[index].parameters;
        let mut placed = RegSet::EMPTY;
        // Those that can stay in their argument's register go first, so that no other takes it.
        for must_be_home in [true, false] {
            for reg in (parameters.start..parameters.end).map(Reg) {
                let value = &self.values[reg];
                if value.next_use == NONE || value.register.is_some() {
                    continue;
                }
                let (bank, home) = (value.width.bank(), value.home);
                let mut choice = self.choose(reg, &bank);
                if must_be_home && choice != home {
                    continue;
                } else if !must_be_home && choice.is_none() {
                    choice = self.displaced_by(function, reg, bank - placed);
                    choice
                        .into_iter()
                        .for_each(|register| self.release(register));
                }
                self.values[reg].home = None;
                self.values[reg].touched = self.here.point();
                if let Some(register) = choice {
                    self.define(reg, register);
                    placed |= RegSet::of(register);
                }
            }
        }
        if function.loop_headed_by(index).is_some() {
            self.loop_parameters[function.blocks[index].in_loop as usize] = placed;
            self.registers.reserved = placed;
        }
    }

    /// Brings into registers the values that a loop uses, the most used first.
    fn preload(&mut self, function: &Function, cycle: &Loop, has_calls: bool) {
        let header = &function.blocks[self.here.block];
        let mut invariants = std::mem::take(&mut self.invariants);
        invariants.clear();
        for index in cycle.blocks.range() {
            let frequency = function.blocks[index].frequency;
            let outer = self
                .liveness
                .exposed_in(index)
                .iter()
                .map(|exposed| exposed.reg);
            let absent = outer.filter(|&reg| {
                reg.0 < header.parameters.start && self.values[reg].register.is_none()
            });
            // A use that runs less often than the loop is entered is cheaper where it is.
            invariants.extend(
                absent
                    .map(|reg| (reg, frequency))
                    .filter(|_| frequency * 8.0 > header.frequency),
            );
        }
        invariants.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let (_, end) = points_of(function, cycle);
        for &(reg, _) in invariants.iter().take(PhysReg::COUNT) {
            let value = self.values[reg];
            if value.register.is_some() || has_calls && value.is_recomputable {
                continue;
            }
            let (suitable, spare) = match has_calls {
                true => (self.preserving(reg), 1),
                false => (value.width.bank(), WORKING_REGISTERS),
            };
            if self.free_among(suitable).size() <= spare {
                let mut occupied = (suitable & self.registers.occupied) - self.registers.reserved;
                let is_idle = |register: &PhysReg| {
                    self.values[self.registers.occupant(*register)].next_use > end
                };
                let Some(idle) = occupied.find(is_idle) else {
                    continue;
                };
                self.release(idle);
            }
            if let Some(register) = self.choose(reg, &suitable) {
                self.occupy(register, reg, false);
            }
        }
        self.invariants = invariants;
    }

    /// Takes `reg` out of its register from the start of the loops that have not touched it yet.
    ///
    /// Then it is stored on the way in, and the back edges need not load it again.
    pub(crate) fn evict_before_loop(&mut self, function: &Function, register: PhysReg) -> bool {
        let reg = self.registers.occupant(register);
        let block = &function.blocks[self.here.block];
        let value = &self.values[reg];
        let mut first_state = None;
        let mut around = block.in_loop;
        while let Some(cycle) = function.loops.get(around as usize) {
            let (start, end) = points_of(function, cycle);
            let entry = self.states.blocks[cycle.blocks.start as usize].entry;
            let is_rare =
                block.frequency * 8.0 < function.blocks[cycle.blocks.start as usize].frequency;
            if value.touched >= start
                || is_rare && value.next_use <= end
                || self.states.count_since(entry) > REWRITE_LIMIT
            {
                break;
            }
            first_state = Some(entry);
            around = cycle.parent;
        }
        first_state
            .map(|first| self.states.remove_since(first, reg, register))
            .is_some()
    }
}
