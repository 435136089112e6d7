//! Makes the constants that a loop uses once, before it.

use super::{Backend, Selector};
use crate::graph::{Graph, Kind, Node};
use powerlift_isa::mir::NONE;
use powerlift_isa::{Reg, pseudo};

/// The most constants that one loop keeps in registers.
const PER_LOOP: u32 = 24;
/// A block that runs less often than this share of its loop's trips makes its own constants.
const LEAST_SHARE: f32 = 1.0 / 8.0;

#[derive(Clone, Copy)]
struct Constant {
    node: Node,
    reg: Reg,
    /// The one before it of the same loop.
    previous: u32,
}

#[derive(Clone, Copy)]
struct LoopConstants {
    /// The loop whose preheader makes this one's constants, or `NONE`.
    host: u32,
    latest: u32,
    count: u32,
    has_call: bool,
}

#[derive(Default)]
pub(super) struct Hoisted {
    loops: Vec<LoopConstants>,
    constants: Vec<Constant>,
    /// Whether a preheader's constants are being made.
    is_placing: bool,
}

impl Hoisted {
    /// Chooses the loops that hoist: those with a preheader and no likely call.
    pub(super) fn plan(&mut self, graph: &Graph) {
        let function = &graph.function;
        self.constants.clear();
        self.loops.clear();
        self.loops.resize(
            function.loops.len(),
            LoopConstants {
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
    /// The register that a preheader will put this constant in, if it is worth one.
    #[inline]
    pub(super) fn hoist(&mut self, node: Node) -> Option<Reg> {
        let block = self.function.blocks[self.block];
        let host = self.hoisted.loops.get(block.in_loop as usize)?.host as usize;
        let own = *self
            .hoisted
            .loops
            .get(host)
            .filter(|_| !self.hoisted.is_placing)?;
        let constants = &self.hoisted.constants;
        let mut earlier = std::iter::successors(constants.get(own.latest as usize), |last| {
            constants.get(last.previous as usize)
        });
        if let Some(same) = earlier.find(|other| self[other.node].operation == self[node].operation)
        {
            return Some(same.reg);
        }
        let header =
            self.function.blocks[self.function.loops[block.in_loop as usize].blocks.start as usize];
        if own.count == PER_LOOP || block.frequency < header.frequency * LEAST_SHARE {
            return None;
        }
        let reg = self.new_temporary(B::width_of(self.type_of(node)), true);
        self.hoisted.loops[host] = LoopConstants {
            latest: self.hoisted.constants.len() as u32,
            count: own.count + 1,
            ..own
        };
        self.hoisted.constants.push(Constant {
            node,
            reg,
            previous: own.latest,
        });
        Some(reg)
    }

    /// Makes the constants of the loop that follows the current block.
    #[inline]
    pub(super) fn place_hoisted(&mut self) {
        let next = self.block + 1;
        if self.hoisted.constants.is_empty()
            || self
                .function
                .loop_headed_by(next.min(self.blocks.len() - 1))
                .is_none()
        {
            return;
        }
        let Some(header) = self.function.blocks.get(next) else {
            return;
        };
        let mut at = self.hoisted.loops[header.in_loop as usize].latest;
        self.hoisted.is_placing = true;
        while let Some(&constant) = self.hoisted.constants.get(at as usize) {
            let start = self.selected.len();
            self.temporary_mut(constant.reg).alias = self.make_here(constant.node);
            self.selected[start..].reverse();
            at = constant.previous;
        }
        self.hoisted.is_placing = false;
    }
}
