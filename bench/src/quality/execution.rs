//! Compiles a workload, links it with its driver, and counts its instructions under QEMU.

use super::workloads::Built;
use crate::backend::{Backend, code_size, gnu_triple};
use crate::unit::Unit;
use crate::{cache, llvm};
use anyhow::{Context, Result, ensure};
use cranelift_codegen::settings::OptLevel;
use cranelift_object::object::{self, Object};
use itertools::Itertools;
use powerlift::Cpu;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, fs};
use xshell::{Shell, cmd};

/// Wrong code may never end.
const TIME_LIMIT: &str = "120s";

/// A compiler with its settings.
#[derive(Clone, Copy)]
pub enum Contender {
    Module(Backend, OptLevel),
    Llc(Cpu),
}

impl Contender {
    pub fn cpu(self) -> Cpu {
        match self {
            Self::Module(backend, _) => backend.cpu(),
            Self::Llc(cpu) => cpu,
        }
    }

    /// Its name where the CPU goes without saying.
    pub fn short_name(self) -> String {
        match self {
            Self::Llc(_) => "llc".to_owned(),
            Self::Module(..) => self.to_string(),
        }
    }

    /// Only Powerlift compiles anew each time.
    fn object(self, unit: &Unit) -> Result<PathBuf> {
        let name = format!("{}.o", unit.name);
        match self {
            Self::Llc(cpu) => llvm::compile(unit, cpu, "obj"),
            Self::Module(backend @ Backend::Powerlift(_), level) => {
                cache::holding(&name, &backend.compile(unit, level)?.0)
            }
            Self::Module(backend, level) => {
                let functions = unit
                    .functions
                    .iter()
                    .map(|(_, f)| (&f.stencil, f.params.user_named_funcs()));
                let inputs = (functions.collect_vec(), &unit.declarations, level);
                cache::file(&name, inputs, |_, path| {
                    Ok(fs::write(path, backend.compile(unit, level)?.0)?)
                })
            }
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Module(backend, level) => write!(f, "{backend} {level}"),
            Self::Llc(cpu) => write!(f, "llc {cpu}"),
        }
    }
}

#[derive(Clone)]
pub struct Run {
    pub contender: Contender,
    pub code_size: u64,
    pub output: String,
    /// How often the instruction at each address was executed.
    pub counts: BTreeMap<u64, u64>,
    executable: PathBuf,
}

/// An instruction as the disassembler prints it.
pub struct Line {
    pub address: u64,
    pub count: u64,
    pub text: String,
}

impl Run {
    pub fn new(built: &Built, contender: Contender) -> Result<Self> {
        let (name, cpu) = (&built.unit.name, contender.cpu());
        let object = contender.object(&built.unit)?;
        let executable = cache::file(
            name,
            (object.file_name(), fs::read(&built.driver)?),
            |shell, output| {
                let (triple, driver) = (gnu_triple(cpu.arch()), &built.driver);
                Ok(cmd!(
                    shell,
                    "{triple}-gcc -O2 -static -z noexecstack {driver} {object} -lm -o {output}"
                )
                .quiet()
                .run()?)
            },
        )?;
        let record = cache::file(
            &format!("{name}.counts"),
            (executable.file_name(), cpu, &built.input),
            |shell, path| {
                let record = execute(shell, &executable, cpu, &built.input);
                Ok(fs::write(
                    path,
                    record.with_context(|| format!("{} of {contender}", executable.display()))?,
                )?)
            },
        )?;

        let record = fs::read_to_string(record)?;
        let (counts, output) = record.split_once("\n\n").context("a damaged record")?;
        let counts: Vec<u64> = counts.split_whitespace().map(str::parse).try_collect()?;
        Ok(Self {
            contender,
            code_size: code_size(&fs::read(object)?)?,
            output: output.to_owned(),
            counts: counts.into_iter().tuples().collect(),
            executable,
        })
    }

    /// The instructions executed in each function but the driver's `main`.
    pub fn by_function(&self) -> Result<HashMap<String, u64>> {
        let bytes = fs::read(&self.executable)?;
        let symbols = object::File::parse(&*bytes)?.symbol_map();
        let names = self.counts.iter().map(|(&address, &count)| {
            (
                symbols
                    .before(address)
                    .map_or("unnamed", |symbol| symbol.name()),
                count,
            )
        });
        let sums = names
            .filter(|&(name, _)| name != "main")
            .into_grouping_map()
            .sum();
        Ok(sums
            .into_iter()
            .map(|(name, count)| (name.to_owned(), count))
            .collect())
    }

    pub fn instructions(&self) -> Result<f64> {
        Ok(self.by_function()?.values().sum::<u64>() as f64)
    }

    pub fn disassemble(&self, function: &str, flags: &[&str]) -> Result<Vec<Line>> {
        let (shell, cpu, executable) = (
            Shell::new()?,
            llvm::cpu_name(self.contender.cpu()),
            &self.executable,
        );
        let text = cmd!(shell, "llvm-objdump-22 --disassemble-symbols={function} --mcpu={cpu} --no-show-raw-insn {flags...} {executable}").read()?;
        let lines = text.lines().filter_map(|line| {
            let (address, text) = line.split_once(": ")?;
            let address = u64::from_str_radix(address.trim(), 16).ok()?;
            let count = self.counts.get(&address).copied().unwrap_or(0);
            Some(Line {
                address,
                count,
                text: text.trim().replace('\t', " "),
            })
        });
        Ok(lines.collect())
    }
}

/// The plugin's counts, an empty line, and what the program printed.
fn execute(shell: &Shell, executable: &Path, cpu: Cpu, input: &[u8]) -> Result<Vec<u8>> {
    static PLUGIN: OnceLock<PathBuf> = OnceLock::new();
    if PLUGIN.get().is_none() {
        _ = PLUGIN.set(
            cache::cargo_build("powerlift-bench-plugin")?.join("libpowerlift_bench_plugin.so"),
        );
    }
    let (plugin, (qemu, model)) = (PLUGIN.wait(), powerlift_runner::qemu_for(cpu));
    // The C library's start-up reads the environment and the program's name.
    let command = cmd!(
        shell,
        "timeout {TIME_LIMIT} env -i {qemu} -cpu {model} -0 workload -plugin {plugin} {executable}"
    );
    let ended = command.stdin(input).ignore_status().output()?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    ensure!(
        ended.status.success(),
        "{}: {}",
        ended.status,
        complaint.lines().last().unwrap_or_default()
    );
    Ok([&ended.stderr, &b"\n"[..], &ended.stdout].concat())
}
