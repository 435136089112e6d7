//! The function as nodes in one vector, in the order that they run.
//!
//! Making a node applies the `simplify` rules, and reuses an equal node where one is at hand.

mod bulk;
mod calls;
pub(crate) mod lanes;
mod node;
mod rules;
pub(crate) mod shuffle;
pub(crate) mod terms;

pub(crate) use bulk::{COPY_CHUNK, FILL_CHUNK};
pub(crate) use calls::{Bound, Marshal, Outgoing};
pub(crate) use node::{Area, Kind, Node, NodeData, Operation};

use powerlift_isa::mir::{self, Span, SymbolUse};
use powerlift_isa::types::{I64, I128};
use powerlift_isa::{Origin, Part, PhysReg, Reg, Target, Type};
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};

const RECENT: usize = 1 << 10;

/// The nodes of a block.
#[derive(Clone, Copy, Default)]
pub(crate) struct BlockNodes {
    pub(crate) parameters: Span,
    pub(crate) body: Span,
    /// More parameters, and nodes that go before the terminator, from the rewriting of loops.
    pub(crate) added_parameters: Span,
    pub(crate) added: Span,
}

impl BlockNodes {
    #[inline]
    pub(crate) fn all_parameters(&self) -> impl Iterator<Item = Node> + use<> {
        let numbers = |span: Span| span.start..span.end;
        (numbers(self.parameters).chain(numbers(self.added_parameters))).map(Node)
    }
}

pub(crate) struct Graph {
    pub(crate) target: Target,
    /// The machine function, of which all but the instructions are known before selection.
    pub(crate) function: mir::Function,
    pub(crate) nodes: Vec<NodeData>,
    pub(crate) blocks: Vec<BlockNodes>,
    /// What the edges' arguments index until they are selected.
    pub(crate) arguments: Vec<Node>,
    /// What `bound` nodes index, and the operands and result registers that those index.
    pub(crate) bounds: Vec<Bound>,
    pub(crate) operands: Vec<(Node, PhysReg)>,
    pub(crate) result_registers: Vec<PhysReg>,
    /// Where the nodes being made come from.
    pub(crate) origin: Origin,
    /// Nodes from this one on have run by the time a new one does, and are worth reusing.
    pub(crate) reusable_from: u32,
    /// The latest node with each hash. One that an earlier function left matches nothing.
    recent: Box<[Node; RECENT]>,
    wide_constants: Vec<u128>,
    wide_indices: FxHashMap<u128, u32>,
    symbol_indices: FxHashMap<powerlift_isa::Symbol, u32>,
    pub(crate) outgoing_size: u64,
    pub(crate) slots_size: u64,
    /// Room for a signature's parts and a call's results.
    parts: Vec<Part>,
    pub(crate) results: Vec<Node>,
    pub(crate) trace: Option<Vec<(u16, Origin)>>,
}

impl Index<Node> for Graph {
    type Output = NodeData;

    #[inline]
    fn index(&self, node: Node) -> &NodeData {
        &self.nodes[node.0 as usize]
    }
}

impl IndexMut<Node> for Graph {
    #[inline]
    fn index_mut(&mut self, node: Node) -> &mut NodeData {
        &mut self.nodes[node.0 as usize]
    }
}

impl Graph {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            function: Default::default(),
            nodes: Vec::new(),
            blocks: Vec::new(),
            arguments: Vec::new(),
            bounds: Vec::new(),
            operands: Vec::new(),
            result_registers: Vec::new(),
            origin: Origin::NONE,
            reusable_from: 0,
            recent: Box::new([Node::NONE; RECENT]),
            wide_constants: Vec::new(),
            wide_indices: Default::default(),
            symbol_indices: Default::default(),
            outgoing_size: 0,
            slots_size: 0,
            parts: Vec::new(),
            results: Vec::new(),
            trace: None,
        }
    }

    pub(crate) fn clear(&mut self) {
        self.function.clear();
        self.nodes.clear();
        self.blocks.clear();
        self.arguments.clear();
        self.bounds.clear();
        self.operands.clear();
        self.result_registers.clear();
        self.wide_constants.clear();
        self.wide_indices.clear();
        self.symbol_indices.clear();
        self.trace.iter_mut().for_each(Vec::clear);
        (self.origin, self.reusable_from) = (Origin::NONE, 0);
        (self.outgoing_size, self.slots_size) = (0, 0);
        // What unused operands name, so that a rule can look at them.
        self.push(Operation::new(Kind::Nop, I64, &[]));
    }

    /// The number that the next node will have.
    #[inline]
    pub(crate) fn next(&self) -> u32 {
        self.nodes.len() as u32
    }

    /// Adds a node as it is.
    #[inline]
    pub(crate) fn push(&mut self, operation: Operation) -> Node {
        self.nodes.push(NodeData {
            operation,
            origin: self.origin,
            uses: 0,
            reg: Reg::UNUSED,
        });
        Node(self.next() - 1)
    }

    /// A node that does what `operation` says.
    #[inline(always)]
    pub(crate) fn make(&mut self, operation: Operation) -> Node {
        let Operation {
            kind,
            detail,
            ty,
            operands: [x, y, z],
            number,
        } = operation;
        self.make_of_parts((kind, detail), ty, (x, y), z, number)
    }

    /// The parts travel in registers. To copy a record that was just built would stall the processor.
    #[inline(never)]
    fn make_of_parts(
        &mut self,
        (kind, detail): (Kind, u8),
        ty: Type,
        (x, y): (Node, Node),
        z: Node,
        number: i64,
    ) -> Node {
        self.make_inline(Operation {
            kind,
            detail,
            ty,
            operands: [x, y, z],
            number,
        })
    }

    /// The same for the commonest callers, where much of it folds away.
    #[inline(always)]
    pub(crate) fn make_inline(&mut self, mut operation: Operation) -> Node {
        let kind = operation.kind;
        if kind.is_constant() {
            return self.make_constant(operation);
        } else if kind.is_commutative() {
            let [x, y, z] = operation.operands;
            let rank = |operand: Node| self.kind_of(operand).traits().rank;
            operation.operands = if rank(x) > rank(y) {
                [y, x, z]
            } else {
                [x, y, z]
            };
        } else if matches!(kind, Kind::Load | Kind::Store) {
            self.fold_offset(&mut operation);
        }
        let mut slot = None;
        if operation.ty != I128 && (kind.traits().is_shared || operation.is_readonly_load()) {
            let recent = self.recent[*slot.insert(operation.hash() % RECENT)];
            if recent.0 >= self.reusable_from && self.does(recent, &operation) {
                return recent;
            }
        }

        let node = self.push(operation);
        if let Some(simpler) = rules::constructor_simplify(self, node) {
            self.withdraw(node);
            return simpler;
        }
        let nodes = &mut self.nodes[..];
        for operand in operation.operands {
            if operand != Node::NONE {
                nodes[operand.0 as usize].uses += 1;
            }
        }
        if let Some(slot) = slot {
            self.recent[slot] = node;
        } else if operation.ty == I128 {
            return self.pair_up(node);
        }
        node
    }

    /// Moves a constant from an access's address to its offset. A rule would make most accesses twice.
    #[inline(always)]
    fn fold_offset(&self, access: &mut Operation) {
        let address = &mut access.operands[usize::from(access.kind == Kind::Store)];
        if let (_, Kind::Iadd, base, addend, _) = self.parts(*address)
            && let Some(addend) = self.signed_constant(addend)
            && let Some(offset) = terms::number::fits_i32(addend.wrapping_add(access.number))
        {
            (*address, access.number) = (base, offset);
        }
    }

    #[inline]
    fn withdraw(&mut self, node: Node) {
        if node.0 + 1 == self.next() {
            self.nodes.pop();
        } else {
            self[node].operation.kind = Kind::Nop;
        }
    }

    /// Gives an operation on i128 a node for each half of its result.
    #[cold]
    fn pair_up(&mut self, node: Node) -> Node {
        if matches!(
            self.kind_of(node),
            Kind::Iconcat | Kind::Store | Kind::AtomicStore
        ) {
            return node;
        }
        let [low, high] = [(); 2].map(|()| self.push(Operation::new(Kind::Result, I64, &[])));
        self.iconcat(I128, low, high)
    }

    #[inline(always)]
    fn does(&self, node: Node, operation: &Operation) -> bool {
        (self.nodes.get(node.0 as usize)).is_some_and(|data| data.operation == *operation)
    }

    /// A constant is made again for each use, so any equal node will do.
    #[inline(always)]
    pub(crate) fn make_constant(&mut self, operation: Operation) -> Node {
        let slot = operation.hash() % RECENT;
        if !self.does(self.recent[slot], &operation) {
            self.recent[slot] = self.push(operation);
        }
        self.recent[slot]
    }

    /// What a node stands for, which is itself unless it is a `same`.
    #[inline]
    pub(crate) fn original(&mut self, mut node: Node) -> Node {
        while let (_, Kind::Same, source, ..) = self.parts(node) {
            // Halving the path keeps a deep nest of loops from making this quadratic.
            if let (_, Kind::Same, further, ..) = self.parts(source) {
                self[node].operation.operands[0] = further;
            }
            node = self[node].operation.operands[0];
        }
        node
    }

    /// Runs `make` with the nodes that it adds trapping as `code` says.
    #[inline]
    pub(crate) fn trapping<T>(
        &mut self,
        code: Option<cranelift_codegen::ir::TrapCode>,
        make: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.origin;
        self.origin = outer.with_trap(code);
        let made = make(self);
        self.origin = outer;
        made
    }

    /// The same in simpler nodes, which are all new.
    pub(crate) fn expand(&mut self, node: Node) -> Option<Node> {
        (self.origin, self.reusable_from) = (self[node].origin, self.next());
        rules::constructor_expand(self, node)
    }

    /// A machine integer that is zero just when `node` is.
    #[inline]
    pub(crate) fn truth(&mut self, node: Node) -> Node {
        rules::constructor_truth(self, node)
    }

    /// The offset of a new stack slot, which is aligned to its size up to 16 bytes.
    pub(crate) fn new_slot(&mut self, size: u64, alignment: u64) -> i64 {
        let offset = self
            .slots_size
            .next_multiple_of(size.next_power_of_two().max(alignment).min(16));
        self.slots_size = offset + size.max(1);
        offset as i64
    }

    /// The address of a new stack slot.
    pub(crate) fn temporary_slot(&mut self, size: i64) -> Node {
        let offset = self.new_slot(size as u64, 8);
        self.stack_addr(I64, Area::SLOTS, offset)
    }

    pub(crate) fn const128(&mut self, ty: Type, bits: u128) -> Node {
        let index = *self.wide_indices.entry(bits).or_insert_with(|| {
            self.wide_constants.push(bits);
            self.wide_constants.len() as u32 - 1
        });
        self.vconst(ty, index.into())
    }

    pub(crate) fn address_of(&mut self, used: SymbolUse) -> Node {
        let index = *self.symbol_indices.entry(used.symbol).or_insert_with(|| {
            self.function.symbols.push(used);
            self.function.symbols.len() as u32 - 1
        });
        self.symbol(I64, index.into())
    }

    #[inline]
    pub(crate) fn fired(&mut self, rule: u16) {
        if let Some(trace) = &mut self.trace {
            trace.push((rule, self.origin));
        }
    }
}
