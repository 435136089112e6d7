//! Finds the cause and the source of an error, and the source of an instruction.

use crate::{CompileError, SourcePosition};
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::{Function, SourceLoc, entities::AnyEntity};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a module refused a function. It comes inside `ModuleError::Backend`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("in `{function}`: {message}")]
pub struct FunctionError {
    /// The function's name.
    pub function: String,
    /// The source location of the instruction at fault, or the default one.
    pub location: SourceLoc,
    /// The cause.
    pub message: String,
}

impl CompileError {
    /// The source location of the instruction at fault in `function`, or the default one.
    pub fn location(&self, function: &Function) -> SourceLoc {
        let inst = match self {
            Self::Refused { inst, .. } => *inst,
            Self::Cranelift(CodegenError::Verifier(errors)) => {
                errors.0.iter().find_map(|error| match error.location {
                    AnyEntity::Inst(inst) => Some(inst),
                    _ => None,
                })
            }
            Self::Cranelift(_) => None,
        };
        inst.map_or_default(|inst| function.srcloc(inst))
    }

    /// The cause, with the verifier's findings, which Cranelift's own message leaves out.
    pub fn describe(&self) -> String {
        match self {
            Self::Cranelift(CodegenError::Verifier(errors)) => errors.to_string().trim().to_owned(),
            other => other.to_string(),
        }
    }
}

/// The source location of the code at `offset`, or the default one.
pub fn location_at(positions: &[SourcePosition], offset: u32) -> SourceLoc {
    let started = &positions[..positions.partition_point(|position| position.offset <= offset)];
    started.last().map_or_default(|last| last.location)
}

/// The result of `action`, or the message of its panic. Cranelift's crates panic on some bad input.
///
/// ```
/// let parsed = powerlift::catch_panic(|| {
///     cranelift_reader::parse_functions("function %f() { dt0 = i32*gv0 }")
/// });
/// assert_eq!(parsed.unwrap_err(), "expected vector type");
/// ```
pub fn catch_panic<T>(action: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(action)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(panic.downcast_ref().copied());
        cause.unwrap_or("no cause given").to_owned()
    })
}
