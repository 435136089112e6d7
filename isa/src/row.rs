//! What the instruction tables say of each instruction.

use crate::field::{Field, Types};
use crate::{Arch, Class, Features, PhysReg, Type, aarch64, ppc64, pseudo};
use std::fmt;

/// An opcode: the number of a table row, above the shape of its operands.
///
/// Every pass branches on the shape, and a mispredicted branch costs less if it needs no row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Op(u16);

include!(concat!(env!("OUT_DIR"), "/rows.rs"));

impl Op {
    const SHAPE_BITS: u32 = 5;
    /// Any other shape is the number of definitions and of operands, as two octal digits.
    const BINDING_SHAPE: u16 = 0o07;

    pub(crate) const fn new(number: u16, defs: u8, count: u8, binds: bool) -> Self {
        assert!(number.leading_zeros() >= Self::SHAPE_BITS && defs <= 3 && count <= 4);
        let shape = if binds {
            Self::BINDING_SHAPE
        } else {
            (defs << 3 | count) as u16
        };
        Self(number << Self::SHAPE_BITS | shape)
    }

    /// Every opcode of every target.
    pub fn all() -> impl Iterator<Item = Self> {
        (ROWS.iter().zip(0..)).map(|(row, number)| {
            Self::new(
                number,
                row.defs,
                row.count,
                row.effects.contains(Effects::BINDS),
            )
        })
    }

    /// Its row.
    #[inline]
    pub fn row(self) -> &'static Row {
        &ROWS[usize::from(self.0 >> Self::SHAPE_BITS)]
    }

    #[inline]
    fn shape(self) -> u16 {
        self.0 % (1 << Self::SHAPE_BITS)
    }

    /// Whether its row has [`Effects::BINDS`].
    #[inline]
    pub fn binds(self) -> bool {
        self.shape() == Self::BINDING_SHAPE
    }

    /// Calls `visit` with the numbers of its definitions and operands, unless it binds.
    ///
    /// They are constants for the usual rows, so that loops over operands unroll.
    #[inline(always)]
    pub fn with_shape<T>(self, visit: impl FnOnce(usize, usize) -> T) -> Option<T> {
        Some(match self.shape() {
            0o00 => visit(0, 0),
            0o01 => visit(0, 1),
            0o02 => visit(0, 2),
            0o11 => visit(1, 1),
            0o12 => visit(1, 2),
            0o13 => visit(1, 3),
            Self::BINDING_SHAPE => return None,
            shape => visit(usize::from(shape >> 3), usize::from(shape & 7).min(4)),
        })
    }

    /// What the CPU must have to run it on `ty`.
    pub fn features(self, ty: Type) -> Features {
        let row = self.row();
        let needs = row.syntax.types.needs.iter().filter(|need| need.0 == ty);
        needs.fold(row.features, |all, need| all | need.1)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().syntax.name)
    }
}

bitflags::bitflags! {
    /// What an instruction does that its operands do not show.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Effects: u16 {
        /// Reads memory.
        const LOAD = 1 << 0;
        /// Writes memory.
        const STORE = 1 << 1;
        /// Writes NZCV or a CR field.
        const SETS_FLAGS = 1 << 2;
        /// Reads NZCV or a CR field.
        const READS_FLAGS = 1 << 3;
        /// Writes POWER's carry.
        const SETS_CARRY = 1 << 4;
        /// Reads POWER's carry.
        const READS_CARRY = 1 << 5;
        /// Writes POWER's count register.
        const SETS_CTR = 1 << 6;
        /// Raises a signal, always or on a condition of its own.
        const TRAPS = 1 << 7;
        /// Has some other effect, or depends on where it stands.
        const PINNED = 1 << 8;
        /// Has a [`Binding`](crate::mir::Binding) in place of operands.
        const BINDS = 1 << 9;
        /// Its two words are one instruction, which may not cross 64 bytes.
        const PREFIXED = 1 << 10;
        /// An upper bit that is zero in either source is zero in the result.
        const KEEPS_ZEROS = 1 << 11;
        /// An extension that both sources have is the result's too.
        const KEEPS_EXTENSION = 1 << 12;
    }
}

/// A row of an instruction table.
pub struct Row {
    /// The bits with every field zero. Of two words, the upper comes first.
    pub encoding: u64,
    /// The register operands, those that it defines first.
    pub operands: [Operand; 4],
    /// How many registers it defines.
    pub defs: u8,
    /// How many register operands it has.
    pub count: u8,
    /// How many words it takes, or 0 if the assembler spells it out.
    pub words: u8,
    /// What else it does.
    pub effects: Effects,
    /// What the CPU must have.
    pub features: Features,
    /// The bit that turns a conditional branch into its opposite.
    pub inverse: u32,
    /// The position and width of the distance to its label, in words.
    pub reach: Option<(u8, u8)>,
    /// The access to try if this one does not suit.
    pub otherwise: Option<Op>,
    /// The bits of an access's type and its offset or index mode, if that fits.
    pub place_offset: fn(i64, Type) -> Option<u64>,
    /// What only listings and tests need.
    pub syntax: &'static Syntax,
}

/// A register operand of a row.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The registers that it can name.
    pub class: Class,
    /// The operand whose register this definition must share, or 0.
    pub tie: u8,
    low: u32,
    high: u32,
}

impl Operand {
    const UNUSED: Self = Self {
        class: Class::Gpr,
        tie: 0,
        low: 0,
        high: 0,
    };

    /// The bits that name `register` among 32.
    #[inline]
    pub(crate) fn place(&self, register: PhysReg) -> u32 {
        u32::from(register.0 & 31) * self.low
    }

    /// The bit that chooses the upper half of the VSX registers.
    #[inline]
    pub(crate) fn place_sixth_bit(&self, register: PhysReg) -> u32 {
        u32::from(register.0 >> 5 & 1) * self.high
    }
}

/// How a row is written.
pub struct Syntax {
    /// Its name in the table.
    pub name: &'static str,
    /// Its target, unless both share it.
    pub arch: Option<Arch>,
    /// The types that it takes.
    pub types: Types,
    /// For a load, the `zero` and `sign` of its result, from the bits of its type.
    pub extension: fn(i64) -> (i64, i64),
    /// Its assembly text.
    pub template: &'static [Piece],
}

/// A part of an instruction's text.
pub enum Piece {
    /// Fixed text.
    Literal(&'static str),
    /// The operand of this number, spelled from the register, the type and the instruction's bits.
    Register(usize, fn(PhysReg, Type, u64) -> String),
    /// A number or a name.
    Immediate(&'static Field),
    /// Text that depends on the type.
    Text(fn(Type) -> String),
    /// A label or a symbol.
    Reference,
}
