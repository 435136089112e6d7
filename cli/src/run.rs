//! `powerlift run`: executes the run lines of files, on one CPU or on several at once.

use crate::arguments::RunArguments;
use crate::input::Input;
use crate::settings::Overrides;
use crate::target::{self, Target};
use crate::{output, print};
use anyhow::{Result, ensure};
use powerlift::Cpu;
use powerlift_runner::{Program, Runner, Verdict};
use rayon::prelude::*;
use std::path::PathBuf;
use std::process::ExitCode;
use walkdir::WalkDir;

/// A CPU, and the process that runs its code.
struct Machine {
    target: Target,
    cpu: Cpu,
    overrides: Overrides,
    runner: Runner,
    /// What starts its messages, where there are several machines.
    label: String,
}

/// What came of one file on one machine.
struct Outcome {
    /// Why functions did not compile.
    errors: Vec<anyhow::Error>,
    verdicts: Vec<Verdict>,
}

#[derive(Default)]
struct Totals {
    passed: usize,
    failed: usize,
    skipped: usize,
    errors: usize,
}

pub fn run(arguments: &RunArguments) -> Result<ExitCode> {
    let targets = target::select_many(arguments.target.as_ref(), arguments.cpu.as_ref());
    let files = find_files(&arguments.files)?;
    let labelled = targets.len() > 1;
    let mut machines = Vec::new();
    for (target, cpu) in targets {
        let overrides = Overrides::new(&arguments.settings, target.arch);
        let mut runner = Runner::new(cpu)?;
        runner.set_timeout(arguments.timeout);
        let label = if labelled {
            format!("on {cpu}: ")
        } else {
            String::new()
        };
        machines.push(Machine {
            target,
            cpu,
            overrides,
            runner,
            label,
        });
    }

    let mut totals = Totals::default();
    let progress = output::progress(files.len(), "files");
    for path in &files {
        progress.set_message(path.display().to_string());
        match Input::read(path, &machines[0].overrides.shared) {
            Ok(input) => {
                let outcomes = machines.par_iter_mut().map(|machine| machine.run(&input));
                let outcomes: Vec<_> = outcomes.collect();
                for (machine, outcome) in machines.iter().zip(outcomes) {
                    progress.suspend(|| totals.add(&input, &machine.label, outcome))?;
                }
            }
            Err(error) => progress.suspend(|| totals.add_error(&error)),
        }
        progress.inc(1);
    }
    drop(progress);

    let Totals {
        passed,
        failed,
        skipped,
        errors,
    } = totals;
    print(format!("{passed} passed, {failed} failed, {skipped} skipped\n").as_bytes())?;
    Ok(ExitCode::from(u8::from(failed + skipped + errors != 0)))
}

fn find_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let file = entry?.into_path();
            if file.extension() == Some("clif".as_ref()) && file.is_file() {
                files.push(file);
            }
        }
        ensure!(
            files.len() > before,
            "{} holds no .clif file",
            path.display()
        );
    }
    Ok(files)
}

impl Machine {
    fn run(&mut self, input: &Input) -> Outcome {
        let (lines, label) = (&input.source.run_lines, &self.label);
        match self.compile(input) {
            Ok(program) => Outcome {
                errors: (program.errors().iter())
                    .map(|error| {
                        input
                            .error_in(error.function, error.location, format!("{label}{error}"))
                            .into()
                    })
                    .collect(),
                verdicts: (lines.iter())
                    .map(|line| line.run(&mut self.runner, &program))
                    .collect(),
            },
            Err(error) => Outcome {
                errors: vec![error.context(format!("{label}cannot compile {}", input.name()))],
                verdicts: vec![Verdict::Skipped; lines.len()],
            },
        }
    }

    fn compile(&self, input: &Input) -> Result<Program> {
        let settings = input.source.settings.iter().map(|(_, setting)| setting);
        let isa = self.overrides.isa(&self.target, settings)?;
        Ok(Program::compile_with_isa(
            &input.source.functions,
            isa,
            self.cpu,
        )?)
    }
}

impl Totals {
    fn add(&mut self, input: &Input, label: &str, outcome: Outcome) -> Result<()> {
        for error in &outcome.errors {
            self.add_error(error);
        }
        for (line, verdict) in input.source.run_lines.iter().zip(outcome.verdicts) {
            match verdict {
                Verdict::Passed => self.passed += 1,
                Verdict::Skipped => self.skipped += 1,
                Verdict::Printed(call) => print(format!("{label}{call}\n").as_bytes())?,
                Verdict::Failed(why) => {
                    self.failed += 1;
                    let mut failure = input.error(line.line, format!("{label}{why}"));
                    failure.severity = "failed";
                    print(format!("{failure}\n").as_bytes())?;
                }
            }
        }
        Ok(())
    }

    fn add_error(&mut self, error: &anyhow::Error) {
        self.errors += 1;
        output::report(error);
    }
}
