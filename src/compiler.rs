//! The pipeline: one CLIF function in, its code out.

use crate::{BareIntegers, Binding, CompiledFunction, Cpu, Placement, Symbol};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{CodegenError, Context, ir};

/// What Cranelift's settings cannot say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The CPU, if not the architecture's default. An AArch64 ISA's flags add to its features.
    pub cpu: Option<Cpu>,
    /// Where the code will live.
    pub placement: Placement,
    /// What narrow integers without `sext` or `uext` mean on POWER.
    pub bare_integers: BareIntegers,
    /// Makes the code interruptible, by the address of two 64-bit words: a flag and a handler.
    ///
    /// On entry and at each loop's head, the code tests the flag. Unless it is zero, it calls the
    /// handler, an `extern "C-unwind" fn`, with this address, and then carries on.
    pub interrupt: Option<u64>,
}

/// What the module knows about the function being compiled.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// Whether code that Powerlift did not compile may call it by name.
    pub exported: bool,
    /// Where each [`Symbol::User`] is defined.
    pub binding: &'a dyn Fn(Symbol) -> Binding,
    /// The name of a symbol, for messages.
    pub name: &'a dyn Fn(Symbol) -> String,
}

/// Why a function, or a set of settings, cannot be compiled.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// Cranelift's verifier or mid-end refused the function.
    #[error(transparent)]
    Cranelift(#[from] CodegenError),
    /// Powerlift refused. The message lacks the function's name, which only the caller knows.
    #[error("{message}")]
    Refused {
        /// The instruction at fault, if there is one.
        inst: Option<ir::Inst>,
        /// The cause.
        message: String,
    },
}

/// Compiles functions one at a time, and keeps its memory for the next.
pub struct Compiler {
    isa: OwnedTargetIsa,
    options: Options,
}

impl Compiler {
    /// A compiler for a little-endian ELF target on POWER or AArch64, with the ISA's settings.
    pub fn new(isa: OwnedTargetIsa, options: Options) -> Result<Self, CompileError> {
        Ok(Self { isa, options })
    }

    /// Compiles `ctx.func`, with a listing if `ctx.want_disasm` is set.
    ///
    /// The verifier, NaN canonicalisation and the mid-end run first, as the settings ask.
    pub fn compile(
        &mut self,
        _ctx: &mut Context,
        _scope: Scope<'_>,
    ) -> Result<&CompiledFunction, CompileError> {
        Err(CompileError::Refused {
            inst: None,
            message: format!(
                "no rules yet for {} ({:?})",
                self.isa.triple(),
                self.options
            ),
        })
    }
}
