//! What each instruction computes that touches neither memory nor control flow.

use super::{float, integer};
use crate::bits::{self, from_lanes, lane, ones, signed};
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Inst, InstructionData as Data, Opcode::*, TrapCode, Type,
    types::INVALID,
};

/// A value's bits in memory of this byte order, or the reverse. Lane 0 comes first in both orders.
pub fn in_byte_order(ty: Type, bits: u128, order: Option<Endianness>) -> u128 {
    match order {
        Some(Endianness::Big) => from_lanes(ty, |i| {
            integer::swap_bytes(lane(ty, bits, i), ty.lane_bits())
        }),
        _ => bits,
    }
}

/// The lanes of `from` that start at `first`, widened to those of `to`.
pub fn widen(from: Type, to: Type, bits: u128, first: u32, is_signed: bool) -> u128 {
    from_lanes(to, |i| match (lane(from, bits, first + i), is_signed) {
        (narrow, true) => signed(narrow, from.lane_bits()).cast_unsigned(),
        (narrow, false) => narrow,
    })
}

/// The results of `inst`, with zeros for the operands and results that it lacks.
pub fn evaluate(
    dfg: &DataFlowGraph,
    inst: Inst,
    operands: [u128; 3],
) -> Result<[u128; 2], TrapCode> {
    let data = dfg.insts[inst];
    let arguments = dfg.inst_args(inst);
    let from = arguments
        .first()
        .map_or(INVALID, |&value| dfg.value_type(value));
    let to = dfg.value_type(dfg.first_result(inst));
    let [x, y, z] = operands;
    // A scalar operand is the same in every lane.
    let lanes = |i: u32| -> [u128; 3] {
        std::array::from_fn(
            |n| match arguments.get(n).map(|&value| dfg.value_type(value)) {
                Some(ty) if ty.is_vector() => lane(ty, operands[n], i),
                _ => operands[n],
            },
        )
    };
    let truth = |holds: bool| {
        if holds && to.is_vector() {
            u128::MAX
        } else {
            holds.into()
        }
    };

    let first = match data {
        Data::UnaryImm { imm, .. } => imm.bits() as u128 & ones(to.bits()),
        Data::UnaryIeee16 { imm, .. } => imm.bits().into(),
        Data::UnaryIeee32 { imm, .. } => imm.bits().into(),
        Data::UnaryIeee64 { imm, .. } => imm.bits().into(),
        Data::UnaryConst {
            constant_handle, ..
        } => bits::from_bytes(dfg.constants.get(constant_handle).as_slice()),
        Data::BinaryImm8 { imm, .. } => lane(from, x, imm.into()),
        Data::TernaryImm8 { imm, .. } => {
            from_lanes(to, |i| if i == imm.into() { y } else { lane(to, x, i) })
        }
        Data::Shuffle { imm, .. } => {
            let mask = dfg.immediates[imm].as_slice();
            from_lanes(to, |i| lane_of_pair(to, [x, y], mask[i as usize].into()))
        }
        Data::IntCompare { cond, .. } => from_lanes(to, |i| {
            truth(integer::compare(
                cond,
                lane(from, x, i),
                lane(from, y, i),
                from.lane_bits(),
            ))
        }),
        Data::FloatCompare { cond, .. } => from_lanes(to, |i| {
            truth(float::compare(
                cond,
                lane(from, x, i),
                lane(from, y, i),
                from,
            ))
        }),
        Data::LoadNoOffset { flags, .. } => {
            let order = dfg.mem_flags[flags].explicit_endianness();
            in_byte_order(to, in_byte_order(from, x, order), order)
        }
        _ => match data.opcode() {
            Select | SelectSpectreGuard => {
                if x != 0 {
                    y
                } else {
                    z
                }
            }
            _ if let Some(bits) = across_lanes(data, from, to, [x, y]) => bits,
            opcode => {
                let mut results = [0; 16];
                // `fvdemote` leaves its upper lanes zero.
                let count = if opcode == Fvdemote {
                    2
                } else {
                    to.lane_count()
                };
                for i in 0..count {
                    results[i as usize] = float::apply(opcode, lanes(i), from, to)
                        .unwrap_or_else(|| integer::apply(opcode, lanes(i), from.lane_bits()))?;
                }
                from_lanes(to, |i| results[i as usize])
            }
        },
    };
    let overflows = || integer::overflows(data.opcode(), operands, first, to.bits());
    let second = match data {
        Data::IntAddTrap { code, .. } if overflows() => return Err(code),
        _ if data.opcode() == Isplit => from_lanes(to, |i| lane(from, x, i) >> to.lane_bits()),
        _ => (dfg.inst_results(inst).len() == 2 && overflows()).into(),
    };
    Ok([first, second])
}

/// A lane of two vectors that are laid end to end.
fn lane_of_pair(ty: Type, pair: [u128; 2], index: u32) -> u128 {
    lane(
        ty,
        pair[(index / ty.lane_count()) as usize],
        index % ty.lane_count(),
    )
}

/// The result of an operation in which lanes change places or meet, if this is one.
fn across_lanes(data: Data, from: Type, to: Type, [x, y]: [u128; 2]) -> Option<u128> {
    let own_lanes = || (0..from.lane_count()).map(|i| lane(from, x, i));
    let paired = |i| lane_of_pair(from, [x, y], i);
    let signed_paired = |i| signed(paired(i), from.lane_bits());
    Some(match data.opcode() {
        ScalarToVector => x,
        Swizzle => from_lanes(to, |i| match lane(to, y, i) as u32 {
            index @ ..16 => lane(from, x, index),
            _ => 0,
        }),
        VanyTrue => (x != 0).into(),
        VallTrue => own_lanes().all(|lane| lane != 0).into(),
        VhighBits => {
            let signs = own_lanes().rev().map(|lane| lane >> (from.lane_bits() - 1));
            signs.fold(0, |bits, sign| bits << 1 | sign) & ones(to.bits())
        }
        IaddPairwise => from_lanes(to, |i| paired(2 * i) + paired(2 * i + 1)),
        Snarrow => from_lanes(to, |i| integer::saturate(signed_paired(i), to.lane_bits())),
        Unarrow => from_lanes(to, |i| {
            signed_paired(i)
                .max(0)
                .cast_unsigned()
                .min(ones(to.lane_bits()))
        }),
        Uunarrow => from_lanes(to, |i| paired(i).min(ones(to.lane_bits()))),
        SwidenLow => widen(from, to, x, 0, true),
        UwidenLow => widen(from, to, x, 0, false),
        SwidenHigh => widen(from, to, x, to.lane_count(), true),
        UwidenHigh => widen(from, to, x, to.lane_count(), false),
        _ => return None,
    })
}
