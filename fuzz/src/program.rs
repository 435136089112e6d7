//! A program with its inputs, where it runs, and what comes of it.

use cranelift_codegen::ir::{AbiParam, ExternalName, Function, Signature, types::I64};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel};
use itertools::Itertools;
use powerlift::Cpu;
use powerlift_runner::{Failure, defined_name};
use std::fmt;

/// What every program may rely on.
const BASE_SETTINGS: [(&str, &str); 2] = [
    ("enable_llvm_abi_extensions", "true"),
    ("enable_multi_ret_implicit_sret", "true"),
];

/// Functions that end, and have one right outcome for each input.
#[derive(Clone)]
pub struct Program {
    /// The last is the entry. It takes the address of its memory and a zero, and returns an i64.
    pub functions: Vec<Function>,
    /// Cranelift's settings, beyond those that all programs have.
    pub settings: Vec<(&'static str, &'static str)>,
    /// What the memory holds at the start of each run.
    pub inputs: Vec<Vec<u8>>,
}

impl Program {
    pub(crate) fn entry_signature() -> Signature {
        Signature {
            params: vec![AbiParam::new(I64); 2],
            returns: vec![AbiParam::new(I64)],
            call_conv: CallConv::SystemV,
        }
    }

    pub(crate) fn entry(&self) -> usize {
        self.functions.len() - 1
    }

    pub(crate) fn all_settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        BASE_SETTINGS
            .into_iter()
            .chain(self.settings.iter().copied())
    }

    /// The settings to compile it with.
    pub fn flags(&self, level: OptLevel) -> Flags {
        let mut builder = settings::builder();
        let level = level.to_string();
        builder.set("opt_level", &level).expect("a valid level");
        for (name, value) in self.all_settings() {
            builder.set(name, value).expect("a valid setting");
        }
        Flags::new(builder)
    }

    /// The ISA to compile it for.
    pub fn isa(&self, target: Target) -> OwnedTargetIsa {
        let isa = powerlift::isa::for_arch(target.cpu.arch()).finish(self.flags(target.level));
        isa.expect("valid settings")
    }
}

/// How other functions refer to this one.
pub(crate) fn external_name(function: &Function) -> ExternalName {
    ExternalName::testcase(defined_name(function))
}

/// A CPU and an optimisation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The CPU.
    pub cpu: Cpu,
    /// The level.
    pub level: OptLevel,
}

impl Target {
    /// Each of these CPUs at both levels.
    pub fn both_levels(cpus: &[Cpu]) -> Vec<Self> {
        let pairs = [OptLevel::None, OptLevel::Speed]
            .into_iter()
            .cartesian_product(cpus);
        pairs.map(|(level, &cpu)| Self { cpu, level }).collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.cpu, self.level)
    }
}

/// All that can be seen of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The entry's result.
    pub result: Result<u64, Failure>,
    /// The memory afterwards, also after a trap.
    pub memory: Vec<u8>,
}

impl Outcome {
    /// Whether the run returned or trapped, as that of a valid program must.
    pub fn is_defined(&self) -> bool {
        matches!(self.result, Ok(_) | Err(Failure::Trap(_)))
    }

    /// The offset of each 16 bytes in which the memories differ, with what each holds there.
    pub(crate) fn differences(&self, other: &Self) -> impl Iterator<Item = (usize, u128, u128)> {
        let rows = (self.memory.as_chunks().0.iter()).zip(other.memory.as_chunks().0);
        (0..)
            .step_by(16)
            .zip(rows)
            .map(|(at, (&own, &other))| (at, u128::from_le_bytes(own), u128::from_le_bytes(other)))
            .filter(|(_, own, other)| own != other)
    }
}
