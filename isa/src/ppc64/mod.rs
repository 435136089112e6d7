//! POWER: its instructions, their immediates, and its conventions.

mod abi;
mod constant;
pub(crate) mod syntax;

pub use abi::{ABI, LINK_SLOT, TOC_SLOT};
pub use constant::{load_constant, split_offset};

use crate::{Arch, PhysReg, Reg};

include!(concat!(env!("OUT_DIR"), "/ppc64.rs"));

pub(crate) const ARCH: Option<Arch> = Some(Arch::Ppc64);

/// A scratch register, which cannot be a base.
pub const R0: Reg = PhysReg::gpr(0).reg();
/// The stack pointer.
pub const SP: Reg = PhysReg::gpr(1).reg();
/// The TOC pointer.
pub const TOC: Reg = PhysReg::gpr(2).reg();
/// A scratch register, which holds a function's address at its global entry.
pub const R12: Reg = PhysReg::gpr(12).reg();
/// Zero, as a base.
pub const ZERO: Reg = PhysReg::BASE_ZERO.reg();
