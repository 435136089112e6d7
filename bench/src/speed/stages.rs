//! The time in each stage of the pipeline.

use super::{Inputs, per_instruction};
use crate::backend::{self, Backend, CPUS, ObjectModule, timed};
use crate::table::Table;
use crate::unit::Unit;
use anyhow::{Context, Result};
use cranelift_codegen::settings::OptLevel;
use itertools::{Itertools, iproduct};
use powerlift::Cpu;
use std::time::Duration;

pub fn run(inputs: &Inputs) -> Result<()> {
    let units = inputs.units()?;
    let table = Table::new(
        "Nanoseconds per CLIF instruction in each stage",
        ["input", "mid-end", "lower", "allocate", "assemble", "emit"],
    );
    for (&level, unit, cpu) in iproduct!(&inputs.levels, &units, CPUS) {
        let rounds: Vec<_> = (0..inputs.corpus.rounds)
            .map(|_| stages(cpu, unit, level))
            .try_collect()?;
        let least = |stage: usize| {
            rounds
                .iter()
                .map(|times| times[stage])
                .min()
                .unwrap_or_default()
        };
        table.row(
            &format!("{}, {cpu}, {level}", unit.name),
            (0..5).map(|stage| format!("{:.0}", per_instruction(least(stage), unit))),
        );
    }
    Ok(())
}

fn stages(cpu: Cpu, unit: &Unit, level: OptLevel) -> Result<[Duration; 5]> {
    let mut module = Box::new(backend::powerlift_module(cpu, unit, level)?);
    module.record_statistics()?;
    Backend::Powerlift(cpu).define(&mut *module, unit)?;
    let totals = module.statistics().context("they were asked for")?;
    let mut emitting = Vec::new();
    timed(&mut emitting, || module.emit())?;
    Ok([
        totals.preparation,
        totals.lowering,
        totals.allocation,
        totals.assembly,
        emitting[0],
    ])
}
