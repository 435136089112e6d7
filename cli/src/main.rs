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

use anyhow::{Context, Result, bail};
use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

fn main() -> ExitCode {
    match report_panics(|| execute(Arguments::parse().command)) {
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

/// Keeps quiet about the panics that become errors further down, and makes an error of any other.
fn report_panics<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    static PLACE: Mutex<Option<String>> = Mutex::new(None);
    let place = || PLACE.lock().unwrap_or_else(PoisonError::into_inner);
    std::panic::set_hook(Box::new(move |panic| {
        *place() = panic.location().map(ToString::to_string)
    }));
    powerlift::catch_panic(action).unwrap_or_else(|cause| {
        bail!(
            "a fault in Powerlift, at {}: {cause}",
            place().take().unwrap_or_default()
        )
    })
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
