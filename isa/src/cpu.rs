//! Architectures, CPUs and the features that set them apart.

use std::fmt;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// 64-bit little-endian POWER, with the ELF V2 ABI.
    Ppc64,
    /// AArch64, with AAPCS64.
    Aarch64,
}

impl Arch {
    /// Every architecture.
    pub const ALL: [Self; 2] = [Self::Ppc64, Self::Aarch64];

    /// The architecture's Linux triple.
    pub const fn triple(self) -> &'static str {
        match self {
            Self::Ppc64 => "powerpc64le-unknown-linux-gnu",
            Self::Aarch64 => "aarch64-unknown-linux-gnu",
        }
    }

    /// The CPU whose code runs on every other of this architecture.
    pub const fn default_cpu(self) -> Cpu {
        match self {
            Self::Ppc64 => Cpu::Power8,
            Self::Aarch64 => Cpu::Generic,
        }
    }

    /// The CPUs of this architecture, oldest first.
    pub fn cpus(self) -> impl Iterator<Item = Cpu> {
        Cpu::ALL.into_iter().filter(move |cpu| cpu.arch() == self)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ppc64 => "ppc64le",
            Self::Aarch64 => "aarch64",
        })
    }
}

bitflags::bitflags! {
    /// Groups of instructions beyond an architecture's baseline.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Features: u8 {
        /// Power ISA 3.0.
        const POWER9 = 1 << 0;
        /// Power ISA 3.1.
        const POWER10 = 1 << 1;
        /// Arm's atomic memory operations.
        const LSE = 1 << 2;
        /// Arm's half-precision arithmetic.
        const FP16 = 1 << 3;
        /// Arm's dot products.
        const DOTPROD = 1 << 4;
        /// Arm's mixed-sign dot products.
        const I8MM = 1 << 5;
        /// Arm's pointer authentication, beyond the hint instructions.
        const PAUTH = 1 << 6;
    }
}

/// A CPU to generate code for. The code holds no instruction that it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cpu {
    /// Power ISA 2.07.
    Power8,
    /// Power ISA 3.0.
    Power9,
    /// Power ISA 3.1.
    Power10,
    /// Armv8.0.
    Generic,
    /// Armv8.2.
    NeoverseN1,
    /// Armv9.0, without SVE.
    NeoverseV2,
}

impl Cpu {
    /// Every CPU.
    pub const ALL: [Self; 6] = [
        Self::Power8,
        Self::Power9,
        Self::Power10,
        Self::Generic,
        Self::NeoverseN1,
        Self::NeoverseV2,
    ];

    /// The name that GCC and LLVM know it by.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Power8 => "power8",
            Self::Power9 => "power9",
            Self::Power10 => "power10",
            Self::Generic => "generic",
            Self::NeoverseN1 => "neoverse-n1",
            Self::NeoverseV2 => "neoverse-v2",
        }
    }

    /// The CPU of that [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|cpu| cpu.name() == name)
    }

    /// Its instruction set.
    pub const fn arch(self) -> Arch {
        match self {
            Self::Power8 | Self::Power9 | Self::Power10 => Arch::Ppc64,
            Self::Generic | Self::NeoverseN1 | Self::NeoverseV2 => Arch::Aarch64,
        }
    }

    /// What it adds to its architecture's baseline.
    pub fn features(self) -> Features {
        match self {
            Self::Power8 | Self::Generic => Features::empty(),
            Self::Power9 => Features::POWER9,
            Self::Power10 => Features::POWER9 | Features::POWER10,
            Self::NeoverseN1 => Features::LSE | Features::FP16 | Features::DOTPROD,
            Self::NeoverseV2 => Self::NeoverseN1.features() | Features::I8MM | Features::PAUTH,
        }
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
