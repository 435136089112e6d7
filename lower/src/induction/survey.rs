//! Finds a loop's induction variables, and the values that are linear in one of them.

use crate::graph::{Graph, Kind, Node};
use powerlift_isa::mir::Span;
use powerlift_isa::types::{I64, I128, is_machine_integer};

/// The most operations in a linear expression.
const SIZE_LIMIT: u8 = 12;

/// What is known of one of the loop's nodes.
#[derive(Clone, Copy)]
struct Fact {
    /// The operations in it, if it is invariant or linear.
    size: Option<u8>,
    /// The induction variable that it is linear in, or none.
    variable: Node,
    /// The uses that it would have if all the rewrites were made.
    remaining: u32,
}

/// A load or store whose address is linear.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) node: Node,
    pub(super) address: Node,
    /// Whether every trip runs it.
    pub(super) is_regular: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) header: usize,
    pub(super) latch: usize,
    pub(super) entry_edge: usize,
    pub(super) back_edge: usize,
    /// Whether it has a call or something else that is known to need the count register.
    pub(super) has_calls: bool,
    pub(super) accesses: Vec<Access>,
    /// The blocks that every trip runs, and that may branch out of the loop.
    pub(super) exits: Vec<usize>,
    /// The linear operand of the test whose uses have been taken away.
    pub(super) tested: Option<Node>,
    parameters: Span,
    facts: Vec<Fact>,
}

impl Survey {
    /// Looks at a loop. Returns false unless it is simple and has an induction variable.
    pub(super) fn take(&mut self, graph: &Graph, index: usize) -> bool {
        let function = &graph.function;
        let cycle = &function.loops[index];
        (self.header, self.latch) = (cycle.blocks.start as usize, cycle.blocks.end as usize - 1);
        if cycle.height != 0
            || !cycle.has_preheader
            || function.blocks[self.header].predecessors != 2
        {
            return false;
        }
        let mut latch_edges = function.blocks[self.latch].edges.range();
        self.back_edge = latch_edges
            .find(|&edge| function.edges[edge].to == cycle.blocks.start)
            .expect("the only latch comes last");
        self.entry_edge = function.blocks[self.header - 1].edges.start as usize;
        self.parameters = graph.blocks[self.header].parameters;

        self.facts.clear();
        for node in (self.parameters.start..self.parameters.end).map(Node) {
            let is_variable = self.step_of(graph, node).is_some();
            self.facts.push(Fact {
                size: (is_variable || self.next_value(graph, node) == node).then_some(0),
                variable: if is_variable { node } else { Node::NONE },
                remaining: graph[node].uses,
            });
        }
        let has_variable = self.facts.iter().any(|fact| fact.variable != Node::NONE);
        if has_variable {
            self.read_body(graph);
        }
        has_variable
    }

    fn read_body(&mut self, graph: &Graph) {
        self.accesses.clear();
        self.exits.clear();
        (self.has_calls, self.tested) = (false, None);
        // A trip can skip the blocks before this one.
        let mut furthest = self.header;
        for index in self.header..=self.latch {
            let is_regular = furthest == index;
            let first = self.parameters.start + self.facts.len() as u32;
            for node in (first..graph.blocks[index].body.end).map(Node) {
                self.read_node(graph, node, is_regular);
            }
            let is_branch = graph.kind_of(Node(graph.blocks[index].body.end - 1)) == Kind::Brif;
            for edge in &graph.function.edges[graph.function.blocks[index].edges] {
                if (self.header..=self.latch).contains(&(edge.to as usize)) {
                    furthest = furthest.max(edge.to as usize);
                } else if is_regular && is_branch {
                    self.exits.push(index);
                }
            }
        }
    }

    #[inline]
    fn read_node(&mut self, graph: &Graph, node: Node, is_regular: bool) {
        let (ty, kind, x, y, _) = graph.parts(node);
        let mut fact = Fact {
            size: kind.is_constant().then_some(0),
            variable: Node::NONE,
            remaining: graph[node].uses,
        };
        match kind {
            _ if kind.traits().is_cheap && is_machine_integer(ty) => {
                let [(x_size, x), (y_size, y)] = [x, y].map(|operand| self.form_of(operand));
                let is_linear = match kind {
                    Kind::Iadd | Kind::Isub => x == y || x == Node::NONE || y == Node::NONE,
                    Kind::Imul => x == Node::NONE || y == Node::NONE,
                    Kind::Ishl => y == Node::NONE,
                    _ => x == Node::NONE && y == Node::NONE,
                };
                let size = x_size.zip(y_size).map(|(x, y)| x + y + 1);
                fact.size = size.filter(|&size| is_linear && size <= SIZE_LIMIT);
                fact.variable = if x == Node::NONE { y } else { x };
            }
            Kind::Load | Kind::Store => {
                let address = if kind == Kind::Load { x } else { y };
                if self.is_linear(address) && graph.type_of(address) == I64 {
                    self.accesses.push(Access {
                        node,
                        address,
                        is_regular,
                    });
                }
            }
            // These make the load themselves, so it cannot step.
            Kind::Bswap | Kind::Splat | Kind::Insertlane | Kind::ScalarToVector => {
                let loads = self.accesses.iter_mut().rev().take(2);
                for load in loads.filter(|load| load.node == x || load.node == y) {
                    load.is_regular = false;
                }
            }
            Kind::Bound | Kind::BrTable | Kind::FillLoop | Kind::CopyLoop => self.has_calls = true,
            _ => {}
        }
        self.facts.push(fact);
    }

    fn fact(&self, node: Node) -> Option<&Fact> {
        let index = node.0.wrapping_sub(self.parameters.start);
        self.facts.get(index as usize)
    }

    #[inline]
    fn form_of(&self, node: Node) -> (Option<u8>, Node) {
        self.fact(node)
            .map_or((Some(0), Node::NONE), |fact| (fact.size, fact.variable))
    }

    /// How many operations an invariant or linear value takes on each trip.
    pub(super) fn size_of(&self, node: Node) -> u8 {
        self.form_of(node).0.unwrap_or(u8::MAX)
    }

    pub(super) fn variable_of(&self, node: Node) -> Node {
        self.form_of(node).1
    }

    pub(super) fn is_invariant(&self, node: Node) -> bool {
        matches!(self.form_of(node), (Some(_), Node::NONE))
    }

    pub(super) fn is_linear(&self, node: Node) -> bool {
        matches!(self.form_of(node), (Some(_), variable) if variable != Node::NONE)
    }

    fn argument(&self, graph: &Graph, edge: usize, parameter: Node) -> Node {
        let arguments = &graph.arguments[graph.function.edges[edge].arguments];
        arguments[(parameter.0 - self.parameters.start) as usize]
    }

    fn next_value(&self, graph: &Graph, parameter: Node) -> Node {
        self.argument(graph, self.back_edge, parameter)
    }

    /// What each trip adds to a parameter, if that is known before the loop.
    fn step_of(&self, graph: &Graph, parameter: Node) -> Option<Node> {
        let (ty, kind, x, y, _) = graph.parts(self.next_value(graph, parameter));
        let step = if x == parameter { y } else { x };
        let is_known = step.0 < self.parameters.start || graph.kind_of(step) == Kind::Iconst;
        let is_sum = kind == Kind::Iadd && (x == parameter || y == parameter);
        (is_sum && is_known && is_machine_integer(ty)).then_some(step)
    }

    /// Makes the value that an invariant or linear node has on the first trip.
    pub(super) fn first_value(&self, graph: &mut Graph, node: Node) -> Node {
        let mut operation = graph[node].operation;
        match self.fact(node) {
            Some(_) if operation.kind == Kind::Parameter => {
                self.argument(graph, self.entry_edge, node)
            }
            Some(fact) if fact.size != Some(0) => {
                operation.operands = operation.operands.map(|x| self.first_value(graph, x));
                graph.make(operation)
            }
            _ => node,
        }
    }

    /// Makes what each trip adds to an invariant or linear node.
    pub(super) fn stride(&self, graph: &mut Graph, node: Node) -> Node {
        let mut operation = graph[node].operation;
        if !self.is_linear(node) {
            return graph.number(operation.ty, 0);
        } else if operation.kind == Kind::Parameter {
            return self.step_of(graph, node).expect("it is linear");
        }
        let is_sum = matches!(operation.kind, Kind::Iadd | Kind::Isub);
        for operand in &mut operation.operands[..2] {
            *operand = match is_sum || self.is_linear(*operand) {
                true => self.stride(graph, *operand),
                false => self.first_value(graph, *operand),
            };
        }
        graph.make(operation)
    }

    /// Notes that a rewrite would take away one use of `node`.
    pub(super) fn release(&mut self, node: Node) {
        let index = node.0.wrapping_sub(self.parameters.start);
        if let Some(fact) = self.facts.get_mut(index as usize) {
            fact.remaining = fact.remaining.saturating_sub(1);
        }
    }

    /// Takes away the uses by nodes that would have none themselves.
    pub(super) fn discount(&mut self, graph: &Graph) {
        for index in (self.parameters.len()..self.facts.len()).rev() {
            let data = &graph[Node(self.parameters.start + index as u32)];
            // An i128 is used through its halves, and a load may have been released already.
            let is_plain = !data.is_effect() && data.operation.kind != Kind::Load;
            if self.facts[index].remaining == 0 && is_plain && data.operation.ty != I128 {
                let count = data.operation.kind.traits().operands.into();
                (data.operation.operands[..count].iter()).for_each(|&used| self.release(used));
            }
        }
    }

    /// Whether the rewrites would leave a node unused.
    pub(super) fn is_released(&self, node: Node) -> bool {
        self.fact(node).is_some_and(|fact| fact.remaining == 0)
    }

    /// Whether the rewrites would leave a variable with no use but its own step.
    pub(super) fn is_dispensable(&self, graph: &Graph, variable: Node) -> bool {
        [variable, self.next_value(graph, variable)]
            .iter()
            .all(|&node| self.fact(node).is_some_and(|fact| fact.remaining == 1))
    }

    /// Makes again the steps that only the next trip needs, so that each can reuse its register.
    pub(super) fn delay_steps(&self, graph: &mut Graph, is_test_replaced: bool) {
        let arguments = graph.function.edges[self.back_edge].arguments.range();
        for (node, at) in (self.parameters.start..).map(Node).zip(arguments) {
            let next = graph.arguments[at];
            let uses = match self.fact(next) {
                Some(fact) if is_test_replaced => fact.remaining,
                _ => graph[next].uses,
            };
            if self.is_linear(node) && uses == 1 {
                graph.origin = graph[next].origin;
                graph.arguments[at] = graph.push(graph[next].operation);
            }
        }
    }

    /// Drops the dispensable variables, other than that of `kept`.
    pub(super) fn drop_variables(&self, graph: &mut Graph, kept: Option<Node>) {
        let kept = kept.map(|node| self.variable_of(node));
        for node in (self.parameters.start..self.parameters.end).map(Node) {
            if self.is_linear(node) && Some(node) != kept && self.is_dispensable(graph, node) {
                graph[node].uses = 0;
            }
        }
    }
}
