//! Runs programs on Powerlift's CPUs, and compares what they do with what the references say.

use crate::panics::without_panic;
use crate::reference::{interpret, run_on_host};
use crate::{Outcome, Program, Target, bits};
use cranelift_codegen::data_value::DataValue::I64;
use powerlift::Cpu;
use powerlift_runner::Runner;
use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

/// No generated program needs a second, and a shrinker meets the same hang many times.
const TIME_LIMIT: Duration = Duration::from_secs(3);

/// What is wrong.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The references disagree with each other, or find the program undefined.
    References(Box<Mismatch>),
    /// Powerlift refused a valid program, or panicked.
    NotCompiled(Target, String),
    /// Powerlift's code did something else than the program says.
    WrongCode(Target, Box<Mismatch>),
}

impl Fault {
    /// Where Powerlift is at fault.
    pub fn target(&self) -> Option<Target> {
        match self {
            Self::References(_) => None,
            Self::NotCompiled(target, _) | Self::WrongCode(target, _) => Some(*target),
        }
    }

    pub(crate) fn mismatch(&self) -> Option<&Mismatch> {
        match self {
            Self::References(mismatch) | Self::WrongCode(_, mismatch) => Some(mismatch),
            Self::NotCompiled(..) => None,
        }
    }
}

/// Two outcomes of one input.
#[derive(Clone, Debug)]
pub struct Mismatch {
    /// The input's index.
    pub input: usize,
    /// What the interpreter gave.
    pub expected: Outcome,
    /// What compiled code gave.
    pub actual: Outcome,
}

impl Mismatch {
    fn first(expected: &[Outcome], actual: impl IntoIterator<Item = Outcome>) -> Option<Box<Self>> {
        let mut pairs = expected.iter().zip(actual).enumerate();
        let (input, (expected, actual)) = pairs.find(|(_, (e, a))| *e != a || !e.is_defined())?;
        Some(Box::new(Self {
            input,
            expected: expected.clone(),
            actual,
        }))
    }
}

/// How much has been checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Programs.
    pub programs: u64,
    /// Programs that Cranelift's x86-64 back end ran too.
    pub on_host: u64,
    /// Programs of which some run trapped.
    pub trapping: u64,
    /// Programs compiled for one target and run on all their inputs.
    pub runs: u64,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            programs,
            on_host,
            trapping,
            runs,
        } = self;
        write!(
            f,
            "{runs} runs of {programs} programs ({on_host} also on x86-64, {trapping} trapping)"
        )
    }
}

/// One guest for each CPU, kept alive across programs.
#[derive(Default)]
pub struct Harness {
    runners: HashMap<Cpu, Runner>,
    /// What it has checked so far, without the attempts of shrinkers.
    pub tally: Tally,
}

impl Harness {
    /// Checks the references against each other, and then each target against them.
    ///
    /// # Panics
    ///
    /// If a guest cannot be started.
    pub fn check(&mut self, program: &Program, targets: &[Target]) -> Result<(), Fault> {
        let expected = interpret_all(program);
        let on_host = run_on_host(program);
        self.tally.programs += 1;
        self.tally.on_host += u64::from(on_host.is_some());
        self.tally.trapping += u64::from(expected.iter().any(|outcome| outcome.result.is_err()));
        if let Some(mismatch) =
            Mismatch::first(&expected, on_host.unwrap_or_else(|| expected.clone()))
        {
            return Err(Fault::References(mismatch));
        }
        for &target in targets {
            self.compare(program, target, &expected)?;
            self.tally.runs += 1;
        }
        Ok(())
    }

    /// The fault of `program`, if it is of the same kind and in the same place as `like`.
    pub(crate) fn reproduce(&mut self, program: &Program, like: &Fault) -> Option<Fault> {
        let tally = self.tally;
        let fault = self.check(program, like.target().as_slice()).err();
        self.tally = tally;
        let is_defined = |fault: &Fault| fault.mismatch().map(|m| m.expected.is_defined());
        fault.filter(|fault| {
            fault.target() == like.target() && is_defined(fault) == is_defined(like)
        })
    }

    fn compare(
        &mut self,
        program: &Program,
        target: Target,
        expected: &[Outcome],
    ) -> Result<(), Fault> {
        let compiled = compile(program, target).map_err(|why| Fault::NotCompiled(target, why))?;
        let runner = self.runners.entry(target.cpu).or_insert_with(|| {
            let mut runner = Runner::new(target.cpu).unwrap_or_else(|error| panic!("{error}"));
            runner.set_timeout(TIME_LIMIT);
            runner
        });
        Mismatch::first(expected, run_all(runner, &compiled, program))
            .map_or(Ok(()), |mismatch| Err(Fault::WrongCode(target, mismatch)))
    }
}

/// The outcome of `compiled` for each input of the program.
pub(crate) fn run_all(
    runner: &mut Runner,
    compiled: &powerlift_runner::Program,
    program: &Program,
) -> impl Iterator<Item = Outcome> {
    let arguments = [I64(Runner::MEMORY_ADDRESS.cast_signed()), I64(0)];
    program.inputs.iter().map(move |input| {
        let mut memory = input.clone();
        let results = runner.call_with_memory(compiled, program.entry(), &arguments, &mut memory);
        Outcome {
            result: results.map(|results| bits::from_value(&results[0]) as u64),
            memory,
        }
    })
}

pub(crate) fn interpret_all(program: &Program) -> Vec<Outcome> {
    program
        .inputs
        .iter()
        .map(|input| interpret(program, input))
        .collect()
}

fn compile(program: &Program, target: Target) -> Result<powerlift_runner::Program, String> {
    let flags = program.flags(target.level);
    let compiled = without_panic(|| {
        powerlift_runner::Program::compile(&program.functions, &flags, target.cpu)
    })?;
    let compiled = compiled.map_err(|error| error.to_string())?;
    match compiled.errors().first() {
        Some(error) => Err(error.to_string()),
        None => Ok(compiled),
    }
}
