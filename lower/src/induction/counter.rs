//! Replaces a loop's test by a count of the times that it will run.
//!
//! The count goes down where the test stood, so a loop of no trips needs no guard. It has 64 bits
//! and wraps: a test that can never fail has the count 0, which lasts for 2^64 trips.

use super::Variable;
use super::survey::Survey;
use crate::graph::terms::number::{exact_log2, ones};
use crate::graph::{Graph, Kind, Node, Operation};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use powerlift_isa::types::{I8, I32, I64, bit_count};

/// A branch that stays in the loop while `cc` holds of a linear value and a limit.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub(super) tested: Node,
    pub(super) count: Node,
    block: usize,
    /// Whether it is the branch's first edge that stays.
    stays_if_taken: bool,
    /// Whether it needs no comparison as it is.
    is_test_of_zero: bool,
}

/// The last test that `budget` operations can count. Makes its count, and releases its condition.
pub(super) fn find(graph: &mut Graph, survey: &mut Survey, budget: usize) -> Option<Counter> {
    let mut exits = survey.exits.iter().rev();
    let counter = exits.find_map(|&block| at_exit(graph, survey, block, budget))?;
    survey.release(graph[counter.branch(graph)].operation.operands[0]);
    survey.tested = Some(counter.tested);
    Some(counter)
}

fn at_exit(graph: &mut Graph, survey: &Survey, block: usize, budget: usize) -> Option<Counter> {
    let condition = graph.parts(Node(graph.blocks[block].body.end - 1)).2;
    let (mut cc, tested, limit) = match graph.parts(condition) {
        (_, Kind::Icmp, x, y, _) if survey.is_linear(x) => (graph.int_cc_of(condition), x, y),
        (_, Kind::Icmp, x, y, _) => (graph.int_cc_of(condition).swap_args(), y, x),
        (ty, ..) => (IntCC::NotEqual, condition, graph.number(ty, 0)),
    };
    if !survey.is_linear(tested) || !survey.is_invariant(limit) {
        return None;
    }
    let taken = graph.function.edges[graph.function.blocks[block].edges.start as usize].to;
    let stays_if_taken = (survey.header..=survey.latch).contains(&(taken as usize));
    if !stays_if_taken {
        cc = cc.complement();
    }

    let start = graph.nodes.len();
    let step = survey.stride(graph, tested);
    let step = graph.signed_constant(step)?;
    let [first, last] = [tested, limit].map(|node| survey.first_value(graph, node));
    let count = count_tests(graph, cc, first, last, step)?;
    let is_operation = |kind: Kind| !kind.is_constant() && kind != Kind::Nop;
    let made = graph.nodes[start..].iter().map(|data| data.operation.kind);
    (made.filter(|&kind| is_operation(kind)).count() <= budget).then_some(Counter {
        tested,
        count,
        block,
        stays_if_taken,
        is_test_of_zero: cc == IntCC::NotEqual && graph.signed_constant(limit) == Some(0),
    })
}

/// How often `cc` is tested against `limit`, on `first` and each `step` from it, until it fails.
///
/// A step that is a power of two visits every value with the low bits of `first`, so the test
/// either fails before the value wraps past the limit, or never.
fn count_tests(graph: &mut Graph, cc: IntCC, first: Node, limit: Node, step: i64) -> Option<Node> {
    use IntCC::*;
    let (ty, shift) = (graph.type_of(first), exact_log2(step.checked_abs()?)?);
    let (onward, low, high) = match step > 0 {
        true => (cc, first, limit),
        false => (cc.swap_args(), limit, first),
    };
    // The part of the distance that no step covers, and the tests besides one for each that does.
    let (slack, more) = match onward.unsigned() {
        NotEqual => (0, 1),
        UnsignedLessThan if shift == 0 => (0, 1),
        UnsignedLessThan => (1, 2),
        UnsignedLessThanOrEqual => (0, 2),
        _ => return None,
    };
    let [zero, one, more] = [0, 1, more].map(|value| graph.number(I64, value));
    let [low_bits, slack] = [ones(shift), slack].map(|value| graph.number(ty, value));
    let (distance, by) = (graph.isub(ty, high, low), graph.number(I32, shift));
    let covered = graph.isub(ty, distance, slack);
    let steps = graph.ushr(ty, covered, by);
    let steps = graph.uextend(I64, steps);
    let mut count = graph.iadd(I64, steps, more);

    let is_endless = if cc == NotEqual {
        graph.band(ty, distance, low_bits)
    } else if onward == UnsignedLessThan && shift == 0 && graph.signed_constant(low) == Some(0) {
        zero
    } else {
        let starts = graph.icmp(I8, cc, first, limit);
        count = graph.select(I64, starts, count, one);
        if more == one {
            return Some(count);
        }
        let sign = i64::from(cc != cc.unsigned()) << (bit_count(ty) - 1);
        let high_bits = graph.number(ty, if step > 0 { !ones(shift) ^ sign } else { sign });
        let residue = graph.band(ty, first, low_bits);
        let furthest = graph.bor(ty, residue, high_bits);
        graph.icmp(I8, cc, furthest, limit)
    };
    Some(graph.select(I64, is_endless, zero, count))
}

impl Counter {
    fn branch(&self, graph: &Graph) -> Node {
        Node(graph.blocks[self.block].body.end - 1)
    }

    /// Whether a count in an ordinary register is better than the variable that it replaces.
    pub(super) fn pays(&self, has_pointers: bool) -> bool {
        !self.is_test_of_zero || has_pointers
    }

    pub(super) fn use_register(&self, graph: &mut Graph) {
        let test = Operation::new(Kind::CountDown, I64, &[]).with_lane(self.stays_if_taken.into());
        let (branch, test) = (self.branch(graph), graph.push(test));
        graph[branch].operation.operands[0] = test;
    }

    pub(super) fn use_parameter(&self, graph: &mut Graph, parameter: Node) -> Variable {
        let start = graph.start_addition();
        let (next, zero) = (graph.offset_by(parameter, -1), graph.number(I64, 0));
        let test = match self.stays_if_taken {
            true => next,
            false => graph.icmp(I8, IntCC::Equal, next, zero),
        };
        graph.end_addition(self.block, start);
        let branch = self.branch(graph);
        graph[branch].operation.operands[0] = test;
        Variable {
            first: self.count,
            next,
        }
    }
}
