//! One machine instruction: its record, its encoding and its text.

use crate::row::Piece;
use crate::{Op, PhysReg, Reg, Row, Type};
use cranelift_codegen::ir::{self, TrapCode};
use std::fmt::{self, Write};
use std::num::NonZeroU8;

/// A machine instruction.
#[derive(Clone, Copy)]
pub struct Inst {
    /// Its row.
    pub op: Op,
    /// Its type operand.
    pub ty: Type,
    /// Where it came from.
    pub origin: Origin,
    /// Its type and immediates, as they are encoded. A branch keeps its local label above them.
    pub bits: u64,
    /// Its register operands, in the order of [`Row::operands`].
    pub regs: [Reg; 4],
}

/// The CLIF instruction that something stands for, and what it means if an access or a trap for that faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u32);

impl Origin {
    /// CLIF instructions are numbered below this.
    pub const LIMIT: u32 = (1 << 24) - 1;
    /// No instruction, and no trap.
    pub const NONE: Self = Self(Self::LIMIT);

    /// That instruction, without a trap.
    #[inline]
    pub fn of(inst: ir::Inst) -> Self {
        Self(inst.as_u32())
    }

    /// The CLIF instruction.
    #[inline]
    pub fn inst(self) -> Option<ir::Inst> {
        let number = self.0 & Self::LIMIT;
        (number != Self::LIMIT).then(|| ir::Inst::from_u32(number))
    }

    /// The trap's meaning.
    #[inline]
    pub fn trap(self) -> Option<TrapCode> {
        NonZeroU8::new((self.0 >> 24) as u8).map(TrapCode::from_raw)
    }

    /// The same instruction with another trap, or none.
    #[inline]
    pub fn with_trap(self, code: Option<TrapCode>) -> Self {
        let code = code.map_or(0, |code| code.as_raw().get());
        Self(self.0 & Self::LIMIT | u32::from(code) << 24)
    }
}

impl Inst {
    /// An instruction from its encoded parts. The constructors of each target check those.
    #[inline]
    pub fn new(op: Op, ty: Type, bits: u64, regs: [Reg; 4]) -> Self {
        Self {
            op,
            ty,
            origin: Origin::NONE,
            bits,
            regs,
        }
    }

    /// Its row.
    #[inline]
    pub fn row(&self) -> &'static Row {
        self.op.row()
    }

    /// The registers that it writes.
    #[inline]
    pub fn defs(&self) -> &[Reg] {
        &self.regs[..self.row().defs.into()]
    }

    /// The registers that it reads.
    #[inline]
    pub fn uses(&self) -> &[Reg] {
        &self.regs[self.row().defs.into()..self.row().count.into()]
    }

    /// The `index` of a pseudo-instruction.
    #[inline]
    pub fn index(&self) -> usize {
        self.bits as usize
    }

    /// This branch, to the `LABEL` of that number.
    ///
    /// A branch without a label goes to its trap, or else takes the first edge of its block.
    pub fn to_label(mut self, label: u32) -> Self {
        self.bits |= u64::from(label + 1) << 32;
        self
    }

    /// The label that this branch was given.
    #[inline]
    pub fn label(&self) -> Option<u32> {
        ((self.bits >> 32) as u32).checked_sub(1)
    }

    /// This conditional branch, taken when it was not.
    #[inline]
    pub fn inverted(mut self) -> Self {
        debug_assert_ne!(self.row().inverse, 0);
        self.bits ^= u64::from(self.row().inverse);
        self
    }

    /// Its operands, all of which must be physical.
    #[inline]
    pub fn physical_regs(&self) -> [PhysReg; 4] {
        self.regs.map(Reg::physical)
    }

    /// Its encoding with these registers. Of two words, the upper comes first.
    #[inline(always)]
    pub fn encode(&self, registers: [PhysReg; 4]) -> u64 {
        let row = self.row();
        debug_assert!(
            (row.operands.iter().zip(registers).take(row.count.into()))
                .all(|(operand, register)| operand.class.registers().contains(register)),
            "{self:?} cannot take {registers:?}",
        );
        let operands = row.operands.iter().zip(registers);
        let mut placed = (operands.clone()).fold(0, |bits, (operand, r)| bits | operand.place(r));
        if u32::from_le_bytes(registers.map(|register| register.0)) & 0x2020_2020 != 0 {
            placed = operands.fold(placed, |bits, (operand, r)| {
                bits | operand.place_sixth_bit(r)
            });
        }
        row.encoding | self.bits | u64::from(placed)
    }

    /// Its text in GNU syntax, with `reference` for its label or symbol.
    pub fn text(&self, reference: &str) -> String {
        let mut text = String::new();
        for piece in self.row().syntax.template {
            match *piece {
                Piece::Literal(literal) => text += literal,
                Piece::Register(index, spell) => match self.regs[index] {
                    reg if reg.is_virtual() => self.write_virtual(&mut text, index),
                    reg => text += &spell(reg.physical(), self.ty, self.bits),
                },
                Piece::Immediate(field) => text += &field.show(self.bits, self.ty),
                Piece::Text(spell) => text += &spell(self.ty),
                Piece::Reference => text += reference,
            }
        }
        text
    }

    fn write_virtual(&self, text: &mut String, index: usize) {
        let reg = self.regs[index];
        match self.row().operands[index].tie {
            0 => write!(text, "{reg:?}"),
            tie => write!(text, "{reg:?}={:?}", self.regs[usize::from(tie)]),
        }
        .expect("a string takes any text");
    }
}

impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text("..."))
    }
}
