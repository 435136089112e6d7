//! The command line.

use crate::target::{self, CpuChoice, Target, TargetChoice};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use powerlift::Cpu;
use powerlift_runner::Setting;
use std::path::PathBuf;
use std::time::Duration;

const COMPILE_EXAMPLES: &str = "\
Examples:
  powerlift compile clear.clif --target ppc64le --cpu power9 --emit asm
  powerlift compile a.clif b.clif --target aarch64 -O speed -g -o ab.o
  powerlift compile big.clif --target ppc64le --emit html --function parse -o page.html";

const RUN_EXAMPLES: &str = "\
Examples:
  powerlift run clear.clif --target ppc64le --cpu power10
  powerlift run tests/ --target all -O speed";

/// Compiles and runs Cranelift IR for POWER and AArch64.
#[derive(Parser)]
#[command(
    name = "powerlift",
    version,
    after_help = "\
Examples:
  powerlift compile clear.clif --target ppc64le --cpu power9 --emit asm
  powerlift run clear.clif --target aarch64"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile CLIF files to one ELF object, one listing or one web page
    #[command(after_help = COMPILE_EXAMPLES)]
    Compile(CompileArguments),
    /// Execute the `; run:` and `; print:` lines of CLIF files, natively or under QEMU
    #[command(after_help = RUN_EXAMPLES)]
    Run(RunArguments),
    /// List the targets, their CPUs and each CPU's features
    Targets,
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct CompileArguments {
    /// CLIF files, or - for standard input
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// ppc64le, aarch64 or a triple [default: that of --cpu, or the host]
    #[arg(long, value_parser = target::parse_target)]
    pub target: Option<Target>,
    /// A CPU from `powerlift targets` [default: the target's oldest]
    #[arg(long, value_parser = target::parse_cpu)]
    pub cpu: Option<Cpu>,
    #[command(flatten)]
    pub settings: SettingArguments,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Obj)]
    pub emit: Emit,
    /// Where to write, or - for standard output [default: FILE.o or FILE.html here, or - for asm]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// Only this function, in a listing or a page; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    pub functions: Vec<String>,
    /// Print the time of each stage, the spills and the size to standard error
    #[arg(long)]
    pub stats: bool,
    /// Map the object's code to the lines of the CLIF files, for debuggers
    #[arg(short = 'g')]
    pub line_tables: bool,
    /// On POWER, how C is to see an i8, i16 or i32 that has neither sext nor uext
    #[arg(long, value_enum, value_name = "MEANING")]
    pub bare_integers: Option<Signedness>,
}

#[derive(Args)]
pub struct RunArguments {
    /// CLIF files, folders to search for *.clif, or - for standard input
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// ppc64le, aarch64, a triple, or all for every CPU [default: that of --cpu, or the host]
    #[arg(long, value_parser = target::parse_target_choice)]
    pub target: Option<TargetChoice>,
    /// A CPU from `powerlift targets`, or all [default: the target's oldest]
    #[arg(long, value_parser = target::parse_cpu_choice)]
    pub cpu: Option<CpuChoice>,
    #[command(flatten)]
    pub settings: SettingArguments,
    /// How long one line may run before it counts as a hang
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct SettingArguments {
    /// How much to optimise [default: as the files say, or none]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = ["none", "speed", "speed_and_size"])]
    level: Option<String>,
    /// One of Cranelift's settings, which wins over the files' own; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Setting>,
}

impl SettingArguments {
    /// Every setting on the command line. The later wins.
    pub fn all(&self) -> impl Iterator<Item = Setting> {
        let level = (self.level.iter()).map(|level| Setting::new("opt_level", level));
        self.set.iter().cloned().chain(level)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Emit {
    /// A position-independent ELF object
    Obj,
    /// A listing in GNU syntax
    Asm,
    /// A web page that shows what each stage made
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Signedness {
    Signed,
    Unsigned,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    const DAY: f64 = 86_400.0;
    (text.parse().ok())
        .filter(|&seconds| seconds > 0.0 && seconds <= DAY)
        .map(Duration::from_secs_f64)
        .ok_or("expected a number above 0, and at most 86400")
}
