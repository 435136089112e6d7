//! The ways in other than one `define_function` after another into an object file.

use super::{BACKENDS, Corpus, fastest, per_instruction, time_cells, time_headings};
use crate::backend::{self, Backend, CPUS, ObjectModule, timed};
use crate::cache;
use crate::table::Table;
use crate::unit::{Unit, read_text};
use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::settings::OptLevel;
use cranelift_module::default_libcall_names;
use itertools::{Itertools, chain, iproduct};
use powerlift::{BareIntegers, Cpu};
use std::path::Path;
use std::time::Duration;
use xshell::{Shell, cmd};

const LEVEL: OptLevel = OptLevel::None;

pub fn run(corpus: &Corpus) -> Result<()> {
    let units = corpus.units()?;
    let command = cache::cargo_build("powerlift-cli")?.join("powerlift");
    let table = Table::new(
        "Compile time per CLIF instruction",
        chain!(["way in".to_owned()], time_headings()),
    );
    for (unit, path) in units.iter().zip(&corpus.files) {
        let times = fastest(corpus.rounds, BACKENDS, |backend| jit(backend, unit))?;
        table.row(&format!("{}, JIT", unit.name), time_cells(times, unit));

        let folder = tempfile::tempdir()?;
        let file = folder.path().join("input.clif");
        std::fs::write(&file, read_text(path)?.1)?;
        let times = fastest(corpus.rounds, BACKENDS, |backend| {
            text_to_file(backend, unit, &file, &command)
        })?;
        table.row(
            &format!("{}, text to file", unit.name),
            time_cells(times, unit),
        );
    }

    let table = Table::new(
        "The parallel batch",
        ["input", "one thread ns", "two threads ns", "speed-up"],
    );
    for (unit, cpu) in iproduct!(&units, CPUS) {
        let [one, two] = fastest(corpus.rounds, [1, 2], |threads| batch(cpu, unit, threads))?;
        let times = [one, two].map(|time| format!("{:.0}", per_instruction(time, unit)));
        table.row(
            &format!("{}, {cpu}", unit.name),
            chain!(times, [format!("{:.2}", one.div_duration_f64(two))]),
        );
    }
    Ok(())
}

/// Defines and finalises all functions. The code is for another machine, and never runs.
fn jit(backend: Backend, unit: &Unit) -> Result<Vec<Duration>> {
    // The two modules have the same methods, but no trait for these.
    macro_rules! time_with {
        ($module:ty, $builder:ident) => {{
            $builder.symbol_lookup_fn(Box::new(|_| Some(jit as *const u8)));
            let mut module = <$module>::new($builder);
            unit.declare(&mut module)?;
            let mut steps = backend.define(&mut module, unit)?;
            timed(&mut steps, || {
                module.finalize_definitions().map_err(Box::new)
            })?;
            // SAFETY: nothing has taken an address from the module.
            unsafe { module.free_memory() };
            Ok(steps)
        }};
    }
    let isa = backend.isa(unit, LEVEL)?;
    if let Backend::Powerlift(cpu) = backend {
        let mut builder = powerlift::jit::JITBuilder::with_isa(isa, default_libcall_names());
        builder.cpu(cpu)?.bare_integers(BareIntegers::Unsigned);
        time_with!(powerlift::jit::JITModule, builder)
    } else {
        let mut builder = cranelift_jit::JITBuilder::with_isa(isa, default_libcall_names());
        time_with!(cranelift_jit::JITModule, builder)
    }
}

/// The `powerlift` command, or its steps in this process with Cranelift: parse, verify and compile.
fn text_to_file(
    backend: Backend,
    unit: &Unit,
    input: &Path,
    command: &Path,
) -> Result<Vec<Duration>> {
    let output = input.with_extension("o");
    let mut steps = Vec::new();
    timed(&mut steps, || -> Result<()> {
        if let Backend::Powerlift(cpu) = backend {
            let (shell, target, cpu) = (Shell::new()?, cpu.arch().triple(), cpu.name());
            let settings = unit
                .settings
                .iter()
                .map(|name| format!("--set={name}=true"));
            let compile = cmd!(
                shell,
                "{command} compile {input} --target {target} --cpu {cpu} -O none {settings...} -o {output}"
            );
            return Ok(compile
                .arg("--bare-integers=unsigned")
                .env("RAYON_NUM_THREADS", "1")
                .quiet()
                .run()?);
        }
        let unit = Unit::parse_corpus(&unit.name, &std::fs::read_to_string(input)?)?;
        let mut module = backend.object_module(&unit, LEVEL)?;
        for (id, function) in unit.functions {
            cranelift_codegen::verify_function(&function, module.isa())?;
            module.define_function(id, &mut Context::for_function(function))?;
        }
        Ok(std::fs::write(&output, module.emit()?)?)
    })?;
    Ok(steps)
}

fn batch(cpu: Cpu, unit: &Unit, threads: usize) -> Result<Vec<Duration>> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let mut module = Box::new(backend::powerlift_module(cpu, unit, LEVEL)?);
    let functions = unit.functions.iter().cloned();
    let mut batch = functions
        .map(|(id, function)| (id, Context::for_function(function)))
        .collect_vec();
    let mut steps = Vec::new();
    timed(&mut steps, || {
        pool.install(|| module.define_functions(&mut batch).map_err(Box::new))
    })?;
    timed(&mut steps, || module.emit())?;
    Ok(steps)
}
