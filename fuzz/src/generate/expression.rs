//! Expression trees, which favour the neighbours that lowering rules look for.

use super::Group;
use super::function::Body;
use crate::bits::{self, FloatLayout};
use crate::emit::{self, Immediates};
use crate::{Family, Operation};
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{
    Endianness, InstBuilder, InstructionData, MemFlagsData, Type, Value, types::*,
};
use std::cmp::Ordering;

const CONSTANTS: &[Opcode] = &[Iconst, F16const, F32const, F64const, F128const, Vconst];
const CONDITIONS: &[Opcode] = &[
    Icmp,
    Icmp,
    Icmp,
    Icmp,
    Fcmp,
    Band,
    Bor,
    Uextend,
    VanyTrue,
    VallTrue,
    UaddOverflow,
    SaddOverflow,
];

/// The opcodes that a rule for `consumer` is likely to match in its operand.
#[rustfmt::skip]
fn favoured(consumer: Opcode, operand: usize) -> &'static [Opcode] {
    match (consumer, operand) {
        (Select | SelectSpectreGuard | Trapz | Trapnz | Bmask, 0) => CONDITIONS,
        (Select, _) => &[Iconst, Iconst, Ineg, Bnot, Iadd],
        (Bitselect, 0) | (VanyTrue | VallTrue | VhighBits, _) => &[Icmp, Fcmp, Bitcast, Bmask],
        (Ishl | Ushr | Sshr | Rotl | Rotr, 1) => &[Iconst, Iconst, Iconst, Iconst, Band, Ireduce],
        (Ishl | Ushr | Sshr | Rotl | Rotr, _) => &[Ishl, Ushr, Band, Uextend, Sextend, Imul, Vconst],
        (Udiv | Sdiv | Urem | Srem, _) => &[Iconst, Iconst, Uextend, Sextend],
        (Iadd | Isub | Ineg, _) => &[
            Iconst, Iconst, Vconst, Ishl, Ushr, Sshr, Uextend, Sextend, Imul, Imul, Ineg, Iadd,
            SwidenLow, SwidenHigh, UwidenLow, UwidenHigh, IaddPairwise,
        ],
        (Imul | Umulhi | Smulhi | IaddPairwise, _) => &[
            Iconst, Uextend, Sextend, Splat, SwidenLow, SwidenHigh, UwidenLow, UwidenHigh,
        ],
        (Band | Bor | Bxor | Bnot, _) => &[
            Iconst, Iconst, Iconst, Vconst, Bnot, Ishl, Ushr, Sshr, Rotl, Band, Bor, Bxor, Icmp, Icmp, Fcmp,
        ],
        (Icmp, _) => &[Iconst, Iconst, Iconst, Vconst, Band, Iadd, Isub, Uextend, Sextend, Ireduce, Load],
        (Uextend | Sextend, _) => &[
            Load, Load, Icmp, Fcmp, Ireduce, Band, Iadd, Rotl, Ushr, Sshr, Sdiv, Smulhi, Extractlane, Bswap,
        ],
        (Ireduce, _) => &[Ushr, Sshr, Imul, Load, Uextend, Sextend],
        (Fadd | Fsub | Fneg | Fabs | Fma, _) => &[Fmul, Fneg, Fma, Fabs, Splat],
        (Fmul | Fdiv | Fcmp, _) => &[F32const, F64const, Vconst, Fneg, Splat],
        (FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat, _) => &[Ceil, Floor, Trunc, Nearest, Fmul],
        (FcvtFromSint | FcvtFromUint, _) => &[Load, Uextend, Sextend, SwidenLow, UwidenLow],
        (Splat | ScalarToVector | Insertlane, _) => &[Load, Extractlane, Iconst, F32const, F64const, Ireduce],
        (Snarrow | Unarrow | Uunarrow, _) => &[Vconst, Sshr, Ushr, FcvtToSintSat, FcvtToUintSat],
        (Store | Istore8 | Istore16 | Istore32, _) => &[Iconst, Vconst, Bswap, Ireduce, Extractlane, Bitcast, Load],
        _ => &[Load, Load, Iconst, Vconst, Bitcast],
    }
}

impl Body<'_, '_, '_> {
    /// An expression whose bits are all defined, of up to this depth.
    pub fn value(&mut self, ty: Type, depth: u32) -> Value {
        let value = self.expression(ty, depth, &[]);
        self.settle(value)
    }

    /// Something to branch on.
    pub fn condition(&mut self) -> Value {
        let ty = if self.choices.percent(25) {
            self.integer_type()
        } else {
            I8
        };
        self.expression(ty, 2, CONDITIONS)
    }

    pub fn settle(&mut self, value: Value) -> Value {
        match self.unsettled.contains(&value) {
            true => emit::settle_nans(self.builder, value),
            false => value,
        }
    }

    fn expression(&mut self, ty: Type, depth: u32, favoured: &[Opcode]) -> Value {
        let start = self.choices.position();
        let producers = &self.generator.producers[&ty];
        let favourites = || {
            favoured
                .iter()
                .filter_map(|&opcode| producers.iter().find(|group| group.0 == opcode))
        };
        let value = match (self.choices.below(16), depth) {
            (0..=2, _) | (3..=9, 0) => self.leaf(ty),
            (10..=12, 0) => self.any_constant(ty),
            (_, 0) => self.plain_load(ty),
            (3, _) => self.idiom(ty, depth - 1),
            (kind, _) => {
                let group = match kind >= 7 && favourites().next().is_some() {
                    true => self.choices.pick_any(favourites()),
                    false => self.choices.pick_any(producers),
                };
                let results = self.apply(group.expect("every type can be loaded"), depth - 1);
                let wanted = results.iter().copied().filter(|&r| self.type_of(r) == ty);
                let wanted: Vec<Value> = wanted.collect();
                self.recent.extend(&results);
                if wanted.len() > 1 {
                    self.choices.pick(&wanted)
                } else {
                    wanted[0]
                }
            }
        };
        self.choices.close_span(start);
        value
    }

    /// A variable or an earlier value, if there is one of this type.
    fn leaf(&mut self, ty: Type) -> Value {
        let found = if self.choices.percent(35) {
            let dfg = &self.builder.func.dfg;
            let recent = self
                .recent
                .iter()
                .rev()
                .filter(|&&v| dfg.value_type(v) == ty);
            self.choices.pick_any(recent.take(4).copied())
        } else {
            self.variable(ty)
                .map(|variable| self.builder.use_var(variable))
        };
        found.unwrap_or_else(|| match ty.is_int() && self.choices.percent(50) {
            true => {
                let bits = self.choices.bits(ty);
                self.hidden(ty, bits)
            }
            false => self.plain_load(ty),
        })
    }

    /// A store or a fence.
    pub fn effect(&mut self) {
        let group = self
            .choices
            .pick_any(&self.generator.effects)
            .expect("stores are scalar");
        self.apply(group, 2);
    }

    fn apply(&mut self, (_, operations): &Group, depth: u32) -> Vec<Value> {
        let operation = self.choices.pick(operations);
        let mut immediates = self.immediates(operation);
        let mut operands = Vec::new();
        for (index, &ty) in operation.operands.iter().enumerate() {
            if operation.address_operand() == Some(index) {
                operands.push(self.access(operation, &mut immediates));
                continue;
            }
            let repeated = operands.last().copied().filter(|&v| self.type_of(v) == ty);
            let is_data = operation.address_operand().is_none();
            let operand = match repeated {
                Some(operand) if is_data && self.choices.percent(4) => operand,
                _ => self.expression(ty, depth, favoured(operation.opcode, index)),
            };
            operands.push(if ignores_payloads(operation) {
                operand
            } else {
                self.settle(operand)
            });
        }
        if operation.opcode == AtomicCas && self.choices.percent(50) {
            let flags = immediates.flags;
            operands[1] = self
                .builder
                .ins()
                .load(operation.controlling, flags, operands[0], 0);
        }
        if operation.opcode.can_trap() && !self.choices.percent(4) {
            self.avoid_trap(operation, &mut operands);
        }
        let results = emit::operation(self.builder, operation, &operands, immediates);
        let passes_nan =
            matches!(operation.opcode, Fneg | Fabs) && self.unsettled.contains(&operands[0]);
        if operation.chooses_nan() || passes_nan {
            self.unsettled.extend(&results);
        }
        results
    }

    fn immediates(&mut self, operation: &Operation) -> Immediates {
        let mut immediates = Immediates::default();
        match operation.opcode {
            Shuffle => immediates.bits = u128::from_le_bytes(self.choices.shuffle_mask()),
            Bitcast => immediates.flags = MemFlagsData::new().with_endianness(self.byte_order()),
            opcode if CONSTANTS.contains(&opcode) => {
                immediates.bits = self.choices.bits(operation.results[0]);
            }
            _ => immediates.variant = self.choices.below(emit::variants(operation)),
        }
        immediates
    }

    pub fn byte_order(&mut self) -> Endianness {
        match self.choices.percent(15) && self.generator.has(Family::BigEndian) {
            true => Endianness::Big,
            false => Endianness::Little,
        }
    }

    /// Makes a trap unlikely, since a program that traps early tests little.
    fn avoid_trap(&mut self, operation: &Operation, operands: &mut [Value]) {
        let ty = operation.operands[0];
        match operation.opcode {
            Udiv | Sdiv | Urem | Srem => {
                let dfg = &self.builder.func.dfg;
                let definition = dfg
                    .value_def(operands[1])
                    .inst()
                    .map(|inst| dfg.insts[inst]);
                let stays = matches!(definition,
                    Some(InstructionData::UnaryImm { imm, .. }) if imm.bits() != 0);
                if !stays {
                    let other = self.constant(ty, 7);
                    operands[1] = self.builder.ins().select(operands[1], operands[1], other);
                }
            }
            UaddOverflowTrap => {
                let room = self.builder.ins().bnot(operands[0]);
                operands[1] = self.builder.ins().band(operands[1], room);
            }
            _ => {
                let magnitude = self.builder.ins().fabs(operands[0]);
                let power = operation.results[0].bits().cast_signed() - 1;
                let limit = self.constant(ty, FloatLayout::of(ty).power_of_two(power));
                let fits = self.builder.ins().fcmp(FloatCC::LessThan, magnitude, limit);
                let wanted = if operation.opcode == FcvtToUint {
                    magnitude
                } else {
                    operands[0]
                };
                let other = self.constant(ty, 0);
                operands[0] = self.builder.ins().select(fits, wanted, other);
            }
        }
    }

    /// A constant with `lane` in each lane.
    pub fn constant(&mut self, ty: Type, lane: u128) -> Value {
        emit::constant(self.builder, ty, bits::from_lanes(ty, |_| lane))
    }

    pub fn any_constant(&mut self, ty: Type) -> Value {
        let bits = self.choices.bits(ty);
        emit::constant(self.builder, ty, bits)
    }

    /// An integer that is known only at run time, with dirt in its register's upper bits.
    pub fn hidden(&mut self, ty: Type, bits: u128) -> Value {
        if ty == I128 {
            let halves = [bits, bits >> 64].map(|half| self.hidden(I64, half));
            return self.builder.ins().iconcat(halves[0], halves[1]);
        }
        let dirt = 0x5a5a_a5a5_5a5a_a5a5 << ty.bits();
        let word = self.constant(I64, bits & bits::ones(ty.bits()) | dirt);
        let word = self.builder.ins().bxor(self.zero, word);
        self.resize(word, ty, false)
    }

    /// An integer that is as often a constant as [`hidden`](Self::hidden).
    pub fn known(&mut self, ty: Type, bits: u128) -> Value {
        if self.choices.percent(50) {
            self.hidden(ty, bits)
        } else {
            self.constant(ty, bits)
        }
    }

    pub fn resize(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        match self.type_of(value).bits().cmp(&ty.bits()) {
            Ordering::Equal => value,
            Ordering::Greater => self.builder.ins().ireduce(ty, value),
            Ordering::Less if signed => self.builder.ins().sextend(ty, value),
            Ordering::Less => self.builder.ins().uextend(ty, value),
        }
    }

    pub fn any_comparison(&mut self) -> IntCC {
        self.choices.pick(IntCC::all())
    }
}

/// Whether an operand's NaN payload shows only in a result that is itself unsettled.
fn ignores_payloads(operation: &Operation) -> bool {
    operation.chooses_nan()
        || operation.is_conversion()
        || matches!(operation.opcode, Fcmp | Fneg | Fabs)
}
