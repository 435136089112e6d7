//! Finds the lowering rules and table rows whose code has been seen to run.
//!
//! QEMU's log says which instructions ran, and the listing gives each its row and its CLIF block.
//! A rule counts once it has applied to an instruction of a block that ran.

use crate::compile::{compile_one, compiler};
use crate::harness::{interpret_all, run_all};
use crate::panics::without_panic;
use crate::{Program, Target};
use cranelift_codegen::ir::{Block, Function, Inst};
use cranelift_codegen::isa::OwnedTargetIsa;
use powerlift::{Compiler, Cpu, Listing};
use powerlift_isa::Op;
use powerlift_lower::RULES;
use powerlift_runner::{Runner, Source, Verdict};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

/// A thing that some test must execute.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    /// By its file and line.
    Rule(&'static str, usize),
    Row(Op),
}

/// What has not yet run in a test that passed. It prints as a list.
pub struct Coverage {
    unreached: BTreeSet<Item>,
    runners: HashMap<Cpu, Runner>,
}

/// What one function's code is made of.
struct Parts {
    entry: Option<Block>,
    /// The row and the block of the instruction at each offset.
    rows: HashMap<u32, (Op, Option<Block>)>,
    rules: Vec<(Item, Option<Block>)>,
}

impl Default for Coverage {
    fn default() -> Self {
        let written = RULES.iter().filter(|rule| rule.file != "tables");
        let rules = written.map(|rule| Item::Rule(rule.file, rule.line));
        let rows = Op::all().filter(|op| op.row().syntax.arch.is_some());
        Self {
            unreached: rules.chain(rows.map(Item::Row)).collect(),
            runners: HashMap::new(),
        }
    }
}

impl Coverage {
    /// How many rules, and how many rows, have not run.
    pub fn unreached(&self) -> (usize, usize) {
        let rules = (self
            .unreached
            .iter()
            .filter(|item| matches!(item, Item::Rule(..))))
        .count();
        (rules, self.unreached.len() - rules)
    }

    /// Counts what a program executes, if it does what the interpreter does.
    pub fn add_program(&mut self, program: &Program, target: Target) {
        let isa = program.isa(target);
        self.add(&program.functions, isa, target.cpu, |runner, compiled| {
            run_all(runner, compiled, program).eq(interpret_all(program))
        });
    }

    /// Counts what a file's `run` lines execute, if they pass.
    pub fn add_source(&mut self, source: &Source, isa: OwnedTargetIsa, cpu: Cpu) {
        self.add(&source.functions, isa, cpu, |runner, compiled| {
            (source.run_lines.iter()).all(|line| line.run(runner, compiled) == Verdict::Passed)
        });
    }

    /// Counts the rows of a function that has been run elsewhere.
    ///
    /// # Panics
    ///
    /// If it has a branch, which might have skipped some.
    pub fn add_straight_line(&mut self, listing: &Listing) {
        for (_, inst) in listing.instructions() {
            assert_eq!(inst.row().inverse, 0, "`{inst:?}` branches");
            self.unreached.remove(&Item::Row(inst.op));
        }
    }

    /// Counts what `passes` executes of these functions, if it says that they did right.
    pub fn add(
        &mut self,
        functions: &[Function],
        isa: OwnedTargetIsa,
        cpu: Cpu,
        passes: impl FnOnce(&mut Runner, &powerlift_runner::Program) -> bool,
    ) {
        let compiler = &mut compiler(isa.clone(), cpu);
        let parts = (0..functions.len()).map(|index| Parts::of(compiler, functions, index));
        let Some(parts) = parts.collect::<Option<Vec<_>>>() else {
            return;
        };
        // The log is slow, and most programs have nothing new.
        let mut items = parts.iter().flat_map(Parts::items);
        if !items.any(|item| self.unreached.contains(&item)) {
            return;
        }
        let compiled = powerlift_runner::Program::compile_with_isa(functions, isa, cpu);
        let compiled = compiled.expect("supported settings");
        let runner = (self.runners.entry(cpu))
            .or_insert_with(|| Runner::with_log(cpu).unwrap_or_else(|error| panic!("{error}")));
        let has_passed = passes(runner, &compiled);
        let executed = runner.executed(&compiled).expect("QEMU's log");
        if !has_passed {
            return;
        }
        let mut blocks = HashSet::new();
        for (function, offset) in executed {
            // The second word of a row may be an instruction of its own.
            if let Some(&(op, block)) = parts[function].rows.get(&offset) {
                self.unreached.remove(&Item::Row(op));
                blocks.extend([(function, block), (function, parts[function].entry)]);
            }
        }
        for (function, parts) in parts.iter().enumerate() {
            for &(rule, block) in &parts.rules {
                if blocks.contains(&(function, block)) {
                    self.unreached.remove(&rule);
                }
            }
        }
    }
}

impl Parts {
    fn of(compiler: &mut Compiler, functions: &[Function], index: usize) -> Option<Self> {
        let compiled = without_panic(|| compile_one(compiler, functions, index));
        let (explanation, source) = compiled.ok()?.ok()?;
        let entry = source.layout.entry_block();
        let block = |inst: Option<Inst>| inst.map_or(entry, |inst| source.layout.inst_block(inst));
        let listing = explanation.code.listing?;
        let rows = (listing.instructions())
            .map(|(offset, inst)| (offset, (inst.op, block(inst.origin.inst()))));
        let rules = (explanation.rules.iter())
            .map(|&(rule, inst)| (Item::Rule(rule.file, rule.line), block(inst)));
        Some(Self {
            entry,
            rows: rows.collect(),
            rules: rules.collect(),
        })
    }

    fn items(&self) -> impl Iterator<Item = Item> {
        let rules = self.rules.iter().map(|&(rule, _)| rule);
        rules.chain(self.rows.values().map(|&(op, _)| Item::Row(op)))
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unreached.iter().try_for_each(|&item| match item {
            Item::Rule(file, line) => writeln!(f, "the rule at lower/rules/{file}:{line}"),
            Item::Row(op) => {
                let arch = op.row().syntax.arch.expect("it is a machine's");
                writeln!(f, "the {arch} row {op:?}")
            }
        })
    }
}
