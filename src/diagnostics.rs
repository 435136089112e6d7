//! Finds the source of an error or of an instruction.

use crate::{CompileError, SourcePosition};
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::{Function, SourceLoc, entities::AnyEntity};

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
