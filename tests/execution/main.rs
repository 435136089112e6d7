//! Functions that run on every CPU, in the runner.

mod branches;
mod bulk;
mod constants;
mod frames;
mod limits;
mod loops;
mod memory;
mod settings;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::settings::{self as shared, Flags};
use powerlift::{CompileError, Cpu};
use powerlift_runner::{Program, Runner, Setting, Source};
use std::ops::Range;

/// Where [`Runner::call_with_memory`] puts its memory.
const MEMORY: i64 = Runner::MEMORY_ADDRESS as i64;

/// A line of text for each number.
fn lines(numbers: Range<usize>, line: impl Fn(usize) -> String) -> String {
    numbers.map(|number| line(number) + "\n").collect()
}

/// Bytes in which no short run repeats.
fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at * 7 + at / 251) as u8).collect()
}

/// Compiles with `settings`, which spaces separate. They may be Cranelift's own or the ISA's.
fn try_compile(clif: &str, cpu: Cpu, settings: &str) -> Result<Program, CompileError> {
    let (mut flags, mut isa) = (shared::builder(), powerlift::isa::for_arch(cpu.arch()));
    for word in settings.split_whitespace() {
        let Ok(setting) = word.parse::<Setting>();
        (setting
            .apply(&mut flags)
            .or_else(|_| setting.apply(&mut isa)))
        .expect(word);
    }
    let functions = Source::parse(clif.as_bytes()).unwrap().functions;
    Program::compile_with_isa(&functions, isa.finish(Flags::new(flags))?, cpu)
}

#[track_caller]
fn compile(clif: &str, cpu: Cpu, settings: &str) -> Program {
    let program = try_compile(clif, cpu, settings).unwrap();
    assert_eq!(program.errors(), [], "{cpu} with {settings}");
    program
}

/// The result of a function that takes and returns i64.
#[track_caller]
fn call(runner: &mut Runner, program: &Program, name: &str, arguments: &[i64]) -> i64 {
    let arguments: Vec<_> = arguments.iter().copied().map(DataValue::I64).collect();
    let outcome = runner.call(program, program.find(name).unwrap(), &arguments);
    match outcome.as_deref() {
        Ok(&[DataValue::I64(result)]) => result,
        _ => panic!("{name}{arguments:?} on {}: {outcome:?}", program.cpu()),
    }
}

/// The function's code, as words.
fn words(program: &Program, function: usize) -> Vec<u32> {
    let chunks = program.compiled(function).code.as_chunks().0.iter();
    chunks.copied().map(u32::from_le_bytes).collect()
}
