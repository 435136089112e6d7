//! Reads CLIF into the graph, block by block in the plan's order.

mod calls;
mod instructions;
mod parameters;

use crate::graph::{Area, BlockNodes, Graph, Kind, Marshal, Node, Operation};
use crate::plan::{Plan, Role};
use crate::{MAX_FRAME_SIZE, Result, Scope, refuse};
use cranelift_codegen::ir::{self, Value};
use parameters::Arrivals;
use powerlift_isa::mir::{NONE, Span};
use powerlift_isa::types::{I64, byte_count, fixed};
use powerlift_isa::{Origin, Type};

/// The reader's memory.
#[derive(Default)]
pub(crate) struct Tables {
    plan: Plan,
    /// The node of each CLIF value.
    pub(crate) values: Vec<Node>,
    /// The offset of each sized stack slot, and then of each dynamic one.
    slots: Vec<i64>,
    arrivals: Vec<Arrivals>,
    /// For each edge, the one before it into the same block.
    earlier_arrivals: Vec<u32>,
    /// The nodes of a call's arguments.
    arguments: Vec<Node>,
    /// The return area of each `try_call`, by the block that resumes after it.
    return_areas: Vec<(u32, Node)>,
    /// The machine block of each CLIF block, if the function asks for a handler's address.
    positions: Vec<u32>,
}

struct Reader<'a> {
    tables: &'a mut Tables,
    graph: &'a mut Graph,
    source: &'a ir::Function,
    dfg: &'a ir::DataFlowGraph,
    scope: Scope<'a>,
    /// The block being read.
    block: usize,
    /// Where the function's own results go, once its entry has been read.
    own_results: Option<(Marshal<'a>, Node)>,
}

pub(crate) fn read(
    tables: &mut Tables,
    graph: &mut Graph,
    source: &ir::Function,
    scope: Scope<'_>,
) -> Result<()> {
    let Some(entry) = source.layout.entry_block() else {
        return refuse(Origin::NONE, "it has no blocks");
    };
    graph.clear();
    graph.clear_layouts();
    graph.nodes.reserve(source.dfg.num_insts());
    tables.plan.make(source, entry, &mut graph.function);
    tables.values.clear();
    tables.values.resize(source.dfg.num_values(), Node::NONE);
    tables.arrivals.clear();
    (tables.arrivals).resize(graph.function.blocks.len(), Arrivals::NONE);
    (tables.earlier_arrivals).resize(graph.function.edges.len(), NONE);
    tables.slots.clear();
    tables.return_areas.clear();
    tables.positions.clear();
    let mut reader = Reader {
        tables,
        graph,
        source,
        dfg: &source.dfg,
        scope,
        block: 0,
        own_results: None,
    };
    for block in 0..reader.graph.function.blocks.len() {
        reader.block = block;
        reader.read_block()?;
    }
    let declared = source
        .sized_stack_slots
        .values()
        .map(|slot| u64::from(slot.size));
    if graph.slots_size.max(declared.sum()) + graph.outgoing_size > MAX_FRAME_SIZE {
        return refuse(Origin::NONE, "its frame would pass the limit of 1 GiB");
    }
    Ok(())
}

impl Reader<'_> {
    /// The offset of the slot of that number. Slots take room only once something names one.
    fn slot_offset(&mut self, number: usize) -> i64 {
        if self.tables.slots.is_empty() {
            self.place_slots();
        }
        self.tables.slots[number]
    }

    /// CLIF written for Cranelift may count on their order, and on each starting a word.
    fn place_slots(&mut self) {
        for slot in self.source.sized_stack_slots.values() {
            // The stack is aligned to 16 bytes. A slot that wants more has room to round its address up.
            let alignment = 1_u64 << slot.align_shift.clamp(3, 40);
            let size = u64::from(slot.size) + alignment.saturating_sub(16);
            self.tables.slots.push(self.graph.new_slot(size, alignment));
        }
        for _ in self.source.dynamic_stack_slots.values() {
            self.tables.slots.push(self.graph.new_slot(16, 16));
        }
    }

    fn slot_address(&mut self, slot: ir::StackSlot, offset: i64) -> Node {
        let start = self.slot_offset(slot.as_u32() as usize);
        let alignment = 1_i64 << self.source.sized_stack_slots[slot].align_shift.min(40);
        if alignment <= 16 {
            return self.graph.stack_addr(I64, Area::SLOTS, start + offset);
        }
        let (last, mask) = (
            self.graph
                .stack_addr(I64, Area::SLOTS, start + alignment - 16),
            self.graph.number(I64, -alignment),
        );
        let aligned = self.graph.band(I64, last, mask);
        self.graph.offset_by(aligned, offset)
    }

    #[inline]
    fn node(&mut self, value: Value) -> Node {
        match self.tables.values[value.as_u32() as usize] {
            Node::NONE => self.node_of_alias(value),
            node => node,
        }
    }

    #[inline(never)]
    fn node_of_alias(&mut self, value: Value) -> Node {
        let node = self.tables.values[self.dfg.resolve_aliases(value).as_u32() as usize];
        self.define(value, node);
        node
    }

    #[inline]
    fn define(&mut self, value: Value, node: Node) {
        self.tables.values[value.as_u32() as usize] = node;
    }

    #[inline]
    fn type_of(&self, value: Value) -> Result<Type> {
        let ty = self.dfg.value_type(value);
        if ty.index() <= ir::types::F128.index() {
            Ok(ty)
        } else {
            self.vector_type(ty)
        }
    }

    fn vector_type(&self, ty: Type) -> Result<Type> {
        match byte_count(fixed(ty)) {
            ..=16 => Ok(fixed(ty)),
            _ => refuse(
                self.graph.origin,
                format!("{ty} is wider than the 128 bits of a vector register"),
            ),
        }
    }

    fn read_block(&mut self) -> Result<()> {
        let block = self.graph.function.blocks[self.block];
        let Arrivals {
            latest: edge, from, ..
        } = self.tables.arrivals[self.block];
        if block.predecessors != 1 || from as usize + 1 != self.block {
            self.graph.reusable_from = self.graph.next();
        }
        let role = self.tables.plan.roles[self.block];
        let first = self.graph.next();
        let mut parameters = Span {
            start: first,
            end: first,
        };
        self.graph.origin = Origin::NONE;
        self.graph.results.clear();
        match role {
            Role::Source(source) => {
                if self.block == 0 {
                    self.read_entry(source)?;
                } else if block.predecessors == 1 {
                    self.inherit_parameters(source, edge as usize);
                } else {
                    parameters = self.add_parameters(source)?;
                }
                self.read_instructions(source)?;
            }
            Role::Preheader => {}
            Role::Resume(call) => self.read_resume(call)?,
            Role::Handler(call) => self.read_handler(call),
        }
        if !matches!(role, Role::Source(_)) {
            self.graph.push(Operation::new(Kind::Jump, I64, &[]));
        }
        let body = Span {
            start: parameters.end,
            end: self.graph.next(),
        };
        self.graph.blocks.push(BlockNodes {
            parameters,
            body,
            ..Default::default()
        });
        block
            .edges
            .range()
            .for_each(|edge| self.read_arguments(edge));
        self.close_loops();
        Ok(())
    }
}
