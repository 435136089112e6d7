//! AArch64: its instructions, their immediates, and its conventions.

mod abi;
mod codec;
mod constant;
pub(crate) mod syntax;

pub use abi::ABI;
pub use codec::index_mode;
pub use constant::load_constant;

use crate::{Arch, PhysReg, Reg};

include!(concat!(env!("OUT_DIR"), "/aarch64.rs"));

pub(crate) const ARCH: Option<Arch> = Some(Arch::Aarch64);

/// A scratch register, which veneers overwrite.
pub const X16: Reg = PhysReg::gpr(16).reg();
/// The other.
pub const X17: Reg = PhysReg::gpr(17).reg();
/// The frame pointer.
pub const FP: Reg = PhysReg::gpr(29).reg();
/// The link register.
pub const LR: Reg = PhysReg::gpr(30).reg();
/// The zero register.
pub const ZR: Reg = PhysReg::gpr(31).reg();
/// The stack pointer.
pub const SP: Reg = PhysReg::BASE_SP.reg();

impl Cond {
    /// The condition that holds when this one does not.
    #[inline]
    pub const fn opposite(self) -> Self {
        Self(self.0 ^ 1)
    }
}
