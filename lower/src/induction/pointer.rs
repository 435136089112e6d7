//! Replaces a linear address by a pointer that moves on each trip, in one of its accesses if it can.

use super::survey::{Access, Survey};
use super::{Abilities, Variable};
use crate::graph::{Graph, Kind, Node, Operation};
use powerlift_isa::types::I64;

/// The most pointers that one loop is given, since each takes a register.
const MOST_POINTERS: usize = 8;
/// Among more accesses than this, one that steps would stand in the way of pairing the others.
const MOST_SHARERS: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) address: Node,
    stride: Node,
    /// The access that adds the stride.
    stepper: Option<Node>,
    /// The operations that the address takes as it is, beyond an indexed access.
    cost: u8,
}

/// Lists the addresses that could do without their variable, and releases them.
pub(super) fn find(
    graph: &mut Graph,
    survey: &mut Survey,
    abilities: Abilities,
    pointers: &mut Vec<Pointer>,
) {
    pointers.clear();
    let mut seen = [Node::NONE; MOST_POINTERS];
    let mut count = 0;
    for access in survey.accesses.iter().filter(|_| !survey.has_calls) {
        if access.is_regular && count < MOST_POINTERS && !seen.contains(&access.address) {
            seen[count] = access.address;
            count += 1;
            pointers.extend(Pointer::new(graph, survey, access.address, abilities));
        }
    }
    for pointer in pointers {
        for _ in 0..pointer.accesses(survey).count() {
            survey.release(pointer.address);
        }
    }
}

impl Pointer {
    fn new(graph: &mut Graph, survey: &Survey, address: Node, target: Abilities) -> Option<Self> {
        let mut pointer = Self {
            address,
            stride: survey.stride(graph, address),
            stepper: None,
            cost: survey.size_of(address) - u8::from(graph.kind_of(address) == Kind::Iadd),
        };
        let step = graph.signed_constant(pointer.stride);
        let can_step = |access: &Access| {
            let (ty, kind, ..) = graph.parts(access.node);
            access.is_regular && (target.can_step)(kind, ty, step)
        };
        // The first, so that the next trip's address waits for nothing else.
        let stepper = pointer.accesses(survey).next();
        if pointer.accesses(survey).count() <= MOST_SHARERS {
            pointer.stepper = stepper.filter(can_step).map(|access| access.node);
        }
        (pointer.stepper.is_some() || pointer.cost > 1).then_some(pointer)
    }

    fn accesses(self, survey: &Survey) -> impl Iterator<Item = Access> {
        (survey.accesses.iter().copied()).filter(move |access| access.address == self.address)
    }

    /// Whether it saves instructions even if its variable stays.
    pub(super) fn pays(&self, survey: &Survey) -> bool {
        self.cost > 0 && survey.is_released(self.address)
    }

    /// The offset that the pointer includes.
    fn bias(&self, graph: &Graph) -> i64 {
        self.stepper.map_or(0, |stepper| graph.offset_of(stepper))
    }

    pub(super) fn start(&self, graph: &mut Graph, survey: &Survey, target: Abilities) -> Variable {
        let address = survey.first_value(graph, self.address);
        let mut first = graph.offset_by(address, self.bias(graph));
        if self.stepper.is_some() && target.steps_first {
            first = graph.isub(I64, first, self.stride);
        }
        Variable {
            first,
            next: Node::NONE,
        }
    }

    /// Makes the accesses go through `parameter`, and returns its next value.
    pub(super) fn step(
        &self,
        graph: &mut Graph,
        survey: &Survey,
        parameter: Node,
        target: Abilities,
    ) -> Node {
        let next = match self.stepper {
            Some(_) => graph.push(Operation::new(Kind::Result, I64, &[])),
            None => graph.iadd(I64, parameter, self.stride),
        };
        let (base, passed) = match self.stepper {
            Some(_) if target.steps_first => (next, 0),
            Some(_) => (next, graph.bits_of(self.stride)),
            None => (parameter, 0),
        };
        let bias = self.bias(graph) + passed;
        for access in self.accesses(survey) {
            let operation = &mut graph[access.node].operation;
            let at = usize::from(operation.kind == Kind::Store);
            if Some(access.node) == self.stepper {
                operation.kind = [Kind::SteppingLoad, Kind::SteppingStore][at];
                operation.operands[at..at + 2].copy_from_slice(&[parameter, self.stride]);
                operation.number = next.0.into();
            } else {
                operation.operands[at] = base;
                operation.number -= bias;
            }
        }
        next
    }
}
