//! Arithmetic, translated by name: `i32x4_add` is the operation `add` on the type `i32x4`.

use super::function::Translator;
use anyhow::{Context, Result};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Opcode, Opcode::*, Type, Value, types::*};
use powerlift_fuzz::TYPES;
use wasmparser::Operator;

macro_rules! define_name {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
        fn name(operator: &Operator<'_>) -> &'static str {
            match operator {
                $(Operator::$op { .. } => stringify!($visit).trim_start_matches("visit_"),)*
                _ => "unknown",
            }
        }
    };
}
wasmparser::for_each_operator!(define_name);

fn parse_type(word: &str) -> Option<Type> {
    TYPES
        .iter()
        .copied()
        .find(|ty| ty.to_string() == word)
        .or((word == "v128").then_some(I8X16))
}

/// The opcode that does the same to operands of the same type, if there is one.
#[rustfmt::skip]
fn same_as(operation: &str, ty: Type) -> Option<Opcode> {
    let by_type = |integer, float| if ty.lane_type().is_int() { integer } else { float };
    Some(match operation {
        "add" => by_type(Iadd, Fadd), "sub" => by_type(Isub, Fsub), "mul" => by_type(Imul, Fmul),
        "neg" => by_type(Ineg, Fneg), "abs" => by_type(Iabs, Fabs),
        "div_s" => Sdiv, "div_u" => Udiv, "rem_s" => Srem, "rem_u" => Urem,
        "and" => Band, "or" => Bor, "xor" => Bxor, "not" => Bnot,
        "shl" => Ishl, "shr_s" => Sshr, "shr_u" => Ushr, "rotl" => Rotl, "rotr" => Rotr,
        "clz" => Clz, "ctz" => Ctz, "popcnt" => Popcnt,
        "min_s" => Smin, "min_u" => Umin, "max_s" => Smax, "max_u" => Umax, "avgr_u" => AvgRound,
        "add_sat_s" => SaddSat, "add_sat_u" => UaddSat, "sub_sat_s" => SsubSat, "sub_sat_u" => UsubSat,
        "q15_mulr_sat_s" => SqmulRoundSat, "swizzle" => Swizzle,
        "div" => Fdiv, "min" => Fmin, "max" => Fmax, "sqrt" => Sqrt, "copysign" => Fcopysign,
        "ceil" => Ceil, "floor" => Floor, "trunc" => Trunc, "nearest" => Nearest,
        _ => return None,
    })
}

impl Translator<'_, '_> {
    pub fn compute(&mut self, operator: &Operator<'_>) -> Result<()> {
        let name = name(operator);
        let value = name.split_once('_').and_then(|(ty, operation)| {
            let ty = parse_type(ty)?;
            (self.plain(operation, ty))
                .or_else(|| self.comparison(operation, ty))
                .or_else(|| self.conversion(operation, ty))
                .or_else(|| self.other(operator, operation, ty))
        });
        self.stack
            .push(value.with_context(|| format!("{name} has no translation"))?);
        Ok(())
    }

    fn unary(&mut self, opcode: Opcode, controlling: Type, x: Value) -> Value {
        let (inst, dfg) = self.builder.ins().Unary(opcode, controlling, x);
        dfg.first_result(inst)
    }

    fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        let ty = self.type_of(x);
        let (inst, dfg) = self.builder.ins().Binary(opcode, ty, x, y);
        dfg.first_result(inst)
    }

    fn pop_two(&mut self, ty: Type) -> (Value, Value) {
        let y = self.pop_as(ty);
        (self.pop_as(ty), y)
    }

    fn plain(&mut self, operation: &str, mut ty: Type) -> Option<Value> {
        let opcode = same_as(operation, ty)?;
        if matches!(opcode, Band | Bor | Bxor | Bnot) {
            ty = self.type_of(*self.stack.last()?);
        }
        let last = if matches!(opcode, Ishl | Sshr | Ushr) {
            self.pop()
        } else {
            self.pop_as(ty)
        };
        if opcode.constraints().num_fixed_value_arguments() == 1 {
            return Some(self.unary(opcode, ty, last));
        }
        let first = self.pop_as(ty);
        Some(self.binary(opcode, first, last))
    }

    fn comparison(&mut self, operation: &str, ty: Type) -> Option<Value> {
        let holds = if ty.lane_type().is_float() {
            let condition: FloatCC = operation.parse().ok()?;
            let (x, y) = self.pop_two(ty);
            self.builder.ins().fcmp(condition, x, y)
        } else if operation == "eqz" {
            let x = self.pop();
            self.builder.ins().icmp_imm_u(IntCC::Equal, x, 0)
        } else {
            let (relation, sign) = operation.split_once('_').unwrap_or((operation, ""));
            let condition: IntCC = format!("{sign}{relation}").parse().ok()?;
            let (x, y) = self.pop_two(ty);
            self.builder.ins().icmp(condition, x, y)
        };
        Some(if ty.is_vector() {
            holds
        } else {
            self.builder.ins().uextend(I32, holds)
        })
    }

    /// The operations that name a second type, as `i32_trunc_sat_f64_u` does.
    fn conversion(&mut self, operation: &str, to: Type) -> Option<Value> {
        let (word, from) = operation
            .split('_')
            .find_map(|word| Some((word, parse_type(word)?)))?;
        let (verb, suffix) = operation.split_once(word)?;
        let by_sign = |signed, unsigned| {
            if suffix.starts_with("_s") {
                signed
            } else {
                unsigned
            }
        };
        let (low, high) = (
            by_sign(SwidenLow, UwidenLow),
            by_sign(SwidenHigh, UwidenHigh),
        );
        let x = self.pop_as(from);
        Some(match verb.trim_end_matches('_') {
            "wrap" => self.unary(Ireduce, to, x),
            "extend" => self.unary(by_sign(Sextend, Uextend), to, x),
            "trunc" => self.unary(by_sign(FcvtToSint, FcvtToUint), to, x),
            "trunc_sat" if from == F64X2 => {
                let wide = self.unary(by_sign(FcvtToSintSat, FcvtToUintSat), I64X2, x);
                let zero = self.zero(I64X2);
                self.binary(by_sign(Snarrow, Uunarrow), wide, zero)
            }
            "trunc_sat" => self.unary(by_sign(FcvtToSintSat, FcvtToUintSat), to, x),
            "convert" => self.unary(by_sign(FcvtFromSint, FcvtFromUint), to, x),
            "convert_low" => {
                let wide = self.unary(low, from, x);
                self.unary(by_sign(FcvtFromSint, FcvtFromUint), to, wide)
            }
            "demote" if to.is_vector() => self.builder.ins().fvdemote(x),
            "demote" => self.unary(Fdemote, to, x),
            "promote" => self.unary(Fpromote, to, x),
            "promote_low" => self.builder.ins().fvpromote_low(x),
            "reinterpret" => self.cast(x, to),
            "extend_low" => self.unary(low, from, x),
            "extend_high" => self.unary(high, from, x),
            "narrow" => {
                let first = self.pop_as(from);
                self.binary(by_sign(Snarrow, Unarrow), first, x)
            }
            "extadd_pairwise" => {
                let [low, high] = [low, high].map(|half| self.unary(half, from, x));
                self.binary(IaddPairwise, low, high)
            }
            verb @ ("extmul_low" | "extmul_high" | "dot") => {
                let operands = [self.pop_as(from), x];
                let mut product = |half| {
                    let [x, y] = operands.map(|operand| self.unary(half, from, operand));
                    self.binary(Imul, x, y)
                };
                match verb {
                    "extmul_low" => product(low),
                    "extmul_high" => product(high),
                    _ => {
                        let [low, high] = [low, high].map(product);
                        self.binary(IaddPairwise, low, high)
                    }
                }
            }
            _ => return None,
        })
    }

    fn other(&mut self, operator: &Operator<'_>, operation: &str, ty: Type) -> Option<Value> {
        Some(match operation {
            "extend8_s" | "extend16_s" | "extend32_s" => {
                let width = operation
                    .trim_matches(|c: char| !c.is_ascii_digit())
                    .parse()
                    .ok()?;
                let x = self.pop();
                let narrow = self.unary(Ireduce, Type::int(width)?, x);
                self.unary(Sextend, ty, narrow)
            }
            "splat" => {
                let lane = self.pop_lane(ty);
                self.unary(Splat, ty, lane)
            }
            "replace_lane" => {
                let (lane, vector) = (self.pop_lane(ty), self.pop_as(ty));
                self.builder
                    .ins()
                    .insertlane(vector, lane, lane_index(operator)?)
            }
            "extract_lane" | "extract_lane_s" | "extract_lane_u" => {
                let vector = self.pop_as(ty);
                let lane = self
                    .builder
                    .ins()
                    .extractlane(vector, lane_index(operator)?);
                match operation {
                    "extract_lane_s" => self.unary(Sextend, I32, lane),
                    "extract_lane_u" => self.unary(Uextend, I32, lane),
                    _ => lane,
                }
            }
            "shuffle" => {
                let Operator::I8x16Shuffle { lanes } = operator else {
                    return None;
                };
                let (x, y) = self.pop_two(ty);
                let mask = self.builder.func.dfg.immediates.push(lanes[..].into());
                self.builder.ins().shuffle(x, y, mask)
            }
            "andnot" => {
                let (x, y) = self.pop_two(ty);
                let inverted = self.unary(Bnot, ty, y);
                self.binary(Band, x, inverted)
            }
            "bitselect" => {
                let mask = self.pop();
                let (x, y) = self.pop_two(self.type_of(mask));
                self.builder.ins().bitselect(mask, x, y)
            }
            "pmin" | "pmax" => {
                let (x, y) = self.pop_two(ty);
                let (less, greater) = if operation == "pmin" { (y, x) } else { (x, y) };
                let takes_second = self.builder.ins().fcmp(FloatCC::LessThan, less, greater);
                let mask = self.cast(takes_second, ty);
                self.builder.ins().bitselect(mask, y, x)
            }
            "any_true" | "all_true" => {
                let x = self.pop_as(ty);
                let holds = self.unary(
                    if operation == "any_true" {
                        VanyTrue
                    } else {
                        VallTrue
                    },
                    ty,
                    x,
                );
                self.unary(Uextend, I32, holds)
            }
            "bitmask" => {
                let x = self.pop_as(ty);
                self.unary(VhighBits, I32, x)
            }
            _ => return None,
        })
    }

    fn pop_lane(&mut self, ty: Type) -> Value {
        let x = self.pop();
        if ty.lane_bits() < 32 {
            self.unary(Ireduce, ty.lane_type(), x)
        } else {
            x
        }
    }
}

#[rustfmt::skip]
fn lane_index(operator: &Operator<'_>) -> Option<u8> {
    use Operator::*;
    match *operator {
        I8x16ExtractLaneS { lane } | I8x16ExtractLaneU { lane } | I8x16ReplaceLane { lane }
        | I16x8ExtractLaneS { lane } | I16x8ExtractLaneU { lane } | I16x8ReplaceLane { lane }
        | I32x4ExtractLane { lane } | I32x4ReplaceLane { lane }
        | I64x2ExtractLane { lane } | I64x2ReplaceLane { lane }
        | F32x4ExtractLane { lane } | F32x4ReplaceLane { lane }
        | F64x2ExtractLane { lane } | F64x2ReplaceLane { lane } => Some(lane),
        _ => None,
    }
}
