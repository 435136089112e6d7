//! The instructions of each vector operation, beside `llc -O2`.

use crate::backend::{self, CPUS};
use crate::llvm;
use crate::table::{Table, geometric_mean};
use crate::unit::Unit;
use anstream::println;
use anyhow::{Context as _, Result};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Opcode, UserFuncName, types::I32};
use cranelift_codegen::settings::OptLevel;
use cranelift_module::Module;
use itertools::Itertools;
use powerlift::Cpu;
use powerlift_fuzz::arguments::parse_cpu;
use powerlift_fuzz::{Family, OPERATIONS, Operation, Walk};
use std::collections::HashMap;

#[derive(clap::Args)]
pub struct Arguments {
    /// The CPUs.
    #[arg(long, value_delimiter = ',', default_values_t = CPUS, value_parser = parse_cpu)]
    cpu: Vec<Cpu>,
    /// How many of the worst operations are listed.
    #[arg(long, default_value_t = 10)]
    worst: usize,
    /// Prints both sides' code for this opcode, and no table.
    #[arg(long)]
    show: Option<Opcode>,
}

/// Vectors of 64 and 128 bits with lanes that the hardware has, and one type of shift amount.
fn is_measured(operation: &Operation) -> bool {
    use Opcode::*;
    let families = operation.families();
    operation.types().any(|ty| ty.is_vector())
        && families.is_subset(Family::Scalar | Family::Vectors | Family::NarrowVectors)
        && operation
            .types()
            .all(|ty| !ty.is_vector() || ty.bits() >= 64)
        && match operation.opcode {
            Ishl | Ushr | Sshr | Rotl | Rotr => operation.operands[1] == I32,
            Select | SelectSpectreGuard => operation.operands[0] == I32,
            VhighBits => operation.results[0] == I32,
            // LLVM has it only for x86.
            Blendv => false,
            // Between vectors it is no instruction at all.
            Bitcast => !operation.types().all(|ty| ty.is_vector()),
            _ => true,
        }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // An operation has a function for each condition, lane, constant or shuffle mask.
    let (mut operations, mut functions) = (Vec::new(), Vec::new());
    for operation in OPERATIONS.iter().filter(|operation| is_measured(operation)) {
        let first = functions.len();
        for mut function in Walk::new(operation, Family::Scalar.into(), 1, 0).bare_functions() {
            function.name = UserFuncName::testcase(name(functions.len()));
            functions.push(function);
        }
        operations.push((operation, first..functions.len()));
    }
    let unit = Unit::new("vectors", functions);

    for &cpu in &arguments.cpu {
        let listings = [
            listing(&unit, cpu)?,
            std::fs::read_to_string(llvm::compile(&unit, cpu, "asm")?)?,
        ];
        let sides = listings.each_ref().map(|listing| instructions(listing));
        let mut rows = Vec::new();
        for (operation, indices) in &operations {
            let code = |side: usize| indices.clone().map(|n| &sides[side][&*name(n)]).collect();
            rows.push(Row {
                operation,
                ours: code(0),
                peer: code(1),
            });
        }
        match arguments.show {
            Some(opcode) => rows
                .iter()
                .filter(|row| row.operation.opcode == opcode)
                .for_each(|row| row.show(cpu)),
            None => summarise(rows, cpu, arguments.worst),
        }
    }
    Ok(())
}

fn name(index: usize) -> String {
    format!("operation{index}")
}

fn listing(unit: &Unit, cpu: Cpu) -> Result<String> {
    let mut module = backend::powerlift_module(cpu, unit, OptLevel::None)?;
    for (id, function) in &unit.functions {
        let mut context = Context::for_function(function.clone());
        context.set_disasm(true);
        module.define_function(*id, &mut context)?;
    }
    module.listing().context("cannot list the code")
}

/// The instructions of each function in a listing, without returns and padding.
fn instructions(listing: &str) -> HashMap<&str, Vec<&str>> {
    let mut functions = HashMap::<_, Vec<_>>::new();
    let mut current = "";
    for line in listing.lines().map(str::trim) {
        let word = line.split_whitespace().next().unwrap_or_default();
        match word.strip_suffix(':') {
            Some(label) if label.starts_with("operation") => {
                current = label;
                functions.insert(label, Vec::new());
            }
            None if word.starts_with(char::is_alphabetic)
                && !matches!(word, "ret" | "blr" | "nop") =>
            {
                functions.entry(current).or_default().push(line);
            }
            _ => {}
        }
    }
    functions
}

/// Both sides' code for each function of an operation.
struct Row<'a> {
    operation: &'a Operation,
    ours: Vec<&'a Vec<&'a str>>,
    peer: Vec<&'a Vec<&'a str>>,
}

impl Row<'_> {
    /// Each side's mean, in which a function counts as at least one instruction.
    fn means(&self) -> [f64; 2] {
        [&self.ours, &self.peer].map(|side| {
            side.iter().map(|code| code.len().max(1)).sum::<usize>() as f64 / side.len() as f64
        })
    }

    fn ratio(&self) -> f64 {
        let [ours, peer] = self.means();
        ours / peer
    }

    fn show(&self, cpu: Cpu) {
        for (ours, peer) in self.ours.iter().zip(&self.peer) {
            println!("\n{} on {cpu}, Powerlift | llc", self.operation);
            for pair in ours.iter().zip_longest(*peer) {
                let (ours, peer) = pair.or(&"", &"");
                println!(
                    "  {:44} | {}",
                    ours.replace('\t', " "),
                    peer.replace('\t', " ")
                );
            }
        }
    }
}

fn summarise(mut rows: Vec<Row<'_>>, cpu: Cpu, worst: usize) {
    rows.sort_by(|x, y| y.ratio().total_cmp(&x.ratio()));
    let table = Table::new(
        &format!("Instructions on {cpu}, worst first"),
        ["operation", "Powerlift", "llc", "ratio"],
    );
    for row in rows.iter().take(worst) {
        let [ours, peer] = row.means();
        table.row(
            &row.operation.to_string(),
            [ours, peer, row.ratio()].map(|figure| format!("{figure:.2}")),
        );
    }
    println!();
    for (kind, only_wide) in [("operations", false), ("on 128-bit vectors alone", true)] {
        let chosen = rows
            .iter()
            .filter(|row| !(only_wide && row.operation.families().contains(Family::NarrowVectors)));
        let ratios = chosen.map(Row::ratio).collect_vec();
        println!(
            "Geometric mean of {} {kind}: {:.3}",
            ratios.len(),
            geometric_mean(&ratios)
        );
    }
}

#[test]
fn only_instructions_are_counted() {
    let listing = "\t.text\noperation0: # @operation0\n# %bb.0:\n\tvadduwm v2, v2, v3\n.L0_1:\n\tblr\n\t.long 0\noperation1:\n\tblr\n";
    let expected = [
        ("operation0", vec!["vadduwm v2, v2, v3"]),
        ("operation1", vec![]),
    ];
    assert_eq!(instructions(listing), expected.into());
}
