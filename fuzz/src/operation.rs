//! The table of operations: each opcode that computes or accesses memory, with each of its types.
//!
//! It is derived from Cranelift's own constraints, so a new opcode appears here unasked.

use crate::{Families, Family};
use cranelift_codegen::ir::instructions::{InstructionFormat as Format, ResolvedConstraint};
use cranelift_codegen::ir::{Opcode, Type, types::*};
use itertools::Itertools;
use std::{fmt, sync::LazyLock};

/// Opcodes that only x86-64 has.
pub const FOREIGN_OPCODES: [Opcode; 5] = [
    Opcode::StackSwitch,
    Opcode::X86Cvtt2dq,
    Opcode::X86Pmaddubsw,
    Opcode::X86Pmulhrsw,
    Opcode::X86Pshufb,
];

/// Every type of up to 128 bits, scalars first.
pub static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    [1, 2, 4, 8, 16]
        .into_iter()
        .cartesian_product([I64, I32, I16, I8, I128, F64, F32, F16, F128])
        .filter_map(|(lanes, lane)| lane.by(lanes))
        .filter(|ty| ty.bits() <= 128)
        .collect()
});

/// Every operation.
pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    Opcode::all()
        .iter()
        .copied()
        .filter(|&opcode| is_tabled(opcode))
        .flat_map(typings)
        .filter(Operation::has_meaning)
        .collect()
});

/// An opcode with one choice of types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    /// The opcode.
    pub opcode: Opcode,
    /// The controlling type, or `INVALID` if the opcode has none.
    pub controlling: Type,
    /// The types of the operands, an address included.
    pub operands: Vec<Type>,
    /// The types of the results.
    pub results: Vec<Type>,
}

impl Operation {
    /// The types of the operands and results.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.operands.iter().chain(&self.results).copied()
    }

    /// What a program needs to use it.
    pub fn families(&self) -> Families {
        let own = if self.is_atomic() {
            Family::Atomics
        } else {
            Family::Scalar
        };
        self.types().flat_map(Family::of_type).collect::<Families>() | own
    }

    /// Whether it orders memory.
    pub fn is_atomic(&self) -> bool {
        self.opcode.other_side_effects()
    }

    /// Which operand is an address, if any.
    pub fn address_operand(&self) -> Option<usize> {
        match self.opcode.format() {
            Format::Store | Format::StoreNoOffset => Some(1),
            _ => self.opcode.can_load().then_some(0),
        }
    }

    /// The type of what it accesses in memory.
    pub fn accessed_type(&self) -> Type {
        accessed_type(self.opcode, self.controlling)
    }

    /// Whether it is float arithmetic, which may give any quiet NaN where it gives one.
    pub fn chooses_nan(&self) -> bool {
        use Opcode::*;
        matches!(
            self.opcode,
            Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fmin | Fmax
        ) || matches!(self.opcode, Ceil | Floor | Trunc | Nearest)
            || matches!(self.opcode, Fpromote | Fdemote | Fvdemote | FvpromoteLow)
    }

    /// Whether it converts between integers and floats.
    pub fn is_conversion(&self) -> bool {
        use Opcode::*;
        matches!(
            self.opcode,
            FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat
        ) || matches!(self.opcode, FcvtFromSint | FcvtFromUint)
    }

    /// Whether Cranelift's x86-64 back end is likely to have it.
    pub(crate) fn is_common(&self) -> bool {
        use Opcode::*;
        let ty = self.controlling;
        let lacking = match self.opcode {
            SaddOverflowCin | UaddOverflowCin | SsubOverflowBin | UsubOverflowBin | Uunarrow => {
                true
            }
            Smin | Umin | Smax | Umax | Udiv | Sdiv | Urem | Srem => ty == I128,
            Umulhi | Smulhi => ty.bits() == 128,
            AvgRound | UaddSat | SaddSat | UsubSat | SsubSat | SqmulRoundSat => ty.lane_bits() > 16,
            Rotl | Rotr | Popcnt | Fcopysign => ty.is_vector(),
            Blendv => true,
            Imul | ScalarToVector => ty == I8X16,
            Snarrow | Unarrow => ty == I64X2,
            Isplit | Iconcat => !self.types().contains(&I128),
            _ => {
                self.is_conversion() && self.types().any(|ty| matches!(ty, I8 | I16 | I128 | I64X2))
            }
        };
        !lacking
    }

    /// Leaves out what the constraints allow, but the verifier refuses or CLIF does not define.
    fn has_meaning(&self) -> bool {
        self.types().all(|ty| TYPES.contains(&ty))
            && self
                .address_operand()
                .is_none_or(|at| self.operands[at] == I64)
            && (self.opcode != Opcode::Bitcast || self.types().map(Type::bits).all_equal())
            && (!self.is_conversion() || self.types().map(Type::lane_count).all_equal())
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operands, results) = (self.operands.iter(), self.results.iter());
        write!(
            f,
            "{}({}) -> ({})",
            self.opcode,
            operands.format(", "),
            results.format(", ")
        )
    }
}

/// The type of what an opcode accesses in memory.
pub fn accessed_type(opcode: Opcode, controlling: Type) -> Type {
    use Opcode::*;
    match opcode {
        Uload8 | Sload8 | Istore8 => I8,
        Uload16 | Sload16 | Istore16 => I16,
        Uload32 | Sload32 | Istore32 => I32,
        Uload8x8 | Sload8x8 => I8X8,
        Uload16x4 | Sload16x4 => I16X4,
        Uload32x2 | Sload32x2 => I32X2,
        _ => controlling,
    }
}

/// Whether an instruction is made of types and immediates alone, with no other part of a function.
fn is_tabled(opcode: Opcode) -> bool {
    use Format::*;
    let self_contained = match opcode.format() {
        NullAry => opcode == Opcode::Fence,
        Jump | Brif | BranchTable | MultiAry | Trap | ExceptionHandlerAddress => false,
        Call | CallIndirect | TryCall | TryCallIndirect | FuncAddr => false,
        StackAddr | DynamicStackAddr | UnaryGlobalValue => false,
        _ => !matches!(opcode, Opcode::SetPinnedReg | Opcode::ExtractVector),
    };
    self_contained && !FOREIGN_OPCODES.contains(&opcode)
}

fn typings(opcode: Opcode) -> impl Iterator<Item = Operation> {
    let constraints = opcode.constraints();
    let allowed = |constraint| match constraint {
        ResolvedConstraint::Bound(ty) => vec![ty],
        ResolvedConstraint::Free(set) => TYPES
            .iter()
            .copied()
            .filter(|&ty| set.contains(ty))
            .collect(),
    };
    let controlling = constraints
        .ctrl_typeset()
        .map_or(ResolvedConstraint::Bound(INVALID), ResolvedConstraint::Free);
    allowed(controlling)
        .into_iter()
        .flat_map(move |controlling| {
            (0..constraints.num_fixed_value_arguments())
                .map(move |n| allowed(constraints.value_argument_constraint(n, controlling)))
                .multi_cartesian_product()
                .map(move |operands| Operation {
                    opcode,
                    controlling,
                    operands,
                    results: (0..constraints.num_fixed_results())
                        .map(|n| constraints.result_type(n, controlling))
                        .collect(),
                })
        })
}
