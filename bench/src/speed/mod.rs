//! Compile time and memory, beside Cranelift in the same run.

mod entrances;
mod memory;
mod shapes;
mod stages;

use crate::backend::{self, Backend, CPUS, LEVELS};
use crate::quality::{Group, WORKLOADS};
use crate::table::Table;
use crate::unit::{Unit, read_text};
use anstream::println;
use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::settings::OptLevel;
use cranelift_module::Module;
use itertools::{Itertools, chain, iproduct};
use powerlift::Cpu;
use powerlift_fuzz::arguments::{parse_cpu, parse_level};
use std::path::PathBuf;
use std::time::Duration;

/// Cranelift first, since the others are measured against it.
const BACKENDS: [Backend; 3] = [
    Backend::Cranelift,
    Backend::Powerlift(CPUS[0]),
    Backend::Powerlift(CPUS[1]),
];

#[derive(Subcommand)]
pub enum Command {
    /// Compile time and code size of the corpus, small functions and the programs that `code` runs.
    Time(Inputs),
    /// The time in each stage.
    Stages(Inputs),
    /// How time and memory grow, in the shapes that have made compilers quadratic.
    Shapes(shapes::Arguments),
    /// Peak memory for the largest function, and allocations on a warm context.
    Memory(Corpus),
    /// The other ways in: the parallel batch, the JIT and the command.
    Entrances(Inputs),
    /// Only compiles with Powerlift, again and again, for a profiler.
    Spin {
        #[command(flatten)]
        corpus: Corpus,
        #[arg(long, default_value = "power9", value_parser = parse_cpu)]
        cpu: Cpu,
        #[arg(short = 'O', long, default_value = "none", value_parser = parse_level)]
        level: OptLevel,
    },
}

#[derive(Args)]
pub struct Corpus {
    /// Files of CLIF as Wasmtime makes it, plain or compressed with xz.
    #[arg(default_values = ["../shared/corpus/lz4.clif.xz", "../shared/corpus/sqlite.clif.xz"])]
    files: Vec<PathBuf>,
    /// How often everything is compiled.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

impl Corpus {
    /// Each file, less the functions that Powerlift refuses, which are counted aloud.
    fn units(&self) -> Result<Vec<Unit>> {
        let load = |path: &PathBuf| {
            let (name, text) = read_text(path)?;
            without_refused(Unit::parse_corpus(&name, &text)?)
        };
        self.files.iter().map(load).collect()
    }
}

#[derive(Args)]
pub struct Inputs {
    #[command(flatten)]
    corpus: Corpus,
    /// The levels to compile at.
    #[arg(short = 'O', long = "level", default_values_t = LEVELS, value_parser = parse_level)]
    levels: Vec<OptLevel>,
}

impl Inputs {
    /// The corpus, many small functions, and the programs.
    fn units(&self) -> Result<Vec<Unit>> {
        let mut units = self.corpus.units()?;
        units.push(shapes::small_functions());
        for workload in WORKLOADS.iter().filter(|w| w.group == Group::Programs) {
            units.push(Unit {
                name: format!("{}.c", workload.name),
                ..workload.build()?.unit
            });
        }
        Ok(units)
    }
}

fn without_refused(mut unit: Unit) -> Result<Unit> {
    let (all, mut first_refusal) = (unit.functions.len(), None);
    for cpu in CPUS {
        let mut module = backend::powerlift_module(cpu, &unit, OptLevel::None)?;
        unit.retain(|id, function| {
            let defined = module.define_function(id, &mut Context::for_function(function.clone()));
            defined
                .map_err(|error| _ = first_refusal.get_or_insert(error))
                .is_ok()
        });
    }
    println!(
        "{}: {} of {all} functions compile",
        unit.name,
        unit.functions.len()
    );
    if let Some(error) = first_refusal {
        println!("The first refusal: {error}");
    }
    ensure!(
        !unit.functions.is_empty(),
        "{} has nothing to measure",
        unit.name
    );
    Ok(unit)
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Time(inputs) => time(&inputs),
            Self::Stages(inputs) => stages::run(&inputs),
            Self::Shapes(arguments) => shapes::run(&arguments),
            Self::Memory(corpus) => memory::run(&corpus.units()?),
            Self::Entrances(inputs) => entrances::run(&inputs),
            Self::Spin { corpus, cpu, level } => {
                for unit in corpus.units()? {
                    let [time] = fastest(corpus.rounds, [cpu], |cpu| spin(cpu, &unit, level))?;
                    println!(
                        "{}: {:.1} ns per instruction",
                        unit.name,
                        per_instruction(time, &unit)
                    );
                }
                Ok(())
            }
        }
    }
}

/// A name for `callgrind --toggle-collect`, which leaves out the parser.
#[inline(never)]
fn spin(cpu: Cpu, unit: &Unit, level: OptLevel) -> Result<Vec<Duration>> {
    Ok(Backend::Powerlift(cpu).compile(unit, level)?.1)
}

/// For each rival, the sum of the least time that each of its steps took in any round.
///
/// The rivals take turns, and an interruption spoils only one step of one round.
fn fastest<T: Copy, const N: usize>(
    rounds: u32,
    rivals: [T; N],
    mut steps: impl FnMut(T) -> Result<Vec<Duration>>,
) -> Result<[Duration; N]> {
    let mut least = [const { Vec::new() }; N];
    for (_, index) in iproduct!(0..rounds, 0..N) {
        let steps = steps(rivals[index])?;
        least[index].resize(steps.len(), Duration::MAX);
        for (least, step) in least[index].iter_mut().zip(steps) {
            *least = step.min(*least);
        }
    }
    Ok(least.map(|steps| steps.iter().sum()))
}

fn per_instruction(time: Duration, unit: &Unit) -> f64 {
    time.as_nanos() as f64 / unit.instructions() as f64
}

/// Headings for [`time_cells`].
fn time_headings() -> impl Iterator<Item = String> {
    chain!(
        BACKENDS.map(|backend| format!("{backend} ns")),
        CPUS.map(|cpu| format!("{cpu} speed-up"))
    )
}

/// Nanoseconds per instruction for each of [`BACKENDS`], and how much faster ours are.
fn time_cells(times: [Duration; 3], unit: &Unit) -> impl Iterator<Item = String> {
    let speed_ups =
        [times[1], times[2]].map(|ours| format!("{:.2}", times[0].div_duration_f64(ours)));
    chain!(
        times.map(|time| format!("{:.0}", per_instruction(time, unit))),
        speed_ups
    )
}

fn time(inputs: &Inputs) -> Result<()> {
    let (units, rounds) = (inputs.units()?, inputs.corpus.rounds);
    let headings = chain!(
        ["input", "instructions"].map(String::from),
        time_headings(),
        ["mid-end ns".to_owned(), "Cranelift bytes".to_owned()],
        CPUS.map(|cpu| format!("{cpu} size")),
    );
    let table = Table::new(
        "Compile time per CLIF instruction, and code size over Cranelift's",
        headings,
    );
    for (&level, unit) in iproduct!(&inputs.levels, &units) {
        let mut sizes = Vec::new();
        let times = fastest(rounds, BACKENDS, |backend| {
            let (object, steps) = backend.compile(unit, level)?;
            sizes.push(backend::code_size(&object)?);
            Ok(steps)
        })?;
        let cells = chain!(
            [unit.instructions().to_string()],
            time_cells(times, unit),
            [
                format!(
                    "{:.0}",
                    per_instruction(mid_end(unit, level, rounds)?, unit)
                ),
                sizes[0].to_string()
            ],
            sizes[1..3]
                .iter()
                .map(|&size| format!("{:.3}", size as f64 / sizes[0] as f64)),
        );
        table.row(&format!("{}, {level}", unit.name), cells.collect_vec());
    }
    Ok(())
}

/// The time in Cranelift's mid-end, which both sides spend.
fn mid_end(unit: &Unit, level: OptLevel, rounds: u32) -> Result<Duration> {
    if level == OptLevel::None {
        return Ok(Duration::ZERO);
    }
    let isa = Backend::Cranelift.isa(unit, level)?;
    let optimize =
        |_, context: &mut Context| Ok(context.optimize(&*isa, &mut ControlPlane::default())?);
    Ok(fastest(rounds, [()], |()| backend::each_function(unit, optimize))?[0])
}
