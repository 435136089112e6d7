//! The Rust behind the terms of `rules/selection.isle`, and behind the rows' constructors.

use super::{Backend, Selector};
use crate::graph::terms::shape;
use crate::graph::{Area, Kind, Node};
use powerlift_isa::mir::{Binding, Clobbers, NONE, Span};
use powerlift_isa::types::{F64, I8X16, I64, bit_count};
use powerlift_isa::{Address, Class, Effects, Op, PhysReg, Reg, RegSet, Type, Width, pseudo};

/// How far back a load may stand from the node that it is folded into.
const SINKING_WINDOW: u32 = 8;

/// The instruction that set the flags, by its place among those selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flags(pub(super) usize);

pub(crate) type Pair = (Reg, Reg);

impl<B: Backend> Selector<B> {
    #[inline]
    pub(crate) fn temporary(&mut self, class: Class) -> Reg {
        self.new_temporary(class.width(), false)
    }

    #[inline]
    pub(crate) fn note_extension(&mut self, reg: Reg, zero_bits: i64, sign_bits: i64) {
        self.temporary_mut(reg).note_extension(zero_bits, sign_bits);
    }

    #[inline]
    pub(crate) fn flags_of(&self, reg: Reg) -> Flags {
        let setter = self
            .selected
            .iter()
            .rposition(|inst| inst.regs[0] == reg && inst.row().defs != 0);
        Flags(setter.expect("the rule made this register"))
    }

    #[inline]
    pub(crate) fn check_flags(&self, flags: Flags, setting: Effects) {
        let latest = self
            .selected
            .iter()
            .rposition(|inst| inst.row().effects.contains(setting));
        assert_eq!(
            latest,
            Some(flags.0),
            "a rule reads flags that another instruction has set since"
        );
    }

    pub(crate) fn pair(&self, first: Reg, second: Reg) -> Pair {
        (first, second)
    }

    /// The register that holds the node's value.
    #[inline(always)]
    pub(crate) fn put_in_reg(&mut self, node: Node) -> Reg {
        match self.graph[node].reg {
            Reg::UNUSED => self.promise(node),
            reg => reg,
        }
    }

    #[inline(never)]
    fn promise(&mut self, node: Node) -> Reg {
        let data = &mut self.graph.nodes[node.0 as usize];
        if data.operation.kind.is_constant() || data.operation.kind == Kind::Same {
            return self.put_elsewhere(node);
        }
        let (reg, width) = (
            Reg(self.temporaries.len() as u32),
            B::width_of(data.operation.ty),
        );
        data.reg = reg;
        self.new_temporary(width, true)
    }

    /// The same for a node that has no register of its own.
    #[inline(never)]
    fn put_elsewhere(&mut self, node: Node) -> Reg {
        match self.original(node) {
            original if original != node => self.put_in_reg(original),
            _ => self
                .hoist_constant(node)
                .unwrap_or_else(|| self.make_here(node)),
        }
    }

    /// The same for an operand that a move will read, which can make an integer constant itself.
    #[inline]
    pub(crate) fn put_late(&mut self, node: Node) -> Reg {
        match self.signed_constant(node) {
            Some(value) => {
                let value = B::whole_constant(self.type_of(node), value);
                self.constant(value, pseudo::late_constant)
            }
            // Zero is as quick to make as to copy.
            None if self.kind_of(node) == Kind::Fconst && self.bits_of(node) == 0 => {
                self.make_here(node)
            }
            None => self.put_in_reg(node),
        }
    }

    #[inline]
    fn constant(&mut self, value: i64, make: fn(Reg, i64) -> powerlift_isa::Inst) -> Reg {
        let reg = self.define(Width::Integer, |reg| make(reg, value));
        let sign_bits = (value ^ value >> 63).cast_unsigned().bit_width() + 1;
        self.note_extension(
            reg,
            value.cast_unsigned().bit_width().into(),
            sign_bits.into(),
        );
        reg
    }

    /// Makes a constant among the current node's instructions.
    pub(super) fn make_here(&mut self, node: Node) -> Reg {
        let (ty, number) = (self.type_of(node), self.bits_of(node));
        match self.kind_of(node) {
            Kind::Iconst => self.constant(B::whole_constant(ty, number), pseudo::constant),
            Kind::Symbol => self.define(Width::Integer, |reg| pseudo::symbol_address(reg, number)),
            Kind::BlockAddress => {
                self.define(Width::Integer, |reg| pseudo::block_address(reg, number))
            }
            Kind::StackAddr if self.lane_of(node) == Area::INCOMING => {
                self.define(Width::Integer, |reg| pseudo::incoming_address(reg, number))
            }
            _ => {
                let reg = B::lower(self, node).unwrap_or_else(|| {
                    self.unselected = Some(node);
                    self.temporary(Class::Vector)
                });
                self.temporary_mut(reg).width = B::width_of(ty);
                reg
            }
        }
    }

    pub(crate) fn number(&mut self, ty: Type, value: i64) -> Reg {
        let node = self.graph.number(ty, value);
        self.put_in_reg(node)
    }

    #[inline]
    pub(crate) fn zext(&mut self, node: Node) -> Reg {
        self.extend(node, self.unsigned_constant(node), pseudo::zero_extend)
    }

    #[inline]
    pub(crate) fn sext(&mut self, node: Node) -> Reg {
        self.extend(node, self.signed_constant(node), pseudo::sign_extend)
    }

    #[inline]
    fn extend(
        &mut self,
        node: Node,
        constant: Option<i64>,
        make: fn(Reg, Type, Reg) -> powerlift_isa::Inst,
    ) -> Reg {
        if let Some(value) = constant {
            return self.number(I64, value);
        }
        let (ty, reg) = (self.type_of(node), self.put_in_reg(node));
        if bit_count(ty) == 64 {
            reg
        } else {
            self.define(Width::Integer, |wide| make(wide, ty, reg))
        }
    }

    pub(crate) fn pool_float(&mut self, bits: i64) -> Reg {
        self.pool_load(F64, (bits as u64).into())
    }

    pub(crate) fn pool_vector(&mut self, bits: u128) -> Reg {
        self.pool_load(I8X16, B::pooled(&self.target, bits))
    }

    fn pool_load(&mut self, ty: Type, bits: u128) -> Reg {
        let pool = &mut self.graph.function.pool;
        let index = *self.pool_indices.entry(bits).or_insert_with(|| {
            pool.push(bits);
            pool.len() as i64 - 1
        });
        self.define(Width::Vector, |reg| pseudo::pool_load(reg, ty, index))
    }

    pub(crate) fn sinkable(&self, node: Node) -> Option<Node> {
        let is_near =
            self.root.0.wrapping_sub(node.0) <= SINKING_WINDOW && self.kind_of(node) == Kind::Load;
        let between = || (node.0 + 1..self.root.0).map(|between| &self[Node(between)]);
        // A user that is itself folded into several nodes would make the load several times.
        let is_passable = |data: &crate::graph::NodeData| {
            !data.is_effect() && (data.uses <= 1 || !data.operation.operands.contains(&node))
        };
        self.only(node)
            .filter(|_| is_near && between().all(is_passable))
    }

    pub(crate) fn sink(&mut self, load: Node) {
        self.origin = self[load].origin;
        self[load].origin = self.origin.with_trap(None);
    }

    pub(crate) fn plain_comparison(&self, node: Node) -> Option<Node> {
        let (_, kind, operand, ..) = self.parts(node);
        let comparison = if kind == Kind::Uextend { operand } else { node };
        let (_, kind, compared, ..) = self.parts(comparison);
        (kind == Kind::Icmp && shape::full(self.type_of(compared)).is_some()).then_some(comparison)
    }

    pub(crate) fn displaced(&self, base: Reg, offset: i64) -> Address {
        Address::Displaced(base, offset)
    }

    pub(crate) fn indexed(&self, base: Reg, index: Reg, mode: i64) -> Address {
        Address::Indexed(base, index, mode)
    }

    #[inline]
    pub(crate) fn frame_offset(&self, node: Node) -> Option<i64> {
        match (self.kind_of(node), self.lane_of(node)) {
            (Kind::StackAddr, Area::SLOTS) => Some(self.outgoing_size as i64 + self.bits_of(node)),
            (Kind::StackAddr, Area::OUTGOING) => Some(self.bits_of(node)),
            _ => None,
        }
    }

    pub(crate) fn stack_pointer(&self) -> Reg {
        self.target.abi().stack_pointer.reg()
    }

    pub(crate) fn pinned_register(&self) -> Reg {
        self.target.abi().pinned.reg()
    }

    pub(crate) fn read_register(&mut self, register: Reg) -> Reg {
        self.define(Width::Integer, |reg| B::copy(reg, register))
    }

    pub(crate) fn write_register(&mut self, register: Reg, value: Reg) {
        self.emit(B::copy(register, value));
    }

    #[inline]
    pub(crate) fn load_with(&mut self, op: Op, ty: Type, address: Address) -> Reg {
        let row = op.row();
        let reg = self.temporary(row.operands[0].class);
        let (zero_bits, sign_bits) = (row.syntax.extension)(bit_count(ty));
        self.note_extension(reg, zero_bits, sign_bits);
        self.store_with(op, ty, reg, address);
        reg
    }

    #[inline]
    pub(crate) fn store_with(&mut self, op: Op, ty: Type, value: Reg, address: Address) {
        match op.access(ty, value, address, self.target.features) {
            Some(inst) => _ = self.emit(inst),
            None => self.access_far(op, ty, value, address),
        }
    }

    #[inline(never)]
    fn access_far(&mut self, op: Op, ty: Type, value: Reg, mut address: Address) {
        if let Address::Displaced(base, offset) = address {
            address = B::far_address(self, op, ty, base, offset);
        }
        let inst = op.access(ty, value, address, self.target.features);
        self.emit(inst.expect("every access has an indexed form"));
    }

    /// Emits instructions on physical registers, among which the allocator will put nothing.
    ///
    /// They find each of `inputs` in its register, may overwrite `clobbered` and the scratch
    /// registers, and leave values in the registers of `outputs`.
    pub(crate) fn sealed<const N: usize>(
        &mut self,
        inputs: &[(Reg, PhysReg)],
        clobbered: RegSet,
        outputs: [PhysReg; N],
        body: impl FnOnce(&mut Self),
    ) -> [Reg; N] {
        let clobbers = Clobbers {
            whole: clobbered | outputs.into_iter().collect(),
            upper_half: RegSet::EMPTY,
        };
        let first = self.function.bound.len();
        self.function.bound.extend(inputs);
        let uses = Span::since(first, &self.function.bound);
        self.emit_binding(
            pseudo::op::BIND,
            Binding {
                uses,
                defs: Span::default(),
                clobbers,
                call: NONE,
            },
        );
        body(self);
        let results = outputs.map(|register| {
            self.new_temporary(
                if register.is_vector() {
                    Width::Vector
                } else {
                    Width::Integer
                },
                false,
            )
        });
        self.function.bound.extend(results.into_iter().zip(outputs));
        let defs = Span::since(uses.end as usize, &self.function.bound);
        self.emit_binding(
            pseudo::op::BIND,
            Binding {
                defs,
                call: NONE,
                ..Default::default()
            },
        );
        results
    }

    /// A label for branches within a sealed sequence.
    pub(crate) fn new_label(&mut self) -> u32 {
        self.function.labels += 1;
        self.function.labels - 1
    }

    pub(crate) fn place_label(&mut self, label: u32) {
        self.emit(pseudo::label(label.into()));
    }
}
