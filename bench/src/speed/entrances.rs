//! The ways in other than one `define_function` after another into an object file.

use super::{BACKENDS, Inputs, fastest, per_instruction, time_cells, time_headings};
use crate::backend::{self, Backend, CPUS, ObjectModule, each_function, timed};
use crate::cache;
use crate::table::Table;
use crate::unit::Unit;
use anyhow::{Context as _, Result, bail};
use cranelift_codegen::Context;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::settings::OptLevel;
use cranelift_module::{Module, default_libcall_names};
use gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use itertools::{Itertools, chain, iproduct};
use powerlift::{BareIntegers, Cpu};
use std::path::Path;
use std::time::Duration;
use xshell::{Shell, cmd};

pub fn run(inputs: &Inputs) -> Result<()> {
    let (units, rounds) = (inputs.units()?, inputs.corpus.rounds);
    let jobs = || iproduct!(inputs.levels.iter().copied(), &units);
    let headings = || chain!(["input".to_owned()], time_headings());

    let table = Table::new("The JIT, per CLIF instruction", headings());
    for (level, unit) in jobs() {
        let times = fastest(rounds, BACKENDS, |backend| match backend {
            Backend::Cranelift => cranelift_jit(unit, level),
            Backend::Powerlift(cpu) => powerlift_jit(cpu, unit, level),
        })?;
        table.row(&format!("{}, {level}", unit.name), time_cells(times, unit));
    }

    let command = cache::cargo_build("powerlift-cli")?.join("powerlift");
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("input.clif");
    let table = Table::new("From text to file, per CLIF instruction", headings());
    for (level, unit) in jobs() {
        std::fs::write(&file, unit.text())?;
        let times = fastest(rounds, BACKENDS, |backend| {
            let mut steps = Vec::new();
            timed(&mut steps, || match backend {
                Backend::Cranelift => cranelift_command(unit, level, &file),
                Backend::Powerlift(cpu) => powerlift_command(&command, cpu, unit, level, &file),
            })?;
            Ok(steps)
        })?;
        table.row(&format!("{}, {level}", unit.name), time_cells(times, unit));
    }

    let table = Table::new(
        "The parallel batch",
        ["input", "one thread ns", "two threads ns", "speed-up"],
    );
    for ((level, unit), cpu) in iproduct!(jobs(), CPUS) {
        let [one, two] = fastest(rounds, [1, 2], |threads| batch(cpu, unit, level, threads))?;
        let times = [one, two].map(|time| format!("{:.0}", per_instruction(time, unit)));
        table.row(
            &format!("{}, {cpu}, {level}", unit.name),
            chain!(times, [format!("{:.2}", one.div_duration_f64(two))]),
        );
    }
    Ok(())
}

/// Where every import is. The code is for another machine, and never runs.
fn any_address(_: &str) -> Option<*const u8> {
    Some(any_address as *const u8)
}

fn powerlift_jit(cpu: Cpu, unit: &Unit, level: OptLevel) -> Result<Vec<Duration>> {
    let backend = Backend::Powerlift(cpu);
    let isa = backend.isa(unit, level)?;
    let mut builder = powerlift::jit::JITBuilder::with_isa(isa, default_libcall_names());
    builder.cpu(cpu)?.bare_integers(BareIntegers::Unsigned);
    builder.symbol_lookup_fn(Box::new(any_address));
    let mut module = powerlift::jit::JITModule::new(builder);
    unit.declare(&mut module)?;
    let mut steps = backend.define(&mut module, unit)?;
    timed(&mut steps, || {
        module.finalize_definitions().map_err(Box::new)
    })?;
    // SAFETY: none of the module's code ever runs.
    unsafe { module.free_memory() };
    Ok(steps)
}

/// `cranelift-jit` leaves unwind tables to its client, so this writes them.
fn cranelift_jit(unit: &Unit, level: OptLevel) -> Result<Vec<Duration>> {
    let isa = Backend::Cranelift.isa(unit, level)?;
    let mut builder = cranelift_jit::JITBuilder::with_isa(isa.clone(), default_libcall_names());
    builder.symbol_lookup_fn(Box::new(any_address));
    let mut module = cranelift_jit::JITModule::new(builder);
    unit.declare(&mut module)?;
    let mut programs = Vec::new();
    let mut steps = each_function(unit, |id, context| {
        module.define_function(id, context)?;
        let code = context.compiled_code().context("it was just compiled")?;
        let Some(UnwindInfo::SystemV(program)) = code.create_unwind_info(&*isa)? else {
            bail!("{id} has no unwind program");
        };
        programs.push((id, program));
        Ok(())
    })?;
    timed(&mut steps, || -> Result<()> {
        module.finalize_definitions()?;
        let mut table = FrameTable::default();
        let common = table.add_cie(isa.create_systemv_cie().context("the ISA has no CIE")?);
        for (id, program) in &programs {
            let address = Address::Constant(module.get_finalized_function(*id) as u64);
            table.add_fde(common, program.to_fde(address));
        }
        Ok(table.write_eh_frame(&mut EhFrame(EndianVec::new(gimli::LittleEndian)))?)
    })?;
    // SAFETY: none of the module's code ever runs.
    unsafe { module.free_memory() };
    Ok(steps)
}

fn powerlift_command(
    command: &Path,
    cpu: Cpu,
    unit: &Unit,
    level: OptLevel,
    input: &Path,
) -> Result<()> {
    let (shell, output) = (Shell::new()?, input.with_extension("o"));
    let (target, cpu, level) = (cpu.arch().triple(), cpu.name(), level.to_string());
    let settings = unit.settings.iter().map(|name| format!("--set={name}"));
    let compile = cmd!(
        shell,
        "{command} compile {input} --target {target} --cpu {cpu} -O {level} {settings...} -o {output}"
    );
    Ok(compile
        .arg("--bare-integers=unsigned")
        .env("RAYON_NUM_THREADS", "1")
        .quiet()
        .run()?)
}

/// The command's steps in this process: parse, verify and compile.
fn cranelift_command(original: &Unit, level: OptLevel, input: &Path) -> Result<()> {
    let functions = cranelift_reader::parse_functions(&std::fs::read_to_string(input)?)?;
    let unit = Unit {
        settings: original.settings,
        ..Unit::new(&original.name, functions)
    };
    let mut module = Backend::Cranelift.object_module(&unit, level)?;
    for (id, function) in unit.functions {
        cranelift_codegen::verify_function(&function, module.isa())?;
        module.define_function(id, &mut Context::for_function(function))?;
    }
    Ok(std::fs::write(input.with_extension("o"), module.emit()?)?)
}

fn batch(cpu: Cpu, unit: &Unit, level: OptLevel, threads: usize) -> Result<Vec<Duration>> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let mut module = Box::new(backend::powerlift_module(cpu, unit, level)?);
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
