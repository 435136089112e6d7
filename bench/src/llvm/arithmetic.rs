//! Constants, and operations that treat all lanes alike.

use super::{Operand, Printer, Shape, boolean};
use anyhow::Result;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Inst, InstructionData as Data, Opcode, Opcode::*};
use itertools::Itertools;

/// What LLVM has that does just the same.
enum Counterpart {
    Instruction(&'static str),
    Intrinsic(&'static str),
    Cast(&'static str),
}

#[rustfmt::skip]
fn counterpart(opcode: Opcode) -> Option<Counterpart> {
    use Counterpart::*;
    Some(match opcode {
        Iadd => Instruction("add"), Isub => Instruction("sub"), Imul => Instruction("mul"),
        Fadd => Instruction("fadd"), Fsub => Instruction("fsub"),
        Fmul => Instruction("fmul"), Fdiv => Instruction("fdiv"),
        Smin => Intrinsic("smin"), Umin => Intrinsic("umin"),
        Smax => Intrinsic("smax"), Umax => Intrinsic("umax"),
        UaddSat => Intrinsic("uadd.sat"), SaddSat => Intrinsic("sadd.sat"),
        UsubSat => Intrinsic("usub.sat"), SsubSat => Intrinsic("ssub.sat"),
        Popcnt => Intrinsic("ctpop"), Bswap => Intrinsic("bswap"), Bitrev => Intrinsic("bitreverse"),
        Sqrt => Intrinsic("sqrt"), Fma => Intrinsic("fma"),
        Fabs => Intrinsic("fabs"), Fcopysign => Intrinsic("copysign"),
        Fmin => Intrinsic("minimum"), Fmax => Intrinsic("maximum"),
        Ceil => Intrinsic("ceil"), Floor => Intrinsic("floor"), Trunc => Intrinsic("trunc"),
        // POWER has an instruction for this one only, and the rounding mode is the default.
        Nearest => Intrinsic("rint"),
        Ireduce => Cast("trunc"), Uextend => Cast("zext"), Sextend => Cast("sext"),
        Fpromote => Cast("fpext"), Fdemote => Cast("fptrunc"), Bitcast => Cast("bitcast"),
        FcvtFromSint => Cast("sitofp"), FcvtFromUint => Cast("uitofp"),
        _ => return None,
    })
}

fn float_predicate(condition: FloatCC) -> String {
    match condition {
        FloatCC::NotEqual => "une".to_owned(),
        _ if condition.to_string().len() == 2 => format!("o{condition}"),
        _ => condition.to_string(),
    }
}

fn constant(shape: Shape, bits: u128) -> Operand {
    let lanes = (0..shape.lanes).map(|i| {
        let lane =
            (bits >> (i * shape.bits) << (128 - shape.bits)).cast_signed() >> (128 - shape.bits);
        shape.with_lanes(1).named(match shape.is_float {
            true => format!(
                "bitcast (i{} {lane} to {})",
                shape.bits,
                shape.with_lanes(1)
            ),
            false => lane.to_string(),
        })
    });
    match &lanes.collect_vec()[..] {
        [scalar] => scalar.clone(),
        lanes => shape.named(format!("<{}>", lanes.iter().format(", "))),
    }
}

impl Printer<'_> {
    pub(super) fn compute(&mut self, inst: Inst) -> Result<Operand> {
        let dfg = &self.function.dfg;
        let (arguments, result) = (dfg.inst_args(inst), dfg.first_result(inst));
        let (operands, to) = (
            arguments
                .iter()
                .map(|&value| self.operand(value))
                .collect_vec(),
            self.shape(result),
        );
        let holds = match dfg.insts[inst] {
            Data::UnaryImm { imm, .. } => return Ok(constant(to, imm.bits() as u128)),
            Data::UnaryIeee32 { imm, .. } => return Ok(constant(to, imm.bits().into())),
            Data::UnaryIeee64 { imm, .. } => return Ok(constant(to, imm.bits().into())),
            Data::UnaryConst {
                constant_handle, ..
            } => {
                let bytes = dfg.constants.get(constant_handle).clone().expand_to(16);
                return Ok(constant(
                    to,
                    u128::from_le_bytes(bytes.as_slice().try_into()?),
                ));
            }
            Data::FuncAddr { func_ref, .. } => {
                return Ok(to.named(format!("ptrtoint (ptr {} to i64)", self.symbol(func_ref)?)));
            }
            Data::Ternary {
                opcode: Select | SelectSpectreGuard,
                ..
            } => {
                let condition = self.truth(arguments[0]);
                return Ok(self.select(&condition, &operands[1], &operands[2]));
            }
            Data::Unary { opcode: Bmask, .. } => {
                let holds = self.truth(arguments[0]);
                return Ok(self.resize(&holds, to.bits, true));
            }
            Data::Unary {
                opcode: Uextend,
                arg,
            } if self.truths.contains_key(&dfg.resolve_aliases(arg)) => self.truth(arg),
            Data::IntCompare { cond, .. } => {
                self.compare(cond.to_static_str(), &operands[0], &operands[1])
            }
            Data::FloatCompare { cond, .. } => {
                self.compare(&float_predicate(cond), &operands[0], &operands[1])
            }
            data => {
                return match self.lane_wise(data.opcode(), &operands, to) {
                    Some(result) => Ok(result),
                    None => self.across_lanes(data, &operands, to),
                };
            }
        };
        let extended = self.resize(&holds, to.bits, to.lanes > 1);
        self.truths.insert(result, holds);
        Ok(extended)
    }

    fn lane_wise(&mut self, opcode: Opcode, operands: &[Operand], to: Shape) -> Option<Operand> {
        let (x, y) = (operands.first()?, operands.last()?);
        Some(match (counterpart(opcode), opcode) {
            (Some(Counterpart::Instruction(name)), _) => self.binary(name, x, y),
            (Some(Counterpart::Intrinsic(name)), _) => self.intrinsic(name, operands),
            (Some(Counterpart::Cast(name)), _) => self.cast(name, x, to),
            (_, Ineg) => self.binary("sub", &to.zero(), x),
            (_, Fneg) => self.emit(to, format!("fneg {x}")),
            (_, Iabs) => self.intrinsic("abs", &[x.clone(), boolean(false)]),
            (_, Clz) => self.intrinsic("ctlz", &[x.clone(), boolean(false)]),
            (_, Ctz) => self.intrinsic("cttz", &[x.clone(), boolean(false)]),
            (_, Band | Bor | Bxor | Bnot | Bitselect) => self.bitwise(opcode, operands, to),
            (_, Ishl | Ushr | Sshr | Rotl | Rotr) => self.shift(opcode, x, y),
            (_, Udiv | Sdiv | Urem | Srem) => self.divide(opcode, x, y),
            (_, Umulhi | Smulhi | AvgRound | SqmulRoundSat) => self.in_double_width(opcode, x, y),
            (_, FcvtToSintSat | FcvtToUintSat) => {
                let name = if opcode == FcvtToSintSat {
                    "fptosi"
                } else {
                    "fptoui"
                };
                self.emit(
                    to,
                    format!(
                        "call {to} @llvm.{name}.sat.{}.{}({x})",
                        to.suffix(),
                        x.shape.suffix()
                    ),
                )
            }
            (_, FcvtToSint | FcvtToUint) => self.checked_conversion(x, to, opcode == FcvtToSint),
            _ => return None,
        })
    }

    fn bitwise(&mut self, opcode: Opcode, operands: &[Operand], to: Shape) -> Operand {
        let x = operands
            .iter()
            .map(|operand| self.as_ints(operand))
            .collect_vec();
        let ones = x[0].shape.splat(-1);
        let bits = match opcode {
            Band => self.binary("and", &x[0], &x[1]),
            Bor => self.binary("or", &x[0], &x[1]),
            Bxor => self.binary("xor", &x[0], &x[1]),
            Bnot => self.binary("xor", &x[0], &ones),
            _ => {
                let inverted = self.binary("xor", &x[0], &ones);
                let (chosen, other) = (
                    self.binary("and", &x[0], &x[1]),
                    self.binary("and", &inverted, &x[2]),
                );
                self.binary("or", &chosen, &other)
            }
        };
        self.cast("bitcast", &bits, to)
    }

    fn shift(&mut self, opcode: Opcode, x: &Operand, amount: &Operand) -> Operand {
        let shape = x.shape;
        let amount = match amount.text.parse::<i64>() {
            Ok(constant) => shape.splat(constant.rem_euclid(shape.bits.into())),
            Err(_) => {
                let mut amount = self.resize(amount, shape.bits, false);
                // LLVM's funnel shifts take their amount modulo the width, and its others do not.
                if !matches!(opcode, Rotl | Rotr) {
                    amount = self.binary("and", &amount, &amount.shape.splat(shape.bits - 1));
                }
                self.splat(&amount, shape)
            }
        };
        match opcode {
            Ishl => self.binary("shl", x, &amount),
            Ushr => self.binary("lshr", x, &amount),
            Sshr => self.binary("ashr", x, &amount),
            _ => self.intrinsic(
                if opcode == Rotl { "fshl" } else { "fshr" },
                &[x.clone(), x.clone(), amount],
            ),
        }
    }

    fn divide(&mut self, opcode: Opcode, x: &Operand, y: &Operand) -> Operand {
        let (shape, mut y) = (x.shape, y.clone());
        if matches!(y.text.parse::<i64>(), Err(_) | Ok(0 | -1)) {
            let is_zero = self.compare("eq", &y, &shape.zero());
            self.trap_if(&is_zero, true);
            if matches!(opcode, Sdiv | Srem) {
                let negates = self.compare("eq", &y, &shape.splat(-1));
                if opcode == Srem {
                    y = self.select(&negates, &shape.splat(1), &y);
                } else {
                    let is_least = self.compare("eq", x, &shape.splat(-1_i128 << (shape.bits - 1)));
                    let overflows = self.binary("and", &negates, &is_least);
                    self.trap_if(&overflows, true);
                }
            }
        }
        self.binary(&opcode.to_string(), x, &y)
    }

    fn in_double_width(&mut self, opcode: Opcode, x: &Operand, y: &Operand) -> Operand {
        let bits = x.shape.bits;
        let is_signed = matches!(opcode, Smulhi | SqmulRoundSat);
        let [x, y] = [x, y].map(|operand| self.resize(operand, 2 * bits, is_signed));
        let (combine, bias, shift) = match opcode {
            AvgRound => ("add", 1, 1),
            SqmulRoundSat => ("mul", 1_i64 << (bits - 2), bits - 1),
            _ => ("mul", 0, bits),
        };
        let wide = self.binary(combine, &x, &y);
        let wide = self.binary("add", &wide, &x.shape.splat(bias));
        let mut wide = self.binary(
            if is_signed { "ashr" } else { "lshr" },
            &wide,
            &x.shape.splat(shift),
        );
        if opcode == SqmulRoundSat {
            wide = self.intrinsic("smin", &[wide, x.shape.splat((1_i64 << (bits - 1)) - 1)]);
        }
        self.resize(&wide, bits, false)
    }

    fn checked_conversion(&mut self, x: &Operand, to: Shape, is_signed: bool) -> Operand {
        let float = |value: f64| match x.shape.bits {
            32 => constant(x.shape, (value as f32).to_bits().into()),
            _ => constant(x.shape, value.to_bits().into()),
        };
        let end = f64::from(to.bits - u32::from(is_signed)).exp2();
        let least = if is_signed { -end } else { 0.0 };
        // One less than the least integer may be no float, and then nothing lies between the two.
        let (below, least) = (float(least - 1.0), float(least));
        let too_low = self.compare(
            if below.text == least.text {
                "ult"
            } else {
                "ule"
            },
            x,
            &below,
        );
        self.trap_if(&too_low, true);
        let too_high = self.compare("oge", x, &float(end));
        self.trap_if(&too_high, true);
        self.cast(if is_signed { "fptosi" } else { "fptoui" }, x, to)
    }
}
