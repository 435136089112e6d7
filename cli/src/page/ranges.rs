//! Finds which value is in which place, by following each read back to its write.

use super::view::{Chart, LiveRange, Transfer};
use powerlift::Explanation;
use powerlift_isa::{Move, Place, Reg, pseudo};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A place, and a value in it.
type Tenancy = (Place, Reg);
/// What some later instruction will read.
type Needs = BTreeSet<Tenancy>;

/// A row of the allocated code.
#[derive(Clone, Copy)]
pub enum Event {
    Enter,
    /// A move before the instruction at this position.
    Move(u32, Move),
    Inst(u32),
    /// A move on this edge.
    EdgeMove(u32, Move),
    Edge(u32),
}

/// The places that a row writes and reads.
#[derive(Clone, Default)]
pub struct Operands {
    pub defs: Vec<Tenancy>,
    pub uses: Vec<Tenancy>,
}

pub struct Occupancy {
    /// Each row, with its block.
    pub events: Vec<(u32, Event)>,
    pub operands: Vec<Operands>,
    /// Each stay of a value in a place, from the row that writes it to the last that needs it.
    stays: Vec<(Tenancy, Range<usize>)>,
}

impl Occupancy {
    pub fn new(explanation: &Explanation) -> Self {
        let events = events(explanation);
        let mut walk = Walk {
            explanation,
            on_entry: vec![Needs::new(); explanation.function.blocks.len()],
            needs: Needs::new(),
            elsewhere: Needs::new(),
            has_changed: true,
        };
        while std::mem::take(&mut walk.has_changed) {
            events.iter().rev().for_each(|&event| _ = walk.undo(event));
        }

        let mut operands = vec![Operands::default(); events.len()];
        let (mut stays, mut ends) = (Vec::new(), BTreeMap::new());
        for (row, &event) in events.iter().enumerate().rev() {
            operands[row] = walk.undo(event);
            let is_needed =
                |own: &Tenancy| walk.needs.contains(own) || walk.elsewhere.contains(own);
            let begun = ends.extract_if(.., |tenancy, _| !is_needed(tenancy));
            stays.extend(begun.map(|(tenancy, end)| (tenancy, row..end)));
            for &tenancy in &walk.needs {
                ends.entry(tenancy).or_insert(row);
            }
        }
        Self {
            events,
            operands,
            stays,
        }
    }

    pub fn chart(&self, name: impl Fn(Place) -> String) -> Chart {
        let places: BTreeSet<_> = self.stays.iter().map(|((place, _), _)| *place).collect();
        let places = Vec::from_iter(places);
        let lane = |place| places.binary_search(&place).ok();
        let ranges = self.stays.iter().filter_map(|((place, reg), rows)| {
            Some(LiveRange {
                value: format!("{reg:?}"),
                place: lane(*place)?,
                start: rows.start,
                end: rows.end,
            })
        });
        let transfers = self
            .events
            .iter()
            .enumerate()
            .filter_map(|(row, (_, event))| {
                let (Event::Move(_, copy) | Event::EdgeMove(_, copy)) = event else {
                    return None;
                };
                let (from, to) = (lane(copy.from)?, lane(copy.to)?);
                Some(Transfer { row, from, to })
            });
        Chart {
            ranges: ranges.collect(),
            transfers: transfers.collect(),
            places: places.iter().copied().map(name).collect(),
        }
    }
}

fn events(explanation: &Explanation) -> Vec<(u32, Event)> {
    let (function, allocation) = (&explanation.function, &explanation.allocation);
    let (mut events, mut moves) = (Vec::new(), allocation.moves.iter().peekable());
    for (index, block) in (0..).zip(&function.blocks) {
        events.push((index, Event::Enter));
        for position in block.insts.start..block.insts.end {
            while let Some(&(_, copy)) = moves.next_if(|(at, _)| *at == position) {
                events.push((index, Event::Move(position, copy)));
            }
            events.push((index, Event::Inst(position)));
        }
        for edge in block.edges.start..block.edges.end {
            let moves = allocation.edge_moves[allocation.edges[edge as usize]].iter();
            events.extend(moves.map(|&copy| (index, Event::EdgeMove(edge, copy))));
            events.push((index, Event::Edge(edge)));
        }
    }
    events
}

/// A walk from the last row to the first.
struct Walk<'a> {
    explanation: &'a Explanation,
    /// What each block is known to need.
    on_entry: Vec<Needs>,
    needs: Needs,
    /// What the block's later edges need, while the walk is on an earlier one.
    elsewhere: Needs,
    has_changed: bool,
}

impl Walk<'_> {
    /// Turns what is needed after a row into what is needed before it.
    fn undo(&mut self, (block, event): (u32, Event)) -> Operands {
        let function = &self.explanation.function;
        let own = &function.blocks[block as usize];
        let is_last = match (event, own.edges.is_empty()) {
            (Event::Inst(position), true) => position + 1 == own.insts.end,
            (Event::Edge(edge), _) => edge + 1 == own.edges.end,
            _ => false,
        };
        if is_last {
            self.needs.clear();
        }
        let operands = match event {
            Event::Enter => return self.enter(block as usize),
            Event::Edge(edge) => return self.take_edge(edge as usize),
            Event::Move(_, copy) | Event::EdgeMove(_, copy) => self.operands_of_move(copy),
            Event::Inst(position) => {
                self.needs.append(&mut self.elsewhere);
                self.operands_of_inst(position as usize)
            }
        };
        for tenancy in &operands.defs {
            self.needs.remove(tenancy);
        }
        self.needs.extend(&operands.uses);
        operands
    }

    fn enter(&mut self, block: usize) -> Operands {
        if self.on_entry[block] != self.needs {
            self.on_entry[block].clone_from(&self.needs);
            self.has_changed = true;
        }
        let parameters = self.explanation.function.blocks[block].parameters.range();
        let own = (self.needs.iter()).filter(|(_, reg)| parameters.contains(&reg.index()));
        Operands {
            defs: own.copied().collect(),
            uses: Vec::new(),
        }
    }

    fn take_edge(&mut self, edge: usize) -> Operands {
        let function = &self.explanation.function;
        let edge = &function.edges[edge];
        let arguments = &function.arguments[edge.arguments];
        let first = function.blocks[edge.to as usize].parameters.start as usize;
        self.elsewhere.append(&mut self.needs);
        let mut operands = Operands::default();
        for &(place, reg) in &self.on_entry[edge.to as usize] {
            let argument = (reg.index().checked_sub(first)).and_then(|at| arguments.get(at));
            self.needs.insert((place, *argument.unwrap_or(&reg)));
            operands
                .uses
                .extend(argument.map(|&passed| (place, passed)));
        }
        operands
    }

    fn operands_of_move(&self, copy: Move) -> Operands {
        let carried = self
            .needs
            .range((copy.to, Reg(0))..=(copy.to, Reg(u32::MAX)));
        Operands {
            defs: carried.clone().copied().collect(),
            uses: match copy.from {
                Place::Recomputed(_) => Vec::new(),
                from => carried.map(|&(_, reg)| (from, reg)).collect(),
            },
        }
    }

    fn operands_of_inst(&self, position: usize) -> Operands {
        let (function, allocation) = (&self.explanation.function, &self.explanation.allocation);
        let inst = &function.insts[position];
        let own: Vec<_> = (inst.regs.into_iter().zip(allocation.registers[position])).collect();
        let (defs, uses) = match function.binding(inst) {
            Some(binding) => (&function.bound[binding.defs], &function.bound[binding.uses]),
            None if inst.op == pseudo::op::LATE_CONSTANT => return Operands::default(),
            None => own[..inst.row().count.into()].split_at(inst.defs().len()),
        };
        let [defs, uses] = [defs, uses].map(|operands| {
            let values = operands.iter().filter(|(reg, _)| reg.is_virtual());
            (values.map(|&(reg, register)| (Place::Register(register), reg))).collect()
        });
        Operands { defs, uses }
    }
}
