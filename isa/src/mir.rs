//! The machine IR: a function in SSA form, in flat vectors that are reused.

use crate::{Inst, PhysReg, Reg, RegSet, Symbol, Width};
use cranelift_codegen::ir::{ExceptionTag, Type};
use cranelift_codegen::isa::CallConv;
use std::fmt;
use std::ops::{Index, IndexMut, Range};

/// A run of elements in one of a function's vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first.
    pub start: u32,
    /// The one after the last.
    pub end: u32,
}

impl Span {
    /// The elements from `start` to the end of `all`.
    #[inline]
    pub fn since<T>(start: usize, all: &[T]) -> Self {
        Self {
            start: start as u32,
            end: all.len() as u32,
        }
    }

    /// Its indices.
    #[inline]
    pub const fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// How many elements it has.
    #[inline]
    pub const fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    /// Whether it has none.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.start == self.end
    }
}

impl<T> Index<Span> for Vec<T> {
    type Output = [T];

    #[inline]
    fn index(&self, span: Span) -> &[T] {
        &self[span.range()]
    }
}

impl<T> IndexMut<Span> for Vec<T> {
    #[inline]
    fn index_mut(&mut self, span: Span) -> &mut [T] {
        &mut self[span.range()]
    }
}

/// The index that stands for no block and no loop.
pub const NONE: u32 = u32::MAX;

/// A function of machine instructions.
///
/// Blocks are in reverse postorder, with each loop's together. Virtual registers are numbered in
/// the order of their definitions.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Every instruction, block after block.
    pub insts: Vec<Inst>,
    /// The blocks. No edge goes to the first.
    pub blocks: Vec<Block>,
    /// The edges, block after block.
    pub edges: Vec<Edge>,
    /// What [`Edge::arguments`] indexes.
    pub arguments: Vec<Reg>,
    /// The natural loops, each after the one around it.
    pub loops: Vec<Loop>,
    /// Whether some cycle is not a natural loop.
    pub is_irreducible: bool,
    /// The width of each register, physical ones included.
    pub widths: Vec<Width>,
    /// The operands of instructions that [bind](crate::Effects::BINDS).
    pub bindings: Vec<Binding>,
    /// What a [`Binding`] indexes.
    pub bound: Vec<(Reg, PhysReg)>,
    /// What [`Binding::call`] indexes.
    pub calls: Vec<Call>,
    /// What [`Call::handlers`] indexes.
    pub handlers: Vec<Handler>,
    /// What [`Call::stack_map`] indexes: types, and offsets from the stack pointer.
    pub stack_maps: Vec<(Type, u32)>,
    /// The edge that each entry of a jump table takes, counted within the block. The default is first.
    pub table_entries: Vec<u32>,
    /// The symbols whose addresses are taken.
    pub symbols: Vec<SymbolUse>,
    /// The constants that are loaded from memory.
    pub pool: Vec<u128>,
    /// How many local labels there are.
    pub labels: u32,
    /// The offsets of the chain of loads that ends in the stack limit.
    pub stack_limit_loads: Vec<i32>,
    /// What the frame must provide.
    pub frame: FrameNeeds,
}

/// A basic block.
///
/// One with two edges ends in a conditional branch, which takes the first. One that ends in a call
/// returns along its first edge, and each of the others leads to a handler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    /// Its instructions, of which there is at least one.
    pub insts: Span,
    /// The numbers of its parameters' registers. Those of its other definitions follow.
    pub parameters: Span,
    /// Its outgoing edges.
    pub edges: Span,
    /// Its jump table's entries.
    pub table: Span,
    /// The innermost loop that holds it.
    pub in_loop: u32,
    /// How many edges come in.
    pub predecessors: u32,
    /// An estimate of how often it runs for each call of the function.
    pub frequency: f32,
    /// Whether it belongs out of line.
    pub is_cold: bool,
}

/// A way from one block to another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edge {
    /// The block that it leads to.
    pub to: u32,
    /// The values of that block's parameters.
    pub arguments: Span,
    /// An estimate of how often it is taken for each call of the function.
    pub frequency: f32,
}

/// A natural loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loop {
    /// Its blocks, of which the first is the header.
    pub blocks: Span,
    /// The loop around it.
    pub parent: u32,
    /// Whether the block before its header runs just once each time it is entered.
    pub has_preheader: bool,
    /// How deeply loops nest inside it: 0 if it is innermost.
    pub height: u32,
}

/// Values that must be in, or arrive in, certain registers.
///
/// No move is put between instructions without virtual operands. So code between two bindings can
/// use the registers that the first clobbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Binding {
    /// What is read.
    pub uses: Span,
    /// What is then defined.
    pub defs: Span,
    /// What is overwritten.
    pub clobbers: Clobbers,
    /// The call, if it is one.
    pub call: u32,
}

/// The registers that something overwrites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clobbers {
    /// Those that lose everything.
    pub whole: RegSet,
    /// Those that keep a float but not a vector.
    pub upper_half: RegSet,
}

impl Clobbers {
    /// Those that do not keep a value of `width`.
    #[inline]
    pub fn of(&self, width: Width) -> RegSet {
        match width {
            Width::Vector => self.whole | self.upper_half,
            _ => self.whole,
        }
    }
}

/// A call or tail call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// What is called.
    pub callee: Callee,
    /// Its convention.
    pub convention: CallConv,
    /// The bytes that the callee takes off the stack.
    pub popped: u32,
    /// Whether the embedder may replace it with no-ops.
    pub is_patchable: bool,
    /// Its exception table.
    pub handlers: Span,
    /// The references that are live across it.
    pub stack_map: Span,
}

/// What a call goes to.
#[derive(Clone, Copy, Debug)]
pub enum Callee {
    /// A function by name.
    Direct(SymbolUse),
    /// The address in [`Abi::callee`](crate::Abi::callee).
    Indirect,
    /// What finds this thread's copy of a variable.
    ThreadLocal(SymbolUse),
}

/// A reference to a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SymbolUse {
    /// The symbol.
    pub symbol: Symbol,
    /// Where it is defined.
    pub binding: crate::Binding,
}

/// An entry of an exception table.
#[derive(Clone, Copy, Debug)]
pub enum Handler {
    /// Exceptions with this tag, or all, take this edge of the block.
    Catch(Option<ExceptionTag>, u32),
    /// The tags that follow belong to the context at this offset from the stack pointer.
    Context(u32),
}

/// What a function's instructions need of its frame.
#[derive(Clone, Copy, Debug)]
pub struct FrameNeeds {
    /// The function's own convention.
    pub convention: CallConv,
    /// The bytes above the stack pointer for outgoing arguments and stack slots, or 0.
    pub fixed_size: u32,
    /// The bytes that the function takes off the stack when it leaves.
    pub popped: u32,
    /// Whether it reads the frame or stack pointer or its return address.
    pub is_inspected: bool,
    /// The argument that [`Function::stack_limit_loads`] start from, if there is a stack limit.
    pub stack_limit: Option<PhysReg>,
}

impl Default for FrameNeeds {
    fn default() -> Self {
        Self {
            convention: CallConv::SystemV,
            fixed_size: 0,
            popped: 0,
            is_inspected: false,
            stack_limit: None,
        }
    }
}

impl Function {
    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.insts.clear();
        self.blocks.clear();
        self.edges.clear();
        self.arguments.clear();
        self.loops.clear();
        self.is_irreducible = false;
        self.widths.clear();
        self.widths.resize(PhysReg::COUNT, Width::Integer);
        self.bindings.clear();
        self.bound.clear();
        self.calls.clear();
        self.handlers.clear();
        self.stack_maps.clear();
        self.table_entries.clear();
        self.symbols.clear();
        self.pool.clear();
        self.labels = 0;
        self.stack_limit_loads.clear();
        self.frame = FrameNeeds::default();
    }

    /// The loop that block `index` is the header of.
    #[inline]
    pub fn loop_headed_by(&self, index: usize) -> Option<&Loop> {
        let innermost = self.loops.get(self.blocks[index].in_loop as usize)?;
        (innermost.blocks.start as usize == index).then_some(innermost)
    }

    /// The binding of `inst`, if it has one.
    #[inline]
    pub fn binding(&self, inst: &Inst) -> Option<&Binding> {
        inst.op.binds().then(|| &self.bindings[inst.index()])
    }

    /// Calls `visit` with each virtual register that `inst` reads.
    #[inline]
    pub fn for_each_use(&self, inst: &Inst, visit: impl FnMut(Reg)) {
        match self.binding(inst) {
            Some(binding) => self.bound[binding.uses].iter().map(|b| b.0).for_each(visit),
            None => (inst.uses().iter().copied().filter(|r| r.is_virtual())).for_each(visit),
        }
    }

    /// Calls `visit` with each virtual register that `inst` writes.
    #[inline]
    pub fn for_each_def(&self, inst: &Inst, visit: impl FnMut(Reg)) {
        match self.binding(inst) {
            Some(binding) => self.bound[binding.defs].iter().map(|b| b.0).for_each(visit),
            None => (inst.defs().iter().copied().filter(|r| r.is_virtual())).for_each(visit),
        }
    }

    /// The text of `inst`, with its binding.
    pub fn text_of(&self, inst: &Inst) -> String {
        let Some(binding) = self.binding(inst) else {
            return format!("{inst:?}");
        };
        let list = |span| {
            let pairs = self.bound[span as Span].iter();
            let pairs = pairs.map(|(reg, register)| format!("{reg:?} in {register:?}"));
            pairs.collect::<Vec<_>>().join(", ")
        };
        let name = inst.row().syntax.name.to_lowercase();
        format!(
            "{name} ({}) -> ({})",
            list(binding.uses),
            list(binding.defs)
        )
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, block) in self.blocks.iter().enumerate() {
            let parameters: Vec<_> = (block.parameters.start..block.parameters.end)
                .map(Reg)
                .collect();
            writeln!(f, "block{index}{parameters:?}: ; runs {}", block.frequency)?;
            for position in block.insts.range() {
                writeln!(f, "{position:6}  {}", self.text_of(&self.insts[position]))?;
            }
            for edge in &self.edges[block.edges] {
                let arguments = &self.arguments[edge.arguments];
                writeln!(f, "        -> block{}{arguments:?}", edge.to)?;
            }
        }
        Ok(())
    }
}
