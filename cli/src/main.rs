//! The `powerlift` command.

mod arguments;
mod compile;
mod convention;
mod declare;
mod input;
mod output;
mod page;
mod run;
mod settings;
mod statistics;
mod target;

use anyhow::{Context, Result};
use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    match execute(Arguments::parse().command) {
        Ok(status) => status,
        Err(error) => {
            // A reader such as `head` may leave early, which needs no message.
            let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
            if kind != Some(io::ErrorKind::BrokenPipe) {
                output::report(&error);
            }
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Compile(arguments) => compile::compile(&arguments)?,
        Command::Run(arguments) => return run::run(&arguments),
        Command::Targets => print(target::table().as_bytes())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "powerlift", &mut script);
            print(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    (out.write_all(bytes).and_then(|()| out.flush())).context("cannot write to standard output")
}
