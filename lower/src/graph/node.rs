//! One node of the graph.

use super::Graph;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AtomicRmwOp, Opcode};
use powerlift_isa::{Origin, Reg, Type};

include!(concat!(env!("OUT_DIR"), "/nodes.rs"));

/// The number of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node(pub(crate) u32);

impl Node {
    /// A node that stands for none.
    pub(crate) const NONE: Self = Self(0);
}

/// What `rules/nodes.table` says of a kind.
pub(crate) struct Traits {
    pub(crate) name: &'static str,
    pub(crate) operands: u8,
    pub(crate) rank: u8,
    pub(crate) is_shared: bool,
    pub(crate) is_cheap: bool,
    pub(crate) is_lanewise: bool,
}

impl Kind {
    #[inline]
    pub(crate) fn traits(self) -> &'static Traits {
        &TRAITS[self as usize]
    }
}

/// What a `stack_addr` is an offset in.
pub(crate) struct Area;

impl Area {
    pub(crate) const SLOTS: i64 = 0;
    pub(crate) const OUTGOING: i64 = 1;
    pub(crate) const INCOMING: i64 = 2;
}

/// What a node does. Two equal operations give the same value, if their kind is shared.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Operation {
    pub(crate) kind: Kind,
    /// A condition, a lane, whether a load is read-only, or how a result arrives extended.
    pub(crate) detail: u8,
    pub(crate) ty: Type,
    pub(crate) operands: [Node; 3],
    pub(crate) number: i64,
}

impl PartialEq for Operation {
    /// Without a branch for each field, since those would be mispredicted.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let words = |operation: &Self| {
            let [x, y, z] = operation.operands.map(|operand| u64::from(operand.0));
            let head = operation.kind as u64
                | u64::from(operation.detail) << 8
                | (operation.ty.index() as u64) << 16;
            [head | x << 32, y | z << 32, operation.number as u64]
        };
        let (ours, theirs) = (words(self), words(other));
        (0..3).fold(0, |differences, at| differences | ours[at] ^ theirs[at]) == 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NodeData {
    pub(crate) operation: Operation,
    pub(crate) origin: Origin,
    /// How many nodes name it, needed or not.
    pub(crate) uses: u32,
    /// The register that its users read, once one has been selected.
    pub(crate) reg: Reg,
}

impl Operation {
    #[inline]
    pub(crate) fn new(kind: Kind, ty: Type, operands: &[Node]) -> Self {
        Self {
            kind,
            detail: 0,
            ty,
            operands: std::array::from_fn(|index| {
                operands.get(index).copied().unwrap_or(Node::NONE)
            }),
            number: 0,
        }
    }

    #[inline]
    pub(crate) fn with_lane(self, lane: i64) -> Self {
        Self {
            detail: lane as u8,
            ..self
        }
    }

    #[inline]
    pub(crate) fn with_cc(self, cc: IntCC) -> Self {
        self.with_lane(cc as i64)
    }

    #[inline]
    pub(crate) fn with_fcc(self, cc: FloatCC) -> Self {
        self.with_lane(cc as i64)
    }

    pub(crate) fn with_rmw(self, operation: AtomicRmwOp) -> Self {
        self.with_lane(
            AtomicRmwOp::all()
                .iter()
                .take_while(|&&other| other != operation)
                .count() as i64,
        )
    }

    #[inline]
    pub(crate) fn with_bits(self, number: i64) -> Self {
        Self { number, ..self }
    }

    #[inline]
    pub(crate) fn with_offset(self, offset: i64) -> Self {
        self.with_bits(offset)
    }

    #[inline]
    pub(crate) fn is_readonly_load(&self) -> bool {
        self.kind == Kind::Load && self.detail != 0
    }

    #[inline]
    pub(super) fn hash(&self) -> usize {
        let [a, b, _] = self.operands.map(|operand| u64::from(operand.0));
        let key = (self.number as u64 ^ a << 8 ^ b << 32)
            .wrapping_add(self.kind as u64 * 0x101 + ((self.ty.index() as u64) << 28));
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as usize
    }
}

impl NodeData {
    /// Whether it must be selected even if nothing uses it.
    #[inline]
    pub(crate) fn is_effect(&self) -> bool {
        let kind = self.operation.kind;
        kind.is_effect() | (kind == Kind::Load) & self.origin.trap().is_some()
    }
}
