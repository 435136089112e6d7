//! Makes the constants that a loop uses, and simple values that it does not change, once before it.

use super::{Backend, Selector};
use crate::graph::{Graph, Kind, Node};
use powerlift_isa::mir::NONE;
use powerlift_isa::types::is_machine_integer;
use powerlift_isa::{Reg, pseudo};

/// The most such values that one loop keeps in registers.
const PER_LOOP: u32 = 24;
/// A block that runs less often than this share of its loop's trips makes its own constants.
const LEAST_SHARE: f32 = 1.0 / 8.0;

#[derive(Clone, Copy)]
struct Invariant {
    node: Node,
    /// The register that has been promised for it.
    reg: Reg,
    /// The one before it of the same loop.
    previous: u32,
}

#[derive(Clone, Copy)]
struct LoopInvariants {
    /// The loop whose preheader makes this one's constants, or `NONE`.
    host: u32,
    latest: u32,
    count: u32,
    has_call: bool,
}

#[derive(Default)]
pub(super) struct Hoisted {
    loops: Vec<LoopInvariants>,
    invariants: Vec<Invariant>,
    /// The loop that takes what the current block hoists, or `NONE`.
    host: u32,
    /// Whether the current block runs often enough to add to that loop's.
    is_frequent: bool,
}

impl Hoisted {
    /// An invariant, and those before it of the same loop.
    fn since(&self, latest: u32) -> impl Iterator<Item = &Invariant> {
        let at = |index: u32| self.invariants.get(index as usize);
        std::iter::successors(at(latest), move |last| at(last.previous))
    }

    fn add(&mut self, node: Node, reg: Reg) {
        let host = &mut self.loops[self.host as usize];
        let previous = std::mem::replace(&mut host.latest, self.invariants.len() as u32);
        host.count += 1;
        self.invariants.push(Invariant {
            node,
            reg,
            previous,
        });
    }

    /// Chooses the loops that hoist: those with a preheader and no likely call.
    pub(super) fn plan(&mut self, graph: &Graph) {
        let function = &graph.function;
        self.invariants.clear();
        self.loops.clear();
        self.loops.resize(
            function.loops.len(),
            LoopInvariants {
                host: NONE,
                latest: NONE,
                count: 0,
                has_call: false,
            },
        );
        for (block, nodes) in function.blocks.iter().zip(&graph.blocks) {
            if let Some(around) = self
                .loops
                .get_mut(block.in_loop as usize)
                .filter(|around| !around.has_call && !block.is_cold)
            {
                let mut bounds = graph.nodes[nodes.body]
                    .iter()
                    .filter(|data| data.operation.kind == Kind::Bound);
                around.has_call = bounds.any(|data| {
                    graph.bounds[data.operation.number as usize].op == pseudo::op::CALL
                });
            }
        }
        for (index, cycle) in function.loops.iter().enumerate().rev() {
            if self.loops[index].has_call && cycle.parent != NONE {
                self.loops[cycle.parent as usize].has_call = true;
            }
        }
        for (index, cycle) in function.loops.iter().enumerate() {
            if !self.loops[index].has_call && cycle.has_preheader {
                let outer = self
                    .loops
                    .get(cycle.parent as usize)
                    .map_or(NONE, |parent| parent.host);
                // In a large loop, they would mostly stand in the way.
                let is_small = outer != NONE
                    && function.loops[outer as usize].blocks.len() <= 4 * cycle.blocks.len() + 4;
                self.loops[index].host = if is_small { outer } else { index as u32 };
            }
        }
    }
}

impl<B: Backend> Selector<B> {
    /// Finds where the current block can hoist to.
    #[inline]
    pub(super) fn choose_host(&mut self) {
        let (function, hoisted) = (&self.graph.function, &mut self.hoisted);
        let block = &function.blocks[self.block];
        hoisted.host = NONE;
        if let Some(around) = function.loops.get(block.in_loop as usize) {
            let header = &function.blocks[around.blocks.start as usize];
            hoisted.host = hoisted.loops[block.in_loop as usize].host;
            hoisted.is_frequent = block.frequency >= header.frequency * LEAST_SHARE;
        }
    }

    #[inline]
    pub(crate) fn hoists(&self) -> bool {
        let host = self.hoisted.loops.get(self.hoisted.host as usize);
        host.is_some_and(|host| self.hoisted.is_frequent && host.count < PER_LOOP)
    }

    /// The register that a preheader will put this constant in, if it is worth one.
    #[inline]
    pub(super) fn hoist_constant(&mut self, node: Node) -> Option<Reg> {
        let latest = self.hoisted.loops.get(self.hoisted.host as usize)?.latest;
        let same = (self.hoisted.since(latest))
            .find(|other| self[other.node].operation == self[node].operation);
        same.map(|same| same.reg).or_else(|| {
            let width = B::width_of(self.type_of(node));
            let reg = self.hoists().then(|| self.new_temporary(width, true))?;
            self.hoisted.add(node, reg);
            Some(reg)
        })
    }

    /// Leaves a needed node to a preheader, if it is one step from values that are known there.
    pub(super) fn hoist_node(&mut self, node: Node) -> bool {
        let header = self.function.loops[self.hoisted.host as usize].blocks.start;
        let first = self.blocks[header as usize].parameters.start;
        let (ty, kind, x, y, _) = self.parts(node);
        let is_known = |operand: Node| operand.0 < first || self.kind_of(operand) == Kind::Iconst;
        let is_invariant =
            kind.traits().is_cheap && is_machine_integer(ty) && is_known(x) && is_known(y);
        if is_invariant {
            self.hoisted.add(node, self.graph[node].reg);
        }
        is_invariant
    }

    /// Makes the invariants of the loop that follows the current block.
    #[inline]
    pub(super) fn place_hoisted(&mut self) -> Result<(), Node> {
        let next = self.block + 1;
        if self.hoisted.invariants.is_empty()
            || next == self.blocks.len()
            || self.function.loop_headed_by(next).is_none()
        {
            return Ok(());
        }
        let mut at = self.hoisted.loops[self.function.blocks[next].in_loop as usize].latest;
        let host = std::mem::replace(&mut self.hoisted.host, NONE);
        while let Some(&Invariant {
            node,
            reg,
            previous,
        }) = self.hoisted.invariants.get(at as usize)
        {
            if self.kind_of(node).is_constant() {
                let start = self.selected.len();
                self.temporary_mut(reg).alias = self.make_here(node);
                self.turn_around(start);
            } else {
                self.root = Node::NONE;
                self.select_node(node)?;
            }
            at = previous;
        }
        self.hoisted.host = host;
        Ok(())
    }
}
