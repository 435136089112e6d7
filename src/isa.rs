//! Cranelift's `isa::lookup`, with POWER added.
//!
//! ```
//! use cranelift_codegen::settings;
//!
//! let isa = powerlift::isa::lookup_by_name("powerpc64le-unknown-linux-gnu")?
//!     .finish(settings::Flags::new(settings::builder()))?;
//! assert_eq!(isa.pointer_bits(), 64);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Cranelift has no POWER back end, so the ISA for POWER is its AArch64 one under a POWER triple.
//! That answers questions about types and conventions and drives the mid-end, but
//! `Context::compile` on it yields AArch64 code. Define functions through a module instead.

use crate::Arch;
use cranelift_codegen::isa::aarch64::{AArch64Backend, settings as aarch64_settings};
use cranelift_codegen::settings::Configurable;
use target_lexicon::{Aarch64Architecture, Architecture, BinaryFormat, PointerWidth, Triple};

pub use cranelift_codegen::isa::{
    Builder, CallConv, IsaBuilder, LookupError, OwnedTargetIsa, TargetFrontendConfig, TargetIsa,
};

/// The architecture of a triple that Powerlift compiles for. All others are left to Cranelift.
pub fn arch_of(triple: &Triple) -> Option<Arch> {
    if triple.binary_format != BinaryFormat::Elf || triple.pointer_width() != Ok(PointerWidth::U64)
    {
        return None;
    }
    match triple.architecture {
        Architecture::Powerpc64le => Some(Arch::Ppc64),
        Architecture::Aarch64(Aarch64Architecture::Aarch64) => Some(Arch::Aarch64),
        _ => None,
    }
}

/// A builder for the ISA of `triple`.
pub fn lookup(triple: Triple) -> Result<Builder, LookupError> {
    match (arch_of(&triple), triple.architecture) {
        (Some(Arch::Ppc64), _) => Ok(power_stand_in(triple)),
        (_, Architecture::Aarch64(Aarch64Architecture::Aarch64be)) => Err(LookupError::Unsupported),
        _ => cranelift_codegen::isa::lookup(triple),
    }
}

/// A builder for the ISA of the triple that `name` spells.
pub fn lookup_by_name(name: &str) -> Result<Builder, LookupError> {
    lookup(name.parse().map_err(|_| LookupError::Unsupported)?)
}

/// A builder for the ISA of Linux on `arch`.
pub fn for_arch(arch: Arch) -> Builder {
    lookup_by_name(arch.triple()).expect("every architecture's own triple is supported")
}

fn power_stand_in(triple: Triple) -> Builder {
    Builder::new(triple, aarch64_settings::builder(), |triple, flags, _| {
        // This marks whatever the stand-in compiles with a leading `bti c`, by which the modules
        // know that it is not POWER code.
        let mut marked = aarch64_settings::builder();
        marked.enable("use_bti").expect("an AArch64 setting");
        let marked = aarch64_settings::Flags::new(&flags, &marked);
        Ok(AArch64Backend::new_with_flags(triple, flags, marked).wrapped())
    })
}
