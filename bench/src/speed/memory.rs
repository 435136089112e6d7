//! What compiling takes from the heap.

use super::BACKENDS;
use crate::backend::{Backend, CPUS, each_function};
use crate::heap;
use crate::table::Table;
use crate::unit::{Unit, instructions};
use anyhow::{Context as _, Result};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::settings::OptLevel;
use itertools::{Itertools, chain};
use powerlift::{BareIntegers, Binding, Compiler, Options, Scope};

pub fn run(units: &[Unit]) -> Result<()> {
    let headings = chain!(
        ["input".to_owned()],
        BACKENDS.map(|backend| format!("{backend} KiB")),
        CPUS.map(|cpu| format!("{cpu} share")),
        BACKENDS.map(|backend| format!("{backend} allocations")),
    );
    let table = Table::new(
        "Peak heap for the largest function, and allocations per function when warm",
        headings,
    );
    for unit in units {
        let peaks: Vec<f64> = BACKENDS
            .iter()
            .map(|&backend| peak(backend, unit))
            .try_collect()?;
        let warm: Vec<f64> = BACKENDS
            .iter()
            .map(|&backend| warm_allocations(backend, unit))
            .try_collect()?;
        let cells = chain!(
            peaks.iter().map(|peak| format!("{:.0}", peak / 1024.0)),
            peaks[1..]
                .iter()
                .map(|peak| format!("{:.2}", peak / peaks[0])),
            warm.iter().map(|count| format!("{count:.2}")),
        );
        table.row(&unit.name, cells);
    }
    Ok(())
}

/// The most bytes that a fresh module holds while it defines the largest function.
pub fn peak(backend: Backend, unit: &Unit) -> Result<f64> {
    let largest = unit
        .functions
        .iter()
        .max_by_key(|(_, function)| instructions(function));
    let (id, function) = largest.context("there is no function")?;
    let mut module = backend.object_module(unit, OptLevel::None)?;
    let mut context = Context::for_function(function.clone());
    let (defined, usage) =
        heap::measure(|| module.define_function(*id, &mut context).map_err(Box::new));
    defined?;
    Ok(usage.peak as f64)
}

/// The mean allocations of compiling each function, without a module, for the second time.
fn warm_allocations(backend: Backend, unit: &Unit) -> Result<f64> {
    let isa = backend.isa(unit, OptLevel::None)?;
    let options = Options {
        cpu: Some(backend.cpu()),
        bare_integers: BareIntegers::Unsigned,
        ..Options::default()
    };
    let mut compiler = Compiler::new(isa.clone(), options)?;
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &|symbol| format!("{symbol:?}"),
    };
    let mut compile = |context: &mut Context| -> Result<()> {
        match backend {
            Backend::Cranelift => {
                _ = context
                    .compile(&*isa, &mut ControlPlane::default())
                    .map_err(|error| error.inner)?
            }
            Backend::Powerlift(_) => _ = compiler.compile(context, scope)?,
        }
        Ok(())
    };
    each_function(unit, |_, context| compile(context))?;
    let mut allocations = 0;
    each_function(unit, |_, context| {
        let (compiled, usage) = heap::measure(|| compile(context));
        allocations += usage.allocations;
        compiled
    })?;
    Ok(allocations as f64 / unit.functions.len() as f64)
}
