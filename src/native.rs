//! The interface of `cranelift-native`, with POWER added.
//!
//! ```
//! use cranelift_codegen::settings;
//!
//! let isa = powerlift::native::builder()?.finish(settings::Flags::new(settings::builder()))?;
//! assert_eq!(isa.triple(), &target_lexicon::HOST);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::{Arch, Cpu, Features, isa};
use target_lexicon::HOST;

pub use cranelift_native::infer_native_flags;

/// A builder for the host's ISA, with the flags of the features that the host has.
pub fn builder() -> Result<isa::Builder, &'static str> {
    builder_with_options(true)
}

/// A builder for the host's ISA.
///
/// No flag can name a POWER CPU. The JIT finds that by itself, and objects take it from [`cpu`].
pub fn builder_with_options(infer_native_flags: bool) -> Result<isa::Builder, &'static str> {
    match isa::arch_of(&HOST) {
        Some(Arch::Ppc64) => isa::lookup(HOST).map_err(|_| "unsupported architecture"),
        _ => cranelift_native::builder_with_options(infer_native_flags),
    }
}

/// The newest CPU whose code the host can run, if Powerlift compiles for the host.
pub fn cpu() -> Option<Cpu> {
    let features = features();
    let cpus = isa::arch_of(&HOST)?.cpus();
    cpus.filter(|cpu| features.contains(cpu.features())).last()
}

#[cfg(all(target_os = "linux", target_arch = "powerpc64"))]
fn features() -> Features {
    const PPC_FEATURE2_ARCH_3_00: u64 = 0x0080_0000;
    const PPC_FEATURE2_ARCH_3_1: u64 = 0x0004_0000;
    // SAFETY: `getauxval` only reads the process's auxiliary vector.
    let capabilities = unsafe { libc::getauxval(libc::AT_HWCAP2) };
    let mut features = Features::empty();
    features.set(Features::POWER9, capabilities & PPC_FEATURE2_ARCH_3_00 != 0);
    features.set(Features::POWER10, capabilities & PPC_FEATURE2_ARCH_3_1 != 0);
    features
}

#[cfg(target_arch = "aarch64")]
fn features() -> Features {
    use std::arch::is_aarch64_feature_detected as has;
    let mut features = Features::empty();
    features.set(Features::LSE, has!("lse"));
    features.set(Features::FP16, has!("fp16"));
    features.set(Features::DOTPROD, has!("dotprod"));
    features.set(Features::I8MM, has!("i8mm"));
    features.set(Features::PAUTH, has!("paca"));
    features
}

#[cfg(not(any(
    all(target_os = "linux", target_arch = "powerpc64"),
    target_arch = "aarch64"
)))]
fn features() -> Features {
    Features::empty()
}
