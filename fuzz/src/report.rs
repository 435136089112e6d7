//! A fault as a CLIF file that shows it, and as listings to compare.

use crate::panics::without_panic;
use crate::reference::disassemble;
use crate::{Fault, Mismatch, Outcome, Program, Target};
use itertools::{EitherOrBoth, Itertools};
use powerlift_runner::defined_name;
use std::fmt;

/// A fault, with what it takes to reproduce and to find it.
pub struct Report {
    /// What is wrong.
    pub fault: Fault,
    /// A file for `powerlift run`, which opens with a description of the fault.
    pub clif: String,
    /// Powerlift's listing, beside the x86-64 code of the reference.
    pub listings: String,
}

impl Report {
    pub(crate) fn new(program: &Program, fault: Fault) -> Self {
        let description = fault.to_string();
        let comments = description
            .lines()
            .map(|line| format!("; {line}\n"))
            .join("");
        let settings = program
            .all_settings()
            .map(|(name, value)| format!("set {name}={value}\n"))
            .join("");
        let functions = program
            .functions
            .iter()
            .cloned()
            .update(|f| f.dfg.resolve_all_aliases())
            .join("\n");
        let main = fault
            .mismatch()
            .map(|mismatch| main_function(program, mismatch));
        let clif = format!(
            "{comments}\n{settings}\n{functions}\n{}",
            main.unwrap_or_default()
        );

        let ours = fault
            .target()
            .and_then(|target| without_panic(|| listing(program, target)).ok()?);
        let listings = side_by_side(
            &ours.unwrap_or_default(),
            &disassemble(program).unwrap_or_default(),
        );
        Self {
            fault,
            clif,
            listings,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.clif, self.listings)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::References(mismatch) => write!(f, "The interpreter against x86-64: {mismatch}"),
            Self::NotCompiled(target, why) => write!(f, "Not compiled for {target}: {why}"),
            Self::WrongCode(target, mismatch) => write!(f, "Wrong code for {target}: {mismatch}"),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = |outcome: &Outcome| match &outcome.result {
            Ok(result) => format!("the result {result:#x}"),
            Err(failure) => failure.to_string(),
        };
        if self.expected.result != self.actual.result || !self.expected.is_defined() {
            return write!(
                f,
                "expected {}, got {}",
                ending(&self.expected),
                ending(&self.actual)
            );
        }
        let rows = self.expected.differences(&self.actual).take(4);
        let rows = rows.map(|(at, expected, actual)| {
            format!("at {at}, expected {expected:#034x}, got {actual:#034x}")
        });
        write!(f, "{}", rows.format("\n"))
    }
}

/// A function that sets up the memory, calls the entry, and returns what differs, with its run line.
fn main_function(program: &Program, mismatch: &Mismatch) -> String {
    let memory = &program.inputs[mismatch.input];
    let (size, entry) = (
        memory.len(),
        defined_name(&program.functions[program.entry()]),
    );
    let words = (0..)
        .step_by(8)
        .zip(memory.as_chunks().0)
        .map(|(at, &word)| (at, u64::from_le_bytes(word)));
    let stores =
        words
            .filter(|&(_, word)| word != 0)
            .zip(10..)
            .map(|((at, word), n): ((usize, _), u32)| {
                format!("    v{n} = iconst.i64 {word:#x}\n    store notrap v{n}, v0+{at}\n")
            });
    let (at, row, _) = (mismatch.expected.differences(&mismatch.actual).next()).unwrap_or((
        0,
        crate::bits::from_bytes(&mismatch.expected.memory[..16]),
        0,
    ));
    let run_line = match &mismatch.expected.result {
        Ok(result) => format!(
            "; run: %main() == [{result:#x}, {:#x}, {:#x}]",
            row as u64,
            row >> 64
        ),
        Err(failure) => format!("; This must end in {failure}.\n; print: %main()"),
    };
    format!(
        "function %main() -> i64, i64, i64 {{
    ss0 = explicit_slot {size}, align = 16
    fn0 = %Memset(i64, i32, i64) -> i64 system_v
    fn1 = colocated %{entry}(i64, i64) -> i64 system_v

block0:
    v0 = stack_addr.i64 ss0
    v1 = iconst.i32 0
    v2 = iconst.i64 {size}
    v3 = call fn0(v0, v1, v2)
{}    v4 = iconst.i64 0
    v5 = call fn1(v0, v4)
    v6 = load.i64 notrap v0+{at}
    v7 = load.i64 notrap v0+{}
    return v5, v6, v7
}}
{run_line}
",
        stores.format(""),
        at + 8,
    )
}

fn listing(program: &Program, target: Target) -> Option<String> {
    let compiled = program.compile(&mut program.compiler(target)).ok()?;
    Some(compiled.into_iter().map(|(_, text)| text).collect())
}

fn side_by_side(left: &str, right: &str) -> String {
    let left = left.replace('\t', "    ");
    let rows = left
        .lines()
        .zip_longest(right.lines())
        .map(EitherOrBoth::or_default);
    rows.map(|(left, right)| format!("{left:48} | {right}\n"))
        .collect()
}
