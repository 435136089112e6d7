//! Reads block parameters and their arguments, and sees through those that have only one value.

use super::Reader;
use crate::Result;
use crate::graph::{Kind, Node, Operation};
use cranelift_codegen::ir::{self, BlockArg};
use powerlift_isa::mir::{NONE, Span};
use powerlift_isa::types::{I64, I128};

/// The edges into a block that have been read.
#[derive(Clone, Copy)]
pub(super) struct Arrivals {
    pub(super) latest: u32,
    /// The block that the latest leaves.
    pub(super) from: u32,
    count: u32,
}

impl Arrivals {
    pub(super) const NONE: Self = Self {
        latest: NONE,
        from: NONE,
        count: 0,
    };
}

impl Reader<'_> {
    pub(super) fn add_parameters(&mut self, block: ir::Block) -> Result<Span> {
        let (start, values) = (self.graph.next(), self.dfg.block_params(block));
        let mut has_pairs = false;
        for &value in values {
            let ty = self.type_of(value)?;
            let parameter = Operation::new(Kind::Parameter, if ty == I128 { I64 } else { ty }, &[]);
            let node = self.graph.push(parameter);
            self.define(value, node);
            if ty == I128 {
                self.graph.push(parameter);
                has_pairs = true;
            } else if let Some(source) = self.sole_source(self.block, start, node) {
                self.define(value, source);
            }
        }
        let end = self.graph.next();
        for &value in values
            .iter()
            .filter(|&&value| has_pairs && self.dfg.value_type(value) == I128)
        {
            let low = self.node(value);
            let pair = self.graph.iconcat(I128, low, Node(low.0 + 1));
            self.define(value, pair);
        }
        Ok(Span { start, end })
    }

    /// The one value, other than itself, that all of a block's edges give to a parameter.
    fn sole_source(&mut self, block: usize, first: u32, parameter: Node) -> Option<Node> {
        let Arrivals {
            latest: mut edge,
            count,
            ..
        } = self.tables.arrivals[block];
        if count != self.graph.function.blocks[block].predecessors {
            return None;
        }
        let mut source = None;
        while edge != NONE {
            let at = self.graph.function.edges[edge as usize].arguments.start + parameter.0 - first;
            let argument = self.graph.original(self.graph.arguments[at as usize]);
            if argument != parameter && *source.get_or_insert(argument) != argument {
                return None;
            }
            edge = self.tables.earlier_arrivals[edge as usize];
        }
        source
    }

    /// Looks again at the parameters of the loops that end with this block.
    pub(super) fn close_loops(&mut self) {
        let mut around = self.graph.function.blocks[self.block].in_loop;
        while let Some(&cycle) = self.graph.function.loops.get(around as usize)
            && cycle.blocks.end as usize == self.block + 1
        {
            let header = cycle.blocks.start as usize;
            let Span { start, end } = self.graph.blocks[header].parameters;
            for parameter in (start..end).map(Node) {
                if let Some(source) = self.sole_source(header, start, parameter) {
                    let operation = &mut self.graph[parameter].operation;
                    (operation.kind, operation.operands[0]) = (Kind::Same, source);
                }
            }
            around = cycle.parent;
        }
    }

    /// The parameters of a block with one way in are that edge's arguments.
    pub(super) fn inherit_parameters(&mut self, block: ir::Block, edge: usize) {
        let arguments = std::mem::take(&mut self.graph.function.edges[edge].arguments);
        for (&value, at) in self.dfg.block_params(block).iter().zip(arguments.range()) {
            self.define(value, self.graph.arguments[at]);
        }
    }

    pub(super) fn read_arguments(&mut self, edge: usize) {
        let to = self.graph.function.edges[edge].to as usize;
        let arrivals = &mut self.tables.arrivals[to];
        self.tables.earlier_arrivals[edge] = arrivals.latest;
        *arrivals = Arrivals {
            latest: edge as u32,
            from: self.block as u32,
            count: arrivals.count + 1,
        };
        let Some(call) = self.tables.plan.calls[edge] else {
            return;
        };
        let is_join = self.graph.function.blocks[to].predecessors > 1;
        let start = self.graph.arguments.len();
        for argument in call.args(&self.dfg.value_lists) {
            let node = match argument {
                BlockArg::Value(value) => self.node(value),
                BlockArg::TryCallRet(index) | BlockArg::TryCallExn(index) => {
                    self.graph.results[index as usize]
                }
            };
            let operation = self.graph[node].operation;
            let parts = if is_join && operation.ty == I128 {
                &operation.operands[..2]
            } else {
                &[node]
            };
            for &part in parts {
                self.graph[part].uses += u32::from(is_join);
                self.graph.arguments.push(part);
            }
        }
        self.graph.function.edges[edge].arguments = Span::since(start, &self.graph.arguments);
    }
}
