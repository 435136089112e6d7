//! Execution tests in one line.

use crate::{Program, Runner, Source, Verdict};
use cranelift_codegen::settings::OptLevel;
use powerlift::Cpu;

/// Runs the run lines of `clif` on every CPU at both levels.
///
/// ```
/// powerlift_runner::assert_runs(
///     "function %negate(i8) -> i8 {
///     block0(v0: i8):
///         v1 = ineg v0
///         return v1
///     }
///     ; run: %negate(-128) == -128",
/// );
/// ```
///
/// # Panics
///
/// Unless there are run lines, and all of them pass.
#[track_caller]
pub fn assert_runs(clif: &str) {
    let source = parse(clif);
    assert!(!source.run_lines.is_empty(), "there are no run lines");
    let mut failures = Vec::new();
    for_each_program(&source, |runner, program, level| {
        for run_line in &source.run_lines {
            if let Verdict::Failed(why) = run_line.run(runner, program) {
                let (cpu, line, command) = (program.cpu(), run_line.line, &run_line.command);
                failures.push(format!("{cpu} at {level}, line {line}: {command}: {why}"));
            }
        }
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Compiles `clif` for every CPU at both levels, for tests of traps and memory.
///
/// # Panics
///
/// If any function cannot be compiled.
#[track_caller]
pub fn on_every_target(clif: &str, mut test: impl FnMut(&mut Runner, &Program)) {
    for_each_program(&parse(clif), |runner, program, level| {
        // Shown only if the test fails.
        println!("on {} at {level}", program.cpu());
        test(runner, program);
    });
}

#[track_caller]
fn parse(clif: &str) -> Source {
    Source::parse(clif.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

fn for_each_program(source: &Source, mut test: impl FnMut(&mut Runner, &Program, OptLevel)) {
    for cpu in Cpu::ALL {
        let mut runner = Runner::new(cpu).unwrap_or_else(|error| panic!("{error}"));
        for level in [OptLevel::None, OptLevel::Speed] {
            let program = Program::compile(&source.functions, &source.flags(Some(level)), cpu)
                .unwrap_or_else(|error| panic!("{cpu} at {level}: {error}"));
            if let Some(error) = program.errors().first() {
                panic!("{cpu} at {level}: {error}");
            }
            test(&mut runner, &program, level);
        }
    }
}
