//! Everything that decides what code a function becomes.

use crate::{Abi, Arch, Features, RegSet, RegisterFile};
use cranelift_codegen::isa::CallConv;

/// Where the code will live, which decides how it reaches symbols.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// In an object file. Symbols are near, or reached through the GOT and the PLT.
    #[default]
    Object,
    /// Straight in memory. An address is a 64-bit word in the function's pool,
    /// and every direct call may be sent through a veneer.
    Memory,
}

/// What POWER's `system_v` does with an i8, i16 or i32 that has neither `sext` nor `uext`.
///
/// C expects each to arrive extended by its own signedness, which CLIF's types do not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BareIntegers {
    /// Refuse to hand one to code that may be foreign.
    #[default]
    Refuse,
    /// They are all signed.
    Signed,
    /// They are all unsigned.
    Unsigned,
}

/// A CPU, and how to generate code for it.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The instruction set.
    pub arch: Arch,
    /// The instructions that may be used.
    pub features: Features,
    /// The rest.
    pub settings: Settings,
}

/// The choices that affect code, apart from the CPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Where the code will live.
    pub placement: Placement,
    /// What narrow integers without an extension mean.
    pub bare_integers: BareIntegers,
    /// The address of a flag and a handler that interrupt the code.
    pub interrupt: Option<u64>,
    /// Whether one register is kept for `get_pinned_reg` and `set_pinned_reg`.
    pub has_pinned_register: bool,
    /// Whether results beyond the registers may go through a hidden pointer.
    pub allows_return_area: bool,
    /// Whether `tls_value` has a model to follow.
    pub has_thread_locals: bool,
    /// Whether leaf functions have a frame too.
    pub preserves_frame_pointers: bool,
    /// Whether to describe the frame for unwinders.
    pub has_unwind_info: bool,
    /// The size of the guard, if large frames must touch the stack that often.
    pub probe_interval: Option<u32>,
    /// The least alignment of a function, in bytes.
    pub function_alignment: u32,
    /// The bytes of padding after each block.
    pub block_padding: u32,
    /// Whether a select against speculation is followed by `csdb`.
    pub uses_speculation_barriers: bool,
    /// Whether indirect branches land on `bti`.
    pub uses_bti: bool,
    /// The key that return addresses are signed with.
    pub signing_key: Option<SigningKey>,
    /// Whether functions without a frame sign theirs too.
    pub signs_leaves: bool,
}

/// One of AArch64's keys for instruction addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SigningKey {
    /// The usual one.
    A,
    /// The other.
    B,
}

impl Target {
    /// Whether the CPU has all of `features`.
    #[inline]
    pub fn has(&self, features: Features) -> bool {
        self.features.contains(features)
    }

    /// The architecture's registers and conventions.
    #[inline]
    pub fn abi(&self) -> &'static Abi {
        match self.arch {
            Arch::Ppc64 => &crate::ppc64::ABI,
            Arch::Aarch64 => &crate::aarch64::ABI,
        }
    }

    /// The registers that a function of `convention` has for its values.
    pub fn register_file(&self, convention: CallConv) -> RegisterFile {
        let abi = self.abi();
        let mut allocatable = abi.allocatable;
        if self.settings.has_pinned_register {
            allocatable -= RegSet::of(abi.pinned);
        }
        RegisterFile {
            allocatable,
            volatile: abi.clobbers(convention).whole,
            invariant: abi.invariant,
            call_clobbers: abi.call_clobbers,
            preferred: abi.preferred,
        }
    }
}
