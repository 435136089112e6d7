//! The `; run:` and `; print:` comments that follow a function.

use crate::{Failure, Program, Runner, SourceError};
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::Signature;
use cranelift_reader::{Comparison, RunCommand};

/// A call of the function above it, whatever name it gives.
#[derive(Debug)]
pub struct RunLine {
    /// Its line in the file.
    pub line: usize,
    /// The function's index in the file.
    pub function: usize,
    /// The arguments, and what to do with the results.
    pub command: RunCommand,
}

/// What came of a [`RunLine`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The results were as expected.
    Passed,
    /// A `print` line's call, and its results.
    Printed(String),
    /// What was expected, and what happened.
    Failed(String),
    /// The function, or one that it needs, is among [`Program::errors`].
    Skipped,
}

/// What a comment on that `line` asks for, if anything.
pub(crate) fn command_in(
    comment: &str,
    line: usize,
    signature: &Signature,
) -> Result<Option<RunCommand>, SourceError> {
    let text = comment.trim_start_matches([';', ' ', '\t']).trim_end();
    // Prose may begin with these words too.
    let keyword = text.split(':').next().unwrap_or(text).trim_end();
    if !matches!(keyword, "run" | "print") {
        return Ok(None);
    }
    let mut command = cranelift_reader::parse_run_command(text, signature)
        .map_err(|error| SourceError::new(line, error.message))?;
    // The reader compares a bare `run` with an i8, which no wider zero would equal.
    if let (Some(RunCommand::Run(_, _, expected)), "run") = (&mut command, text) {
        let zero = DataValue::from_integer(0, signature.returns[0].value_type);
        *expected = vec![zero.map_err(|error| SourceError::new(line, error))?];
    }
    Ok(command)
}

impl RunLine {
    /// Makes the call, and compares its results bit for bit.
    pub fn run(&self, runner: &mut Runner, program: &Program) -> Verdict {
        let (RunCommand::Print(call) | RunCommand::Run(call, ..)) = &self.command;
        let outcome = runner.call(program, self.function, &call.args);
        let actual = || match &outcome {
            Ok(results) => show(results),
            Err(failure) => failure.to_string(),
        };
        match (&self.command, &outcome) {
            (_, Err(Failure::NotCompiled)) => Verdict::Skipped,
            (RunCommand::Print(_), Ok(_)) => Verdict::Printed(format!("{call} -> {}", actual())),
            (RunCommand::Print(_), Err(_)) => Verdict::Failed(format!("got {}", actual())),
            (RunCommand::Run(_, comparison, expected), _) => {
                let must_equal = *comparison == Comparison::Equals;
                if matches!(&outcome, Ok(results) if same_bits(results, expected) == must_equal) {
                    return Verdict::Passed;
                }
                let negation = if must_equal { "" } else { "anything but " };
                let (expected, actual) = (show(expected), actual());
                Verdict::Failed(format!("expected {negation}{expected}, got {actual}"))
            }
        }
    }
}

fn same_bits(left: &[DataValue], right: &[DataValue]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(l, r)| l.bitwise_eq(r))
}

fn show(values: &[DataValue]) -> String {
    match values {
        [] => "[]".to_owned(),
        _ => DisplayDataValues(values).to_string(),
    }
}
