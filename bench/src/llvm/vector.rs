//! Operations in which lanes change places or meet.

use super::{Operand, Printer, Shape};
use anyhow::{Result, bail};
use cranelift_codegen::ir::{InstructionData as Data, Opcode::*, types::I32};
use itertools::Itertools;
use powerlift::Arch;

impl Printer<'_> {
    pub(super) fn across_lanes(
        &mut self,
        data: Data,
        operands: &[Operand],
        to: Shape,
    ) -> Result<Operand> {
        let (Some(x), Some(y)) = (operands.first(), operands.last()) else {
            bail!("no translation")
        };
        let (opcode, lanes) = (data.opcode(), to.lanes);
        Ok(match (opcode, data) {
            (_, Data::BinaryImm8 { imm, .. }) => {
                self.emit(to, format!("extractelement {x}, i32 {imm}"))
            }
            (_, Data::TernaryImm8 { imm, .. }) => {
                self.emit(to, format!("insertelement {x}, {y}, i32 {imm}"))
            }
            (_, Data::Shuffle { imm, .. }) => self.shuffle(
                x,
                y,
                self.function.dfg.immediates[imm]
                    .iter()
                    .map(|&index| index.into()),
            ),
            (Splat, _) => self.splat(x, to),
            (ScalarToVector, _) => {
                self.emit(to, format!("insertelement {}, {x}, i32 0", to.zero()))
            }
            (Swizzle, _) => self.swizzle(x, y),
            (VanyTrue | VallTrue | VhighBits, _) => {
                let x = self.as_ints(x);
                let tests = self.compare(
                    if opcode == VhighBits { "slt" } else { "ne" },
                    &x,
                    &x.shape.zero(),
                );
                let bits = self.cast("bitcast", &tests, to.of_ints(x.shape.lanes));
                let summary = match opcode {
                    VanyTrue => self.compare("ne", &bits, &bits.shape.zero()),
                    VallTrue => self.compare("eq", &bits, &bits.shape.splat(-1)),
                    _ => bits,
                };
                self.resize(&summary, to.bits, false)
            }
            (IaddPairwise, _) => {
                let [even, odd] =
                    [0, 1].map(|first| self.shuffle(x, y, (first..2 * lanes).step_by(2)));
                self.binary("add", &even, &odd)
            }
            (SwidenLow | UwidenLow | SwidenHigh | UwidenHigh, _) => {
                let first = if matches!(opcode, SwidenLow | UwidenLow) {
                    0
                } else {
                    lanes
                };
                let half = self.shuffle(x, x, first..first + lanes);
                self.resize(&half, to.bits, matches!(opcode, SwidenLow | SwidenHigh))
            }
            (Snarrow | Unarrow | Uunarrow, _) => {
                let [x, y] =
                    [x, y].map(|wide| self.narrow(wide, opcode != Uunarrow, opcode == Snarrow));
                self.shuffle(&x, &y, 0..lanes)
            }
            (Fvdemote, _) => {
                let half = self.cast("fptrunc", x, to.with_lanes(2));
                self.shuffle(&half, &half.shape.zero(), 0..lanes)
            }
            (FvpromoteLow, _) => {
                let half = self.shuffle(x, x, 0..lanes);
                self.cast("fpext", &half, to)
            }
            _ => bail!("no translation"),
        })
    }

    pub(super) fn splat(&mut self, lane: &Operand, to: Shape) -> Operand {
        if to.lanes == 1 {
            return lane.clone();
        }
        let first = self.emit(to, format!("insertelement {to} poison, {lane}, i32 0"));
        self.shuffle(&first, &to.named("poison"), (0..to.lanes).map(|_| 0))
    }

    fn shuffle(&mut self, x: &Operand, y: &Operand, indices: impl Iterator<Item = u32>) -> Operand {
        let indices = indices
            .map(|index| Shape::from(I32).named(index))
            .collect_vec();
        let lanes = indices.len() as u32;
        if let [index] = &indices[..] {
            return self.emit(
                x.shape.with_lanes(1),
                format!("extractelement {x}, {index}"),
            );
        }
        self.emit(
            x.shape.with_lanes(lanes),
            format!(
                "shufflevector {x}, {y}, <{lanes} x i32> <{}>",
                indices.iter().format(", ")
            ),
        )
    }

    fn narrow(&mut self, wide: &Operand, from_signed: bool, to_signed: bool) -> Operand {
        let (shape, bits) = (wide.shape, wide.shape.bits / 2);
        let most = (1_i64 << (bits - u32::from(to_signed))) - 1;
        let mut clamped = wide.clone();
        if from_signed {
            clamped = self.intrinsic(
                "smax",
                &[clamped, shape.splat(if to_signed { !most } else { 0 })],
            );
        }
        clamped = self.intrinsic(
            if from_signed { "smin" } else { "umin" },
            &[clamped, shape.splat(most)],
        );
        self.resize(&clamped, bits, false)
    }

    /// LLVM has no portable form of it, so this is what a front end would ask of each target.
    fn swizzle(&mut self, table: &Operand, indices: &Operand) -> Operand {
        let shape = table.shape;
        if self.arch == Arch::Aarch64 {
            return self.intrinsic("aarch64.neon.tbl1", &[table.clone(), indices.clone()]);
        }
        let bounded = self.intrinsic("umin", &[indices.clone(), shape.splat(16)]);
        let big_endian = self.binary("xor", &bounded, &shape.splat(-1));
        let words = self.cast("bitcast", table, shape.of_ints(32).with_lanes(4));
        let call = format!(
            "call {} @llvm.ppc.altivec.vperm({}, {words}, {big_endian})",
            words.shape,
            words.shape.zero()
        );
        let permuted = self.emit(words.shape, call);
        self.cast("bitcast", &permuted, shape)
    }
}
