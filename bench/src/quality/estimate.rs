//! llvm-mca's estimate for a kernel's inner loop, which shows when fewer instructions are slower.

use super::execution::Run;
use crate::llvm;
use crate::unit::ENTRY;
use anyhow::{Context, Result};
use itertools::Itertools;
use xshell::{Shell, cmd};

const ITERATIONS: f64 = 200.0;

/// The cycles of all trips, unless most of the work is done outside the kernel.
///
/// The loop is every instruction that runs at least a quarter as often as the busiest.
pub fn cycles(run: &Run) -> Result<Option<f64>> {
    let lines = run.disassemble(ENTRY, &[])?;
    if (lines.iter().map(|line| line.count).sum::<u64>() as f64) < run.instructions()? / 2.0 {
        return Ok(None);
    }
    let trips = lines
        .iter()
        .map(|line| line.count)
        .max()
        .context("an empty kernel")?;
    let body = lines
        .iter()
        .filter(|line| 4 * line.count >= trips)
        .map(|line| {
            // The disassembler prints a target as `0x1000 <entry+0x10>`, and llvm-mca wants a label.
            match line
                .text
                .split_once(" <")
                .and_then(|(code, _)| code.rsplit_once(' '))
            {
                Some((code, _address)) => format!("{code} top"),
                None => line.text.clone(),
            }
        });
    let (shell, cpu) = (Shell::new()?, run.contender.cpu());
    let (triple, cpu, iterations) = (
        cpu.arch().triple(),
        llvm::cpu_name(cpu),
        ITERATIONS.to_string(),
    );
    let command = cmd!(
        shell,
        "llvm-mca-22 -mtriple={triple} -mcpu={cpu} -iterations={iterations} -skip-unsupported-instructions=lack-sched"
    );
    let report = command
        .stdin(format!("top:\n{}\n", body.format("\n")))
        .read()?;
    let total = report
        .lines()
        .find_map(|line| line.strip_prefix("Total Cycles:"))
        .context("no total from llvm-mca")?;
    Ok(Some(
        total.trim().parse::<f64>()? / ITERATIONS * trips as f64,
    ))
}
