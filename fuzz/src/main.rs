//! Seeded campaigns of generated programs, and walks through single operations.

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::settings::OptLevel;
use itertools::Itertools;
use powerlift::Cpu;
use powerlift_fuzz::arguments::{parse_cpu, parse_level};
use powerlift_fuzz::{
    Families, Family, Generator, Harness, OPERATIONS, Operation, Report, Target, Walk, seeded_bytes,
};
use std::path::PathBuf;
use std::process::ExitCode;

/// Compares Powerlift's code with the references, and shrinks what differs.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Subcommand)]
enum Command {
    /// Runs generated programs, each on every chosen CPU and level.
    Run {
        /// How many programs. Each takes the next seed.
        #[arg(long, default_value_t = 200)]
        count: u64,
    },
    /// Runs each operation, with each of its types, on edge values.
    Walk {
        /// Only these opcodes.
        #[arg(long, value_delimiter = ',')]
        opcode: Vec<Opcode>,
        /// Only operations with an operand or result of one of these types.
        #[arg(long = "type", value_delimiter = ',')]
        types: Vec<String>,
        /// Scales the number of operands and constants that are tried.
        #[arg(long, default_value_t = 4)]
        effort: usize,
    },
    /// Prints the program of a seed.
    Show,
}

#[derive(Args)]
struct Scope {
    /// The first seed.
    #[arg(long, global = true, default_value_t = 0)]
    seed: u64,
    /// The CPUs [default: all].
    #[arg(long, global = true, value_delimiter = ',', value_parser = parse_cpu)]
    cpu: Vec<Cpu>,
    /// One optimisation level [default: none and speed].
    #[arg(short = 'O', long, global = true, value_parser = parse_level)]
    level: Option<OptLevel>,
    /// Only checks the references against each other.
    #[arg(long, global = true, conflicts_with = "cpu")]
    references: bool,
    /// The parts of CLIF to use beside `scalar` [default: all].
    #[arg(long, global = true, value_delimiter = ',')]
    families: Vec<Family>,
    /// Parts of CLIF to leave out.
    #[arg(long, global = true, value_delimiter = ',')]
    without: Vec<Family>,
    /// Stops after this many faults.
    #[arg(long, global = true, default_value_t = 5)]
    most_faults: usize,
    /// Where each fault's CLIF file and listings go.
    #[arg(long, global = true, default_value = "target/faults")]
    out: PathBuf,
}

impl Scope {
    fn targets(&self) -> Vec<Target> {
        let cpus = if self.cpu.is_empty() && !self.references {
            &Cpu::ALL[..]
        } else {
            &self.cpu
        };
        match self.level {
            Some(level) => cpus.iter().map(|&cpu| Target { cpu, level }).collect(),
            None => Target::both_levels(cpus),
        }
    }

    fn families(&self) -> Families {
        let chosen = if self.families.is_empty() {
            Families::all()
        } else {
            Families::from_iter(&self.families)
        };
        (chosen - Families::from_iter(&self.without)) | Family::Scalar
    }

    /// Saves and announces the first faults among named checks, and counts them.
    fn report(
        &self,
        checks: impl Iterator<Item = (String, Result<(), Box<Report>>)>,
    ) -> Result<usize> {
        let faults = checks.filter_map(|(name, result)| Some((name, result.err()?)));
        let mut count = 0;
        for (name, report) in faults.take(self.most_faults) {
            let path = self.out.join(name).with_extension("clif");
            std::fs::create_dir_all(&self.out)
                .and_then(|()| std::fs::write(&path, &report.clif))
                .and_then(|()| std::fs::write(path.with_extension("txt"), &report.listings))
                .with_context(|| format!("cannot write {}", path.display()))?;
            println!("{}: {}", path.display(), report.fault);
            count += 1;
        }
        Ok(count)
    }
}

fn main() -> Result<ExitCode> {
    let Arguments { command, scope } = Arguments::parse();
    let (targets, families) = (scope.targets(), scope.families());
    let generator = Generator::new(families);
    let mut harness = Harness::default();
    let faults = match command {
        Command::Run { count } => {
            scope.report((scope.seed..).take(count as usize).map(|seed| {
                (
                    format!("seed-{seed}"),
                    harness.check_generated(&generator, &seeded_bytes(seed), &targets),
                )
            }))?
        }
        Command::Walk {
            opcode,
            types,
            effort,
        } => {
            let is_chosen = |operation: &&Operation| {
                operation.families().is_subset(families)
                    && (opcode.is_empty() || opcode.contains(&operation.opcode))
                    && (types.is_empty()
                        || operation.types().any(|ty| types.contains(&ty.to_string())))
            };
            anyhow::ensure!(
                OPERATIONS.iter().any(|op| is_chosen(&op)),
                "no operation has such an opcode and type"
            );
            scope.report(OPERATIONS.iter().filter(is_chosen).map(|operation| {
                let name = format!(
                    "{}-{}",
                    operation.opcode,
                    operation.types().dedup().format("-")
                );
                (
                    name,
                    Walk::new(operation, families, effort, scope.seed)
                        .check(&mut harness, &targets),
                )
            }))?
        }
        Command::Show => {
            println!(
                "{}",
                generator
                    .program(&seeded_bytes(scope.seed))
                    .functions
                    .iter()
                    .format("\n")
            );
            return Ok(ExitCode::SUCCESS);
        }
    };
    println!("{}; {faults} faults", harness.tally);
    Ok(if faults == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
