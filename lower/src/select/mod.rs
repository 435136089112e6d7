//! Selects instructions for the nodes that are needed, from the last to the first.
//!
//! A node is needed if it has an effect, or if an instruction selected so far reads its register.
//! So one that every user has folded in costs nothing.

pub(crate) mod atomic;
mod fields;
mod finish;
mod flags;
mod hoist;
mod numbering;
mod terms;

pub(crate) use terms::{Flags, Pair};

use crate::graph::{Graph, Kind, Node};
use crate::induction::Abilities;
use crate::{Result, refuse};
use cranelift_codegen::ir::{self, ArgumentExtension};
use powerlift_isa::mir::{self, Binding, Span};
use powerlift_isa::types::{I128, bit_count};
use powerlift_isa::{Address, Inst, Op, Origin, PhysReg, Reg, Target, Type, Width, pseudo};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

/// A target's rules, and the little else that selection needs to know of it.
pub(crate) trait Backend: Sized {
    const LOOPS: Abilities;

    fn lower(selector: &mut Selector<Self>, node: Node) -> Option<Reg>;
    fn lower_pair(selector: &mut Selector<Self>, node: Node) -> Option<Pair>;
    fn lower_effect(selector: &mut Selector<Self>, node: Node) -> Option<()>;
    fn branch(selector: &mut Selector<Self>, condition: Node);
    fn width_of(ty: Type) -> Width;
    /// What a register holds for a constant of `ty`, whose upper bits are free to choose.
    fn whole_constant(ty: Type, value: i64) -> i64;
    fn copy(to: Reg, from: Reg) -> Inst;
    fn copy_vector(to: Reg, from: Reg) -> Inst;
    fn extension(to: Reg, from: Reg, ty: Type, is_signed: bool) -> Inst;
    /// An address for the access `op`, which cannot take this displacement.
    fn far_address(
        selector: &mut Selector<Self>,
        op: Op,
        ty: Type,
        base: Reg,
        offset: i64,
    ) -> Address;
    /// A row that does the work of `inst`, and then that of `comparison`.
    fn comparing_form(_inst: &Inst, _comparison: &Inst) -> Option<Op> {
        None
    }
    /// The bits to put in the pool for a whole vector.
    fn pooled(_target: &Target, bits: u128) -> u128 {
        bits
    }
}

/// A register, before the virtual ones are numbered in order.
#[derive(Clone, Copy)]
struct Temporary {
    /// The register that it has turned out to be, or itself.
    alias: Reg,
    /// Its number in the machine function.
    renamed: Reg,
    width: Width,
    /// Whether it stands for a node that is yet to be selected.
    is_promise: bool,
    /// It is the zero extension of this many low bits, and the sign extension of this many.
    zero_bits: u8,
    sign_bits: u8,
}

impl Temporary {
    const UNNAMED: Reg = Reg(u32::MAX);

    #[inline]
    fn new(reg: Reg, width: Width, is_promise: bool) -> Self {
        Self {
            alias: reg,
            renamed: Self::UNNAMED,
            width,
            is_promise,
            zero_bits: 64,
            sign_bits: 64,
        }
    }

    fn physical(register: PhysReg) -> Self {
        let mut own = Self::new(register.reg(), Width::Integer, false);
        own.renamed = own.alias;
        if register == PhysReg::BASE_ZERO {
            own.note_extension(0, 1);
        }
        own
    }

    #[inline]
    fn note_extension(&mut self, zero_bits: i64, sign_bits: i64) {
        self.zero_bits = zero_bits as u8;
        self.sign_bits = sign_bits.min(zero_bits + 1) as u8;
    }
}

pub(crate) struct Selector<B> {
    pub(crate) graph: Graph,
    /// The instructions so far, last first. Those of the current node are in order until it is done.
    selected: Vec<Inst>,
    temporaries: Vec<Temporary>,
    /// The registers of each block's parameters.
    parameters: Vec<Reg>,
    /// The node being selected, if it is one of the function's own.
    root: Node,
    block: usize,
    hoisted: hoist::Hoisted,
    pool_indices: rustc_hash::FxHashMap<u128, i64>,
    /// A constant that no rule could make.
    unselected: Option<Node>,
    backend: PhantomData<B>,
}

impl<B> Deref for Selector<B> {
    type Target = Graph;

    #[inline]
    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl<B> DerefMut for Selector<B> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

impl<B: Backend> Selector<B> {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            graph: Graph::new(target),
            selected: Vec::new(),
            temporaries: (0..PhysReg::COUNT as u8)
                .map(PhysReg)
                .map(Temporary::physical)
                .collect(),
            parameters: Vec::new(),
            root: Node::NONE,
            block: 0,
            hoisted: Default::default(),
            pool_indices: Default::default(),
            unselected: None,
            backend: PhantomData,
        }
    }

    pub(crate) fn select(&mut self, source: &ir::Function) -> Result<()> {
        self.selected.clear();
        self.temporaries.truncate(PhysReg::COUNT);
        self.pool_indices.clear();
        self.unselected = None;
        self.hoisted.plan(&self.graph);
        self.outgoing_size = self
            .outgoing_size
            .max(self.target.abi().frame_header.into());
        let outcome = (0..self.blocks.len())
            .rev()
            .try_for_each(|block| self.select_block(block));
        if let Some(node) = outcome.err().or(self.unselected) {
            let data = self[node];
            let what = format!(
                "{}.{}",
                data.operation.kind.traits().name,
                data.operation.ty
            );
            let text = data.origin.inst().map_or(what.clone(), |inst| {
                source.dfg.display_inst(inst).to_string()
            });
            return refuse(
                data.origin,
                format!(
                    "`{text}` is not supported on {} (no rule for {what})",
                    self.target.arch
                ),
            );
        }
        self.finish();
        Ok(())
    }

    /// Fails with a node that no rule covers.
    fn select_block(&mut self, index: usize) -> std::result::Result<(), Node> {
        self.block = index;
        self.choose_host();
        let (nodes, start) = (self.blocks[index], self.selected.len());
        let last = nodes.body.end - 1;
        self.select_terminator(Node(last))?;
        self.place_hoisted()?;
        if !nodes.added.is_empty() {
            self.select_needed(nodes.added.start..nodes.added.end)?;
        }
        self.select_needed(nodes.body.start..last)?;
        self.function.blocks[index].insts = Span::since(start, &self.selected);
        Ok(())
    }

    fn select_needed(&mut self, nodes: Range<u32>) -> std::result::Result<(), Node> {
        for node in nodes.rev().map(Node) {
            if self.is_needed(node) && !(self.hoists() && self.hoist_node(node)) {
                self.root = node;
                self.select_node(node)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn is_needed(&self, node: Node) -> bool {
        let data = &self[node];
        let kind = data.operation.kind;
        // One branch on all of these is mispredicted less often than one on each.
        let is_wanted = (data.reg != Reg::UNUSED) | data.is_effect();
        if data.operation.ty == I128 && !is_wanted {
            return !matches!(kind, Kind::Result | Kind::Iconcat | Kind::Nop)
                && (self.halves_of(node).iter()).any(|&half| self[half].reg != Reg::UNUSED);
        }
        is_wanted & (kind != Kind::Result)
    }

    fn halves_of(&self, node: Node) -> [Node; 2] {
        [Node(node.0 + 1), Node(node.0 + 2)]
    }

    fn select_terminator(&mut self, node: Node) -> std::result::Result<(), Node> {
        let start = self.selected.len();
        (self.root, self.origin) = (node, self[node].origin);
        for edge in self.function.blocks[self.block].edges.range() {
            let mir::Edge { to, arguments, .. } = self.function.edges[edge];
            if arguments.is_empty() {
                self.graph.function.edges[edge].arguments = Span::default();
                continue;
            }
            let first = self.function.arguments.len();
            let parameters = self.blocks[to as usize].all_parameters();
            for (at, parameter) in arguments.range().zip(parameters) {
                if self.is_parameter_used(parameter, to as usize) {
                    let reg = self.put_argument(self.arguments[at]);
                    self.function.arguments.push(reg);
                }
            }
            self.graph.function.edges[edge].arguments =
                Span::since(first, &self.function.arguments);
        }
        match self.parts(node) {
            (_, Kind::Jump, ..) => _ = self.emit(pseudo::jump()),
            (_, Kind::Brif, condition, ..) => B::branch(self, condition),
            (_, Kind::BrTable, index, ..) => {
                let index = self.put_in_reg(index);
                self.emit(pseudo::jump_table(index));
            }
            _ => return self.select_needed(node.0..node.0 + 1),
        }
        self.turn_around(start);
        Ok(())
    }

    /// An argument must be as wide as its parameter, with which it may share a spill slot.
    #[inline]
    fn put_argument(&mut self, node: Node) -> Reg {
        let reg = self.put_late(node);
        match B::width_of(self.type_of(node)) {
            Width::Float => self.define(Width::Float, |half| pseudo::float_half(half, reg)),
            _ => reg,
        }
    }

    /// Whether a parameter of block `index` needs its arguments.
    fn is_parameter_used(&self, parameter: Node, index: usize) -> bool {
        // The block of a back edge is selected before the users of the parameters that it feeds.
        let is_reached_backwards =
            self.function.is_irreducible || self.function.loop_headed_by(index).is_some();
        if is_reached_backwards {
            self[parameter].uses != 0 && self.kind_of(parameter) != Kind::Same
        } else {
            self[parameter].reg != Reg::UNUSED
        }
    }

    #[inline(always)]
    fn select_node(&mut self, node: Node) -> std::result::Result<(), Node> {
        let (start, first_temporary) = (self.selected.len(), self.temporaries.len());
        let (ty, kind, ..) = self.parts(node);
        self.origin = self[node].origin;
        let is_plain = ty != I128 && !kind.is_effect() && kind != Kind::GetReturnAddress;
        let outcome = match is_plain {
            true => B::lower(self, node).map(|reg| self.fulfil(node, reg, first_temporary)),
            false => self.select_other(node, first_temporary),
        };
        if outcome.is_none() {
            self.selected.truncate(start);
            return self.select_expansion(node);
        }
        self.turn_around(start);
        Ok(())
    }

    /// Puts the current node's instructions, from `start` on, last first like the rest.
    #[inline(always)]
    fn turn_around(&mut self, start: usize) {
        match &mut self.selected[start..] {
            [] | [_] => {}
            [first, second] => std::mem::swap(first, second),
            more => more.reverse(),
        }
    }

    /// Selects a node that is more than one value.
    fn select_other(&mut self, node: Node, first_temporary: usize) -> Option<()> {
        let ((ty, kind, ..), stepped) = (self.parts(node), Node(self.bits_of(node) as u32));
        match kind {
            Kind::Bound => {
                self.select_bound(node);
                Some(())
            }
            Kind::LandingPad => Some(_ = self.emit(pseudo::landing_pad())),
            Kind::GetReturnAddress => {
                let address = self.define(Width::Integer, pseudo::return_address);
                self.fulfil(node, address, first_temporary);
                Some(())
            }
            Kind::SteppingLoad => B::lower_pair(self, node).map(|(value, pointer)| {
                self.fulfil(node, value, first_temporary);
                self.fulfil(stepped, pointer, first_temporary);
            }),
            Kind::SteppingStore => B::lower(self, node).map(|pointer| {
                self.fulfil(stepped, pointer, first_temporary);
            }),
            _ if is_statement(kind) => B::lower_effect(self, node),
            _ if ty == I128 => B::lower_pair(self, node).map(|(low, high)| {
                let [first, second] = self.halves_of(node);
                self.fulfil(first, low, first_temporary);
                self.fulfil(second, high, first_temporary);
            }),
            _ => B::lower(self, node).map(|reg| self.fulfil(node, reg, first_temporary)),
        }
    }

    #[inline(never)]
    fn select_expansion(&mut self, node: Node) -> std::result::Result<(), Node> {
        let (first, start) = (self.next(), self.selected.len());
        let result = self.expand(node).ok_or(node)?;
        let last = self.next();
        let pairs = match self.parts(result) {
            _ if is_statement(self.kind_of(node)) => [(Node::NONE, result); 2],
            (I128, _, low, high, _) => [
                (self.halves_of(node)[0], low),
                (self.halves_of(node)[1], high),
            ],
            _ => [(node, result), (Node::NONE, result)],
        };
        for (promised, made) in pairs {
            if self[promised].reg != Reg::UNUSED {
                let reg = self.put_in_reg(made);
                self.fulfil(promised, reg, usize::MAX);
            }
        }
        self.turn_around(start);
        self.select_needed(first..last)
    }

    /// Makes the register that a node's users read be `reg`.
    #[inline]
    fn fulfil(&mut self, node: Node, reg: Reg, first_temporary: usize) {
        let promise = self[node].reg;
        if promise == Reg::UNUSED {
            return;
        }
        self.temporary_mut(promise).alias = reg;
        let width = self.temporary_mut(promise).width;
        let made = self.temporary_mut(reg);
        debug_assert_eq!(
            made.width == Width::Integer,
            width == Width::Integer,
            "{:?} is in the wrong bank",
            self.kind_of(node)
        );
        if !made.is_promise && reg.index() >= first_temporary {
            made.width = width;
        }
    }

    #[inline]
    fn temporary_mut(&mut self, reg: Reg) -> &mut Temporary {
        &mut self.temporaries[reg.index()]
    }

    #[inline]
    fn new_temporary(&mut self, width: Width, is_promise: bool) -> Reg {
        let reg = Reg(self.temporaries.len() as u32);
        self.temporaries
            .push(Temporary::new(reg, width, is_promise));
        reg
    }

    /// Emits the instruction that `make` builds around a new register.
    #[inline]
    pub(crate) fn define(&mut self, width: Width, make: impl FnOnce(Reg) -> Inst) -> Reg {
        let reg = self.new_temporary(width, false);
        self.emit(make(reg));
        reg
    }

    #[inline]
    pub(crate) fn emit(&mut self, mut inst: Inst) -> Flags {
        inst.origin = self.origin;
        self.selected.push(inst);
        Flags(self.selected.len() - 1)
    }

    fn select_bound(&mut self, node: Node) {
        let bound = self.bounds[self.bits_of(node) as usize];
        let first = self.function.bound.len();
        for at in bound.operands.range() {
            let (operand, register) = self.operands[at];
            let reg = self.put_late(operand);
            self.function.bound.push((reg, register));
        }
        let uses = Span::since(first, &self.function.bound);
        for (at, result) in bound.results.range().zip((node.0 + 1..).map(Node)) {
            let (reg, operation) = (self[result].reg, self[result].operation);
            if reg == Reg::UNUSED {
                continue;
            } else if operation.detail == ArgumentExtension::Uext as u8 {
                self.note_extension(reg, bit_count(operation.ty), 64);
            } else if operation.detail == ArgumentExtension::Sext as u8 {
                self.note_extension(reg, 64, bit_count(operation.ty));
            }
            let register = self.result_registers[at];
            self.function.bound.push((reg, register));
        }
        let defs = Span::since(uses.end as usize, &self.function.bound);
        self.emit_binding(
            bound.op,
            Binding {
                uses,
                defs,
                clobbers: bound.clobbers,
                call: bound.call,
            },
        );
    }

    fn emit_binding(&mut self, op: Op, binding: Binding) {
        let index = self.function.bindings.len() as i64;
        self.function.bindings.push(binding);
        self.emit(Inst {
            op,
            origin: Origin::NONE,
            ..pseudo::bind(index)
        });
    }
}

/// Whether a kind has an effect and no value.
fn is_statement(kind: Kind) -> bool {
    kind.is_effect() && !matches!(kind, Kind::AtomicLoad | Kind::AtomicRmw | Kind::AtomicCas)
}
