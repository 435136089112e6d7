//! Reads the arguments that the fuzzer's and the benchmark's commands share.

use cranelift_codegen::settings::OptLevel;
use itertools::Itertools;
use powerlift::Cpu;

/// The CPU of that name, or else the choices.
pub fn parse_cpu(name: &str) -> Result<Cpu, String> {
    Cpu::from_name(name).ok_or_else(|| format!("the CPUs are {}", Cpu::ALL.iter().format(", ")))
}

/// The level of that name, or else the choices.
pub fn parse_level(name: &str) -> Result<OptLevel, &'static str> {
    name.parse()
        .map_err(|()| "the levels are none, speed and speed_and_size")
}
