//! The quality of code: instructions executed under QEMU, and bytes, beside two peers.

mod estimate;
mod execution;
mod profile;
mod workloads;

pub use workloads::{Group, WORKLOADS};

use crate::backend::{Backend, CPUS, LEVELS};
use crate::table::{Table, geometric_mean};
use anyhow::{Result, ensure};
use clap::{Subcommand, ValueEnum};
use cranelift_codegen::settings::OptLevel;
use execution::{Contender, Run};
use itertools::{Itertools, chain};
use powerlift::Cpu;
use powerlift_fuzz::arguments::{parse_cpu, parse_level};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use workloads::{Built, Workload};

#[derive(Subcommand)]
pub enum Command {
    /// Instructions executed, code size and estimated cycles, beside Cranelift and `llc -O2`.
    Code {
        /// Workloads or groups [default: kernels and programs].
        #[arg(value_parser = parse_choice)]
        only: Vec<Vec<&'static Workload>>,
        /// Only checks that the peers agree, and shows their counts.
        #[arg(long)]
        peers: bool,
    },
    /// Where a workload executes more instructions than with a peer.
    Profile {
        #[arg(value_parser = parse_tunable)]
        workload: &'static Workload,
        /// Shows both sides' code for this function, with a count on each instruction.
        function: Option<String>,
        #[arg(long, default_value = "power9", value_parser = parse_cpu)]
        cpu: Cpu,
        #[arg(short = 'O', long, default_value = "speed", value_parser = parse_level)]
        level: OptLevel,
        #[arg(long, default_value = "llc")]
        peer: Peer,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Peer {
    Llc,
    Cranelift,
}

fn parse_choice(name: &str) -> Result<Vec<&'static Workload>, String> {
    let group = Group::from_str(name, false).ok();
    let chosen = WORKLOADS
        .iter()
        .filter(|w| w.name == name || Some(w.group) == group)
        .collect_vec();
    if chosen.is_empty() {
        let names = WORKLOADS.iter().map(|workload| workload.name).format(", ");
        return Err(format!(
            "the choices are kernels, programs, held-out, {names}"
        ));
    }
    Ok(chosen)
}

fn parse_tunable(name: &str) -> Result<&'static Workload, String> {
    match parse_choice(name)?[..] {
        [workload] if workload.group != Group::HeldOut => Ok(workload),
        _ => Err("name one workload that is not held out".to_owned()),
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Code { only, peers } => {
                let mut workloads = only.concat();
                if workloads.is_empty() {
                    workloads.extend(WORKLOADS.iter().filter(|w| w.group != Group::HeldOut));
                }
                for group in workloads.chunk_by(|x, y| x.group == y.group) {
                    let mut results: Vec<Results> =
                        group.iter().map(|w| Results::new(w)).try_collect()?;
                    if peers {
                        show_peers(&mut results)
                    } else {
                        compare(&mut results, group[0].group)
                    }?;
                }
                Ok(())
            }
            Self::Profile {
                workload,
                function,
                cpu,
                level,
                peer,
            } => {
                let peer = match peer {
                    Peer::Llc => Contender::Llc(cpu),
                    Peer::Cranelift => Contender::Module(Backend::Cranelift, level),
                };
                let contenders = [Contender::Module(Backend::Powerlift(cpu), level), peer];
                let runs = Results::new(workload)?.pair(contenders)?;
                match function {
                    Some(function) => runs
                        .iter()
                        .try_for_each(|run| profile::show_function(run, &function)),
                    None => profile::compare(&runs),
                }
            }
        }
    }
}

/// A workload, and its runs so far. All of them have printed the same.
struct Results {
    built: Built,
    runs: HashMap<String, Run>,
}

impl Results {
    fn new(workload: &Workload) -> Result<Self> {
        Ok(Self {
            built: workload.build()?,
            runs: HashMap::new(),
        })
    }

    fn get(&mut self, contender: Contender) -> Result<Run> {
        let run = match self.runs.entry(contender.to_string()) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Run::new(&self.built, contender)?).clone(),
        };
        for other in self.runs.values() {
            let (name, printed, expected) = (&self.built.unit.name, &run.output, &other.output);
            ensure!(
                printed == expected,
                "{name} prints {printed:?} with {contender}, but {expected:?} with {}",
                other.contender
            );
        }
        Ok(run)
    }

    fn pair(&mut self, [ours, peer]: [Contender; 2]) -> Result<[Run; 2]> {
        Ok([self.get(ours)?, self.get(peer)?])
    }
}

fn peers() -> impl Iterator<Item = Contender> {
    chain!(
        LEVELS.map(|level| Contender::Module(Backend::Cranelift, level)),
        CPUS.map(Contender::Llc)
    )
}

fn show_peers(results: &mut [Results]) -> Result<()> {
    let headings = chain!(
        ["workload".to_owned()],
        peers().map(|peer| peer.to_string())
    );
    let table = Table::new("Millions of instructions executed", headings);
    for results in results {
        let counts: Vec<f64> = peers()
            .map(|peer| results.get(peer)?.instructions())
            .try_collect()?;
        table.row(
            &results.built.unit.name,
            counts.iter().map(|count| format!("{:.2}", count / 1e6)),
        );
    }
    Ok(())
}

fn compare(results: &mut [Results], group: Group) -> Result<()> {
    let ours = |cpu, level| Contender::Module(Backend::Powerlift(cpu), level);
    let cranelift = LEVELS.map(|level| {
        [
            ours(Backend::Cranelift.cpu(), level),
            Contender::Module(Backend::Cranelift, level),
        ]
    });
    let llc = CPUS.map(|cpu| [ours(cpu, OptLevel::Speed), Contender::Llc(cpu)]);
    let across_levels = [cranelift[0][0], cranelift[1][1]];
    let pairs = chain!(cranelift, llc, [across_levels]).collect_vec();

    ratios(
        &format!("{group:?}: instructions executed"),
        results,
        &pairs,
        |run| run.instructions().map(Some),
    )?;
    ratios(
        &format!("{group:?}: bytes of code"),
        results,
        &pairs[..4],
        |run| Ok(Some(run.code_size as f64)),
    )?;
    if group == Group::Kernels {
        ratios(
            "Kernels: llvm-mca's estimate of cycles in the inner loop",
            results,
            &pairs[1..4],
            estimate::cycles,
        )?;
    }
    Ok(())
}

/// Prints Powerlift's figure over its peer's, for each workload and pair.
fn ratios(
    title: &str,
    results: &mut [Results],
    pairs: &[[Contender; 2]],
    figure: fn(&Run) -> Result<Option<f64>>,
) -> Result<()> {
    let headings = pairs
        .iter()
        .map(|[ours, peer]| format!("{ours} / {}", peer.short_name()));
    let table = Table::new(title, chain!(["workload".to_owned()], headings));
    let mut columns = vec![Vec::new(); pairs.len()];
    for results in results {
        let mut cells = Vec::new();
        for (&pair, column) in pairs.iter().zip(&mut columns) {
            let [ours, peer] = results.pair(pair)?;
            let ratio = figure(&ours)?
                .zip(figure(&peer)?)
                .map(|(ours, peer)| ours / peer);
            cells.push(ratio.map_or("no loop".to_owned(), |ratio| format!("{ratio:.3}")));
            column.extend(ratio);
        }
        table.row(&results.built.unit.name, cells);
    }
    table.row(
        "geometric mean",
        columns
            .iter()
            .map(|column| format!("{:.3}", geometric_mean(column))),
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peers_agree_on_the_kernels_and_on_a_program() {
        let is_quick =
            |workload: &&Workload| workload.group == Group::Kernels || workload.name == "image";
        for workload in WORKLOADS.iter().filter(is_quick) {
            let mut results = Results::new(workload).unwrap();
            for peer in peers() {
                let run = results.get(peer).unwrap();
                assert!(run.output.starts_with("checksum") && run.instructions().unwrap() > 1e6);
                if workload.name == "saxpy" {
                    let per_instruction =
                        estimate::cycles(&run).unwrap().unwrap() / run.instructions().unwrap();
                    assert!(
                        (0.1..2.0).contains(&per_instruction),
                        "{peer}: {per_instruction}"
                    );
                }
            }
        }
    }
}
