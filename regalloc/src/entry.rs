//! Chooses which values are in which registers when a block starts.

use crate::Allocator;
use crate::liveness::Liveness;
use crate::value::{Point, Value, end_of};
use powerlift_isa::mir::{Function, Loop, NONE, Span};
use powerlift_isa::{PhysReg, Reg, RegSet};

/// Loops that hold deeper nests than this load nothing ahead, which keeps the work linear.
const PRELOAD_HEIGHT: u32 = 2;
/// The registers of a bank that loading ahead leaves to the loop's own values.
const WORKING_REGISTERS: u32 = 3;
/// How many edges into a block are asked where they keep a value.
const REFUGE_EDGES: usize = 4;
/// How many recorded values an eviction may look through to move itself out of a loop.
const REWRITE_LIMIT: usize = 1024;

/// A value in a register at the start or end of a block.
#[derive(Clone, Copy)]
pub(crate) struct Resident {
    /// The value, or [`Reg::UNUSED`] if it has since been taken out.
    pub(crate) reg: Reg,
    pub(crate) register: PhysReg,
    pub(crate) is_dirty: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct BlockStates {
    /// Recorded only if the block does not simply continue its one predecessor.
    pub(crate) entry: Span,
    pub(crate) exit: Span,
    /// The latest edge into it that the scan has passed.
    incoming: u32,
    /// The registers of its parameters, if it is a loop's header.
    parameters: RegSet,
}

#[derive(Default)]
pub(crate) struct States {
    pub(crate) residents: Vec<Resident>,
    pub(crate) blocks: Vec<BlockStates>,
    /// For each edge that the scan has passed, its block and the previous edge to the same place.
    sources: Vec<(u32, u32)>,
    /// Values that a loop uses but does not define, with how often a block uses each.
    invariants: Vec<(Reg, f32)>,
}

impl States {
    pub(crate) fn reset(&mut self, function: &Function) {
        let unvisited = BlockStates {
            entry: Span::default(),
            exit: Span::default(),
            incoming: NONE,
            parameters: RegSet::EMPTY,
        };
        self.residents.clear();
        self.blocks.clear();
        self.blocks.resize(function.blocks.len(), unvisited);
        self.sources.resize(function.edges.len(), (0, NONE));
    }

    /// The edges into `block` that the scan has passed, each with the block that it leaves.
    pub(crate) fn incoming(&self, block: usize) -> impl Iterator<Item = (usize, usize)> {
        std::iter::successors(self.latest_arrival(block), |&(edge, _)| {
            self.arrival_before(edge)
        })
    }

    #[inline]
    pub(crate) fn latest_arrival(&self, block: usize) -> Option<(usize, usize)> {
        self.arrival(self.blocks[block].incoming)
    }

    #[inline]
    pub(crate) fn arrival_before(&self, edge: usize) -> Option<(usize, usize)> {
        self.arrival(self.sources[edge].1)
    }

    #[inline]
    fn arrival(&self, edge: u32) -> Option<(usize, usize)> {
        let &(from, _) = self.sources.get(edge as usize)?;
        Some((edge as usize, from as usize))
    }
}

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
            self.states.sources[at] = (index as u32, self.states.blocks[to].incoming);
            self.states.blocks[to].incoming = at as u32;
            for argument in edge.arguments.range() {
                let value = &mut self.values[function.arguments[argument]];
                value.next_use = self.liveness.following_argument[argument];
                value.touched = self.here.end;
            }
        }
        if is_needed {
            self.states.blocks[index].exit = self.record();
        }
    }

    fn record(&mut self) -> Span {
        let start = self.states.residents.len();
        let (registers, residents) = (&self.registers, &mut self.states.residents);
        registers.occupied.for_each(|register| {
            residents.push(Resident {
                reg: registers.occupant(register),
                register,
                is_dirty: registers.dirty.contains(register),
            });
        });
        Span::since(start, &self.states.residents)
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
        let arguments = &function.arguments[function.edges[edge].arguments];
        let is_live =
            |liveness: &Liveness, value: &Value| liveness.entering(value, index, block).is_live;
        if from + 1 != index {
            self.release_all();
            for at in self.states.blocks[from].exit.range() {
                let Resident {
                    reg,
                    register,
                    is_dirty,
                } = self.states.residents[at];
                // The dead stay out, unless the parameters want to know where they were.
                if reg != Reg::UNUSED
                    && (!arguments.is_empty() || is_live(&self.liveness, &self.values[reg]))
                {
                    self.restore(register, reg, is_dirty);
                }
            }
        }
        let header = function
            .loops
            .get(block.in_loop as usize)
            .map(|around| around.blocks.start);
        self.registers.reserved = header.map_or(RegSet::EMPTY, |header| {
            self.states.blocks[header as usize].parameters
        });

        // A parameter would like the register of its likeliest argument.
        for (&argument, parameter) in arguments.iter().zip(block.parameters.start..) {
            if let Some(register) = self.values[argument].register
                && !is_live(&self.liveness, &self.values[argument])
            {
                self.values[Reg(parameter)].home = Some(register);
            }
        }
        if from + 1 == index || !arguments.is_empty() {
            self.registers.occupied.for_each(|register| {
                let reg = self.registers.occupant(register);
                if !is_live(&self.liveness, &self.values[reg]) {
                    self.release_value(reg, register);
                }
            });
        }
        if is_join(function, index) {
            self.join(function, edge);
        }
    }

    /// Adapts the state that the `likeliest` edge brings to the block's other edges and its needs.
    fn join(&mut self, function: &Function, likeliest: usize) {
        let index = self.here.block;
        let headed = function.loop_headed_by(index);
        let has_calls = headed.is_some_and(|cycle| self.liveness.has_call(cycle.blocks));
        self.meet_other_edges(function, likeliest);
        let block = &function.blocks[index];
        if !block.parameters.is_empty() {
            self.place_parameters(function);
        }
        (self.registers.occupied & self.file.call_clobbers.whole).for_each(|register| {
            let value = &self.values[self.registers.occupant(register)];
            if value.crosses_call && self.liveness.entering(value, index, block).has_call_ahead {
                self.shelter_at_join(register, has_calls);
            }
        });
        if let Some(cycle) = headed.filter(|cycle| cycle.height <= PRELOAD_HEIGHT) {
            self.preload(function, cycle, has_calls);
        }
        self.states.blocks[index].entry = self.record();
    }

    /// Moves a value that will cross a call to a preserved register, if that costs little here.
    fn shelter_at_join(&mut self, register: PhysReg, heads_calling_loop: bool) {
        let reg = self.registers.occupant(register);
        let free = self.free_preserved(reg);
        let shared = (self.refuge_on_edges(reg)).filter(|&refuge| free.contains(refuge));
        let any = || self.choose_preserved(&self.values[reg], free);
        match shared.or_else(|| heads_calling_loop.then(any)?) {
            Some(refuge) => self.relocate(register, refuge),
            None if heads_calling_loop => self.release(register),
            None => {}
        }
    }

    /// Drops the values that most edges would have to reload.
    fn meet_other_edges(&mut self, function: &Function, likeliest: usize) {
        let mut missed = RegSet::EMPTY;
        let least_heeded = function.edges[likeliest].frequency / 4.0;
        for (edge, from) in self
            .states
            .incoming(self.here.block)
            .filter(|&(edge, _)| edge != likeliest)
        {
            let mut present = RegSet::EMPTY;
            for theirs in &self.states.residents[self.states.blocks[from].exit] {
                if theirs.reg != Reg::UNUSED
                    && let Some(ours) = self.values[theirs.reg].register
                {
                    present |= RegSet::of(ours);
                    if theirs.is_dirty {
                        self.registers.dirty |= RegSet::of(ours);
                    }
                }
            }
            if function.edges[edge].frequency >= least_heeded {
                missed |= self.registers.occupied - present;
            }
        }
        for register in missed {
            if self.values[self.registers.occupant(register)].next_use > self.here.end {
                self.release(register);
            }
        }
    }

    /// A register that calls preserve, and that holds `reg` on one of the latest edges into the block.
    fn refuge_on_edges(&self, reg: Reg) -> Option<PhysReg> {
        let states = &self.states;
        (states.incoming(self.here.block).take(REFUGE_EDGES))
            .flat_map(|(_, from)| &states.residents[states.blocks[from].exit])
            .find(|theirs| {
                theirs.reg == reg && !self.file.call_clobbers.whole.contains(theirs.register)
            })
            .map(|theirs| theirs.register)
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
                let mut choice = self.choose(reg, self.free_among(bank));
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
            self.states.blocks[index].parameters = placed;
            self.registers.reserved = placed;
        }
    }

    /// Brings into registers the values that a loop uses, the most used first.
    fn preload(&mut self, function: &Function, cycle: &Loop, has_calls: bool) {
        let header = &function.blocks[self.here.block];
        let mut invariants = std::mem::take(&mut self.states.invariants);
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
            if let Some(register) = self.choose(reg, self.free_among(suitable)) {
                self.occupy(register, reg, false);
            }
        }
        self.states.invariants = invariants;
    }

    /// Takes `reg` out of its register from the start of the loops that have not touched it yet.
    ///
    /// Then it is stored on the way in, and the back edges need not load it again.
    pub(crate) fn evict_before_loop(&mut self, function: &Function, reg: Reg) -> bool {
        let block = &function.blocks[self.here.block];
        let value = &self.values[reg];
        let mut first_resident = None;
        let mut around = block.in_loop;
        while let Some(cycle) = function.loops.get(around as usize) {
            let (start, end) = points_of(function, cycle);
            let entry = self.states.blocks[cycle.blocks.start as usize].entry.start as usize;
            let is_rare =
                block.frequency * 8.0 < function.blocks[cycle.blocks.start as usize].frequency;
            if value.touched >= start
                || is_rare && value.next_use <= end
                || self.states.residents.len() - entry > REWRITE_LIMIT
            {
                break;
            }
            first_resident = Some(entry);
            around = cycle.parent;
        }
        let Some(first) = first_resident else {
            return false;
        };
        for resident in self.states.residents[first..]
            .iter_mut()
            .filter(|r| r.reg == reg)
        {
            resident.reg = Reg::UNUSED;
        }
        true
    }
}
