//! The shape of the machine function: its blocks in order, their edges, loops and frequencies.

mod frequency;
mod loops;

use cranelift_codegen::ir::{self, BlockCall, InstructionData, Opcode, ValueDef};
use powerlift_isa::mir::{self, NONE, Span};

/// How many empty blocks one edge skips. A longer chain is shortened from each link.
const THREADING_LIMIT: usize = 16;

/// What a block of the machine function stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Source(ir::Block),
    /// Runs once before a loop.
    Preheader,
    /// Takes the results of this `try_call`.
    Resume(ir::Inst),
    /// Takes the payloads of an exception from this `try_call`.
    Handler(ir::Inst),
}

/// A block, in the order of discovery.
#[derive(Clone, Copy)]
struct Found {
    role: Role,
    edges: Span,
    table: Span,
    is_cold: bool,
    /// Its place in reverse postorder, and then in the function.
    position: u32,
}

#[derive(Clone, Copy)]
struct FoundEdge {
    to: u32,
    /// What gives its arguments.
    call: Option<BlockCall>,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// For each block of the machine function.
    pub(crate) roles: Vec<Role>,
    /// For each of its edges, what gives the arguments.
    pub(crate) calls: Vec<Option<BlockCall>>,
    found: Vec<Found>,
    edges: Vec<FoundEdge>,
    /// For each CLIF block, its index in `found` and the latest edge to it.
    seen: Vec<(u32, u32)>,
    /// The path of the depth-first search: blocks, and the edges that each has left.
    path: Vec<(u32, Span)>,
    /// Indices of `found`, in reverse postorder and then in the final order.
    order: Vec<u32>,
    forest: loops::Forest,
    exits: Vec<u32>,
}

impl Plan {
    /// Gives `function` its blocks, edges and loops.
    pub(crate) fn make(
        &mut self,
        source: &ir::Function,
        entry: ir::Block,
        function: &mut mir::Function,
    ) {
        let has_cycles = self.search(source, entry, function);
        if has_cycles {
            self.gather_loops(function);
        }
        self.roles.clear();
        self.calls.clear();
        for (position, &index) in self.order.iter().enumerate() {
            let found = &self.found[index as usize];
            let first_edge = function.edges.len();
            for edge in &self.edges[found.edges] {
                let to = self.found[edge.to as usize].position;
                function.edges.push(mir::Edge {
                    to,
                    ..Default::default()
                });
                self.calls.push(edge.call);
            }
            self.roles.push(found.role);
            function.blocks.push(mir::Block {
                edges: Span::since(first_edge, &function.edges),
                table: found.table,
                in_loop: if function.loops.is_empty() {
                    NONE
                } else {
                    self.forest.loop_at[position]
                },
                is_cold: found.is_cold,
                ..Default::default()
            });
        }
        frequency::estimate(function, &mut self.exits);
    }

    /// Finds the reachable blocks in reverse postorder, and returns whether an edge goes back.
    fn search(
        &mut self,
        source: &ir::Function,
        entry: ir::Block,
        function: &mut mir::Function,
    ) -> bool {
        const UNVISITED: u32 = NONE;
        const ON_PATH: u32 = NONE - 1;
        self.found.clear();
        self.edges.clear();
        self.order.clear();
        self.seen.clear();
        self.seen.resize(source.dfg.num_blocks(), (NONE, NONE));
        let mut has_cycles = false;
        let mut next = Some(self.find(entry));
        loop {
            if let Some(index) = next {
                match self.found[index as usize].position {
                    UNVISITED => {
                        self.found[index as usize].position = ON_PATH;
                        let edges = self.expand(source, index, function);
                        self.path.push((index, edges));
                    }
                    position => has_cycles |= position == ON_PATH,
                }
            }
            next = match self.path.last_mut() {
                None => break,
                Some(&mut (index, left)) if left.is_empty() => {
                    self.path.pop();
                    self.found[index as usize].position = 0;
                    self.order.push(index);
                    None
                }
                // From the last, so that the first successor comes first in the order.
                Some((_, left)) => {
                    left.end -= 1;
                    Some(self.edges[left.end as usize].to)
                }
            };
        }
        self.order.reverse();
        self.number();
        has_cycles
    }

    fn number(&mut self) {
        for (position, &index) in self.order.iter().enumerate() {
            self.found[index as usize].position = position as u32;
        }
    }

    fn add(&mut self, role: Role) -> u32 {
        self.found.push(Found {
            role,
            edges: Span::default(),
            table: Span::default(),
            is_cold: matches!(role, Role::Handler(_)),
            position: NONE,
        });
        self.found.len() as u32 - 1
    }

    #[inline]
    fn find(&mut self, block: ir::Block) -> u32 {
        if self.seen[block.as_u32() as usize].0 == NONE {
            self.seen[block.as_u32() as usize].0 = self.add(Role::Source(block));
        }
        self.seen[block.as_u32() as usize].0
    }

    /// Finds a block's edges.
    fn expand(&mut self, source: &ir::Function, index: u32, function: &mut mir::Function) -> Span {
        if let Role::Source(block) = self.found[index as usize].role {
            let last = source
                .layout
                .last_inst(block)
                .expect("a block has a terminator");
            let (first_entry, data) = (function.table_entries.len(), &source.dfg.insts[last]);
            let edges = self.add_edges(source, last, data, function);
            let found = &mut self.found[index as usize];
            found.edges = edges;
            found.table = Span::since(first_entry, &function.table_entries);
            found.is_cold = source.layout.is_cold(block) || data.opcode() == Opcode::Trap;
        }
        self.found[index as usize].edges
    }

    fn add_edges(
        &mut self,
        source: &ir::Function,
        inst: ir::Inst,
        data: &InstructionData,
        function: &mut mir::Function,
    ) -> Span {
        let dfg = &source.dfg;
        let mut first = self.edges.len();
        match *data {
            InstructionData::Jump { destination, .. } => self.add_edge(source, destination),
            InstructionData::Brif { arg, blocks, .. } => match constant_of(dfg, arg) {
                Some(condition) => self.add_edge(source, blocks[usize::from(condition == 0)]),
                None => blocks
                    .into_iter()
                    .for_each(|call| self.add_edge(source, call)),
            },
            InstructionData::BranchTable { table, .. } => {
                for &call in dfg.jump_tables[table].all_branches() {
                    let (call, block) = thread(source, call);
                    let target = block.as_u32() as usize;
                    let latest = self.seen[target].1 as usize;
                    let is_same = |earlier: BlockCall| {
                        earlier
                            .args(&dfg.value_lists)
                            .eq(call.args(&dfg.value_lists))
                    };
                    if !(latest >= first
                        && self
                            .edges
                            .get(latest)
                            .and_then(|edge| edge.call)
                            .is_some_and(is_same))
                    {
                        self.seen[target].1 = self.edges.len() as u32;
                        self.add_threaded_edge((call, block));
                    }
                    function
                        .table_entries
                        .push(self.seen[target].1 - first as u32);
                }
            }
            InstructionData::TryCall { exception, .. }
            | InstructionData::TryCallIndirect { exception, .. } => {
                let calls = dfg.exception_tables[exception].all_branches();
                // The normal return is last there, and first here.
                let onward = first as u32;
                calls
                    .iter()
                    .cycle()
                    .skip(calls.len() - 1)
                    .take(calls.len())
                    .for_each(|&call| self.add_edge(source, call));
                first = self.edges.len();
                for edge in onward..first as u32 {
                    let to = self.add(if edge == onward {
                        Role::Resume(inst)
                    } else {
                        Role::Handler(inst)
                    });
                    self.found[to as usize].edges = Span {
                        start: edge,
                        end: edge + 1,
                    };
                    self.edges.push(FoundEdge { to, call: None });
                }
            }
            _ => {}
        }
        Span::since(first, &self.edges)
    }

    fn add_edge(&mut self, source: &ir::Function, call: BlockCall) {
        self.add_threaded_edge(thread(source, call));
    }

    fn add_threaded_edge(&mut self, (call, block): (BlockCall, ir::Block)) {
        let to = self.find(block);
        self.edges.push(FoundEdge {
            to,
            call: Some(call),
        });
    }
}

/// Follows `call` through blocks that only jump, and also returns where it ends.
#[inline]
fn thread(source: &ir::Function, mut call: BlockCall) -> (BlockCall, ir::Block) {
    let (dfg, layout) = (&source.dfg, &source.layout);
    let mut block = call.block(&dfg.value_lists);
    for _ in 0..THREADING_LIMIT {
        match layout.first_inst(block).map(|first| &dfg.insts[first]) {
            Some(&InstructionData::Jump { destination, .. })
                if call.len(&dfg.value_lists) == 0 && !layout.is_cold(block) =>
            {
                (call, block) = (destination, destination.block(&dfg.value_lists));
            }
            _ => break,
        }
    }
    (call, block)
}

#[inline]
fn constant_of(dfg: &ir::DataFlowGraph, value: ir::Value) -> Option<i64> {
    match dfg.value_def(value) {
        ValueDef::Result(inst, _) => match dfg.insts[inst] {
            InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
            _ => None,
        },
        _ => None,
    }
}
