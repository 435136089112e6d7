//! Powerlift's compile speed and code quality, beside Cranelift and LLVM.

mod backend;
mod cache;
mod heap;
mod llvm;
mod quality;
mod speed;
mod table;
mod unit;
mod vectors;
mod wasm;

use anyhow::Result;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: heap::Counting = heap::Counting;

/// Measures Powerlift beside Cranelift and LLVM, and prints tables in Markdown.
#[derive(Parser)]
enum Command {
    #[command(flatten)]
    Speed(speed::Command),
    #[command(flatten)]
    Quality(quality::Command),
    /// Instructions for each vector operation and type, beside `llc -O2`.
    Vectors(vectors::Arguments),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Speed(command) => command.run(),
        Command::Quality(command) => command.run(),
        Command::Vectors(arguments) => vectors::run(&arguments),
    }
}
