//! Registers, numbered alike on both targets.
//!
//! General registers are 0 to 31. Vector registers, which floats share, start at 64.
//! Two more stand for what a general register's number means in a base field.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

/// A register of the machine.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PhysReg(pub u8);

impl PhysReg {
    /// How many numbers there are.
    pub const COUNT: usize = 128;
    /// The zero that POWER reads in place of r0 as a base.
    pub const BASE_ZERO: Self = Self(32);
    /// The stack pointer that AArch64 reads in place of the zero register as a base.
    pub const BASE_SP: Self = Self(63);

    /// The general register of that number.
    pub const fn gpr(number: u8) -> Self {
        Self(number)
    }

    /// The vector register of that number. On POWER, f0 is 0 and v0 is 32.
    pub const fn vector(number: u8) -> Self {
        Self(64 + number)
    }

    /// Whether it is a vector register.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 >= 64
    }

    /// Its number among the registers of its kind.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 % 64
    }

    /// Its place in a table of [`COUNT`](Self::COUNT) entries.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    /// The same register as an operand.
    #[inline]
    pub const fn reg(self) -> Reg {
        Reg(self.0 as u32)
    }
}

impl fmt::Debug for PhysReg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_vector() { 'v' } else { 'r' };
        write!(f, "{kind}{}", self.number())
    }
}

/// An operand: a virtual register, or a physical one that the allocator leaves alone.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    /// What fills the operands that an instruction lacks.
    pub const UNUSED: Self = Self(0);
    /// The first virtual register.
    pub const FIRST_VIRTUAL: Self = Self(PhysReg::COUNT as u32);

    /// Whether the allocator chooses its register.
    #[inline]
    pub const fn is_virtual(self) -> bool {
        self.0 >= Self::FIRST_VIRTUAL.0
    }

    /// The physical register that it is.
    #[inline]
    pub const fn physical(self) -> PhysReg {
        debug_assert!(!self.is_virtual());
        PhysReg(self.0 as u8)
    }

    /// Its place in a table of all registers.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.checked_sub(Self::FIRST_VIRTUAL.0) {
            Some(number) => write!(f, "%{number}"),
            None => self.physical().fmt(f),
        }
    }
}

/// What a virtual register holds, which says how to move it and what preserves it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Width {
    /// A general register.
    #[default]
    Integer,
    /// The half of a vector register that scalar floats use.
    Float,
    /// A whole vector register.
    Vector,
}

impl Width {
    /// The size of its spill slot.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Integer | Self::Float => 8,
            Self::Vector => 16,
        }
    }

    /// The registers that can hold it.
    #[inline]
    pub const fn bank(self) -> RegSet {
        match self {
            Self::Integer => Class::Gpr.registers(),
            Self::Float | Self::Vector => Class::Vector.registers(),
        }
    }
}

/// The registers that an operand's field can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Any general register, or AArch64's zero register.
    Gpr,
    /// POWER's r1 to r31, or zero.
    GprOrZero,
    /// AArch64's x0 to x30, or the stack pointer.
    GprOrSp,
    /// Any vector register of POWER's.
    Vector,
    /// The first 32 vector registers: all of AArch64's, and POWER's f0 to f31.
    Vector32,
    /// The first 16 vector registers.
    Vector16,
    /// POWER's v0 to v31.
    Altivec,
}

impl Class {
    /// Its members.
    #[inline]
    pub const fn registers(self) -> RegSet {
        const SETS: [RegSet; 7] = [
            RegSet::gprs(0, 31),
            RegSet::gprs(1, 31).with(PhysReg::BASE_ZERO),
            RegSet::gprs(0, 30).with(PhysReg::BASE_SP),
            RegSet::vectors(0, 63),
            RegSet::vectors(0, 31),
            RegSet::vectors(0, 15),
            RegSet::vectors(32, 63),
        ];
        SETS[self as usize]
    }

    /// The most that a member holds.
    #[inline]
    pub const fn width(self) -> Width {
        match self {
            Self::Gpr | Self::GprOrZero | Self::GprOrSp => Width::Integer,
            _ => Width::Vector,
        }
    }
}

/// A set of physical registers, which iterates in ascending order.
///
/// It has a word for each bank: the general registers, and the vector registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RegSet([u64; 2]);

impl RegSet {
    /// No register.
    pub const EMPTY: Self = Self([0; 2]);
    /// Every register.
    pub const ALL: Self = Self([u64::MAX; 2]);

    /// The general registers from `first` to `last`.
    pub const fn gprs(first: u8, last: u8) -> Self {
        Self([u64::MAX << first & u64::MAX >> (63 - last), 0])
    }

    /// The vector registers from `first` to `last`.
    pub const fn vectors(first: u8, last: u8) -> Self {
        Self([0, Self::gprs(first, last).0[0]])
    }

    /// The set of one register.
    #[inline]
    pub const fn of(register: PhysReg) -> Self {
        Self::from_mask(register.index() as u8, 1)
    }

    /// The registers from number `first` on whose bits are set in `mask`, within one bank.
    #[inline]
    pub const fn from_mask(first: u8, mask: u32) -> Self {
        let word = (mask as u64) << (first % 64);
        let vectors = word * (first / 64) as u64;
        Self([word ^ vectors, vectors])
    }

    /// This set and one more register.
    #[inline]
    pub const fn with(self, register: PhysReg) -> Self {
        self.union(Self::of(register))
    }

    /// The members of either set.
    #[inline]
    pub const fn union(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    /// Adds `register` if `condition` holds, without a branch.
    #[inline]
    pub fn insert_if(&mut self, condition: bool, register: PhysReg) {
        self.0[register.index() / 64] |= u64::from(condition) << register.number();
    }

    /// Takes `register` out if `condition` holds, without a branch.
    #[inline]
    pub fn remove_if(&mut self, condition: bool, register: PhysReg) {
        self.0[register.index() / 64] &= !(u64::from(condition) << register.number());
    }

    /// Whether `register` is a member.
    #[inline]
    pub const fn contains(self, register: PhysReg) -> bool {
        let word = if register.is_vector() {
            self.0[1]
        } else {
            self.0[0]
        };
        word >> register.number() & 1 != 0
    }

    /// Whether it has no member.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0[0] | self.0[1] == 0
    }

    /// How many members it has.
    #[inline]
    pub const fn size(self) -> u32 {
        self.0[0].count_ones() + self.0[1].count_ones()
    }

    /// The member with the lowest number.
    #[inline]
    pub fn lowest(self) -> Option<PhysReg> {
        match self.0 {
            [0, 0] => None,
            [0, vectors] => Some(PhysReg::vector(vectors.trailing_zeros() as u8)),
            [gprs, _] => Some(PhysReg::gpr(gprs.trailing_zeros() as u8)),
        }
    }

    /// The member with the highest number.
    #[inline]
    pub fn highest(self) -> Option<PhysReg> {
        match self.0 {
            [0, 0] => None,
            [gprs, 0] => Some(PhysReg::gpr(gprs.ilog2() as u8)),
            [_, vectors] => Some(PhysReg::vector(vectors.ilog2() as u8)),
        }
    }

    /// The highest register for `width` that is in all of `within` and none of `without`.
    ///
    /// It reads only that bank's words, which is much quicker than to combine the sets.
    #[inline(always)]
    pub fn highest_of(width: Width, within: [&Self; 2], without: [&Self; 2]) -> Option<PhysReg> {
        let bank = usize::from(width != Width::Integer);
        let ([a, b], [c, d]) = (
            within.map(|set| set.0[bank]),
            without.map(|set| set.0[bank]),
        );
        let number = (a & b & !(c | d)).highest_one()?;
        Some(PhysReg(64 * bank as u8 + number as u8))
    }
}

impl Iterator for RegSet {
    type Item = PhysReg;

    #[inline]
    fn next(&mut self) -> Option<PhysReg> {
        let lowest = self.lowest()?;
        self.0 = match self.0 {
            [0, vectors] => [0, vectors & (vectors - 1)],
            [gprs, vectors] => [gprs & (gprs - 1), vectors],
        };
        Some(lowest)
    }

    /// Takes a bank at a time, which is much quicker than `next`.
    #[inline(always)]
    fn for_each<F: FnMut(PhysReg)>(self, mut visit: F) {
        let ([mut bank, mut rest], mut first) = (self.0, 0);
        loop {
            while bank != 0 {
                visit(PhysReg(first + bank.trailing_zeros() as u8));
                bank &= bank - 1;
            }
            if rest == 0 {
                return;
            }
            (bank, rest, first) = (rest, 0, 64);
        }
    }
}

impl FromIterator<PhysReg> for RegSet {
    fn from_iter<I: IntoIterator<Item = PhysReg>>(registers: I) -> Self {
        registers.into_iter().fold(Self::EMPTY, Self::with)
    }
}

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(*self).finish()
    }
}

macro_rules! set_operator {
    ($trait:ident $method:ident, $assign_trait:ident $assign:ident, $operation:expr) => {
        impl $trait for RegSet {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self([0, 1].map(|bank| $operation(self.0[bank], other.0[bank])))
            }
        }

        impl $assign_trait for RegSet {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    };
}

set_operator!(BitOr bitor, BitOrAssign bitor_assign, u64::bitor);
set_operator!(BitAnd bitand, BitAndAssign bitand_assign, u64::bitand);
set_operator!(Sub sub, SubAssign sub_assign, |a: u64, b: u64| a & !b);
