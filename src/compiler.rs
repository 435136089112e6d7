//! The pipeline: one CLIF function in, its code out.

use crate::prepare::prepare;
use crate::records::{Meter, Records};
use crate::{BareIntegers, CompiledFunction, Cpu, Placement, Scope, interrupt, settings};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{CodegenError, Context, ir};
use powerlift_asm::{Assembler, Input};
use powerlift_isa::Target;
use powerlift_lower::{Lowerer, Refusal};
use powerlift_regalloc::Allocator;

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

impl CompileError {
    pub(crate) fn refused(cause: impl ToString) -> Self {
        Self::Refused {
            inst: None,
            message: cause.to_string(),
        }
    }
}

impl From<Box<Refusal>> for CompileError {
    fn from(refusal: Box<Refusal>) -> Self {
        let Refusal { inst, message } = *refusal;
        Self::Refused { inst, message }
    }
}

/// Compiles functions one at a time, and keeps its memory for the next.
///
/// ```
/// use cranelift_codegen::{Context, settings};
/// use powerlift::{Arch, Binding, Compiler, Explanation, Options, Records, Scope, Statistics};
///
/// let isa = powerlift::isa::for_arch(Arch::Ppc64).finish(settings::Flags::new(settings::builder()))?;
/// let mut compiler = Compiler::new(isa, Options::default())?;
/// let mut ctx = Context::for_function(cranelift_reader::parse_functions(
///     "function %negate(i64) -> i64 system_v {
///     block0(v0: i64):
///         v1 = ineg v0
///         return v1
///     }",
/// )?.remove(0));
/// let scope = Scope { exported: true, binding: &|_| Binding::Import, name: &|symbol| format!("{symbol:?}") };
///
/// let (neg, blr) = (0x7c63_00d0_u32.to_le_bytes(), 0x4e80_0020_u32.to_le_bytes());
/// assert_eq!(compiler.compile(&mut ctx, scope)?.code, [neg, blr].concat());
///
/// let (mut statistics, mut explanation) = (Statistics::default(), Explanation::default());
/// let records = Records { statistics: Some(&mut statistics), explanation: Some(&mut explanation) };
/// compiler.compile_recording(&mut ctx, scope, records)?;
/// assert_eq!((statistics.instructions, statistics.code_size), (2, 8));
/// assert!(explanation.rules.iter().any(|(rule, _)| rule.text.contains("ineg")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Compiler {
    isa: OwnedTargetIsa,
    target: Target,
    checks_allocation: bool,
    lowerer: Lowerer,
    allocator: Allocator,
    assembler: Assembler,
}

impl Compiler {
    /// A compiler for a little-endian ELF target on POWER or AArch64, with the ISA's settings.
    pub fn new(isa: OwnedTargetIsa, options: Options) -> Result<Self, CompileError> {
        let target = settings::target(&*isa, options).map_err(CompileError::refused)?;
        Ok(Self {
            checks_allocation: cfg!(debug_assertions) || isa.flags().regalloc_checker(),
            isa,
            target,
            lowerer: Lowerer::new(target),
            allocator: Allocator::default(),
            assembler: Assembler::default(),
        })
    }

    /// Compiles `ctx.func`, with a listing if `ctx.want_disasm` is set.
    ///
    /// The verifier, NaN canonicalisation and the mid-end run first, as the settings ask.
    pub fn compile(
        &mut self,
        ctx: &mut Context,
        scope: Scope<'_>,
    ) -> Result<&CompiledFunction, CompileError> {
        self.compile_recording(ctx, scope, Records::default())
    }

    /// As [`compile`](Self::compile), and fills in the records that are given.
    pub fn compile_recording(
        &mut self,
        ctx: &mut Context,
        scope: Scope<'_>,
        records: Records<'_>,
    ) -> Result<&CompiledFunction, CompileError> {
        powerlift_lower::check_size(&ctx.func)?;
        let mut meter = Meter::new(records.statistics);
        meter.lap(|totals, _| totals.instructions += instruction_count(&ctx.func));
        prepare(ctx, &*self.isa)?;
        if let Some(address) = self.target.settings.interrupt {
            interrupt::insert_checks(&mut ctx.func, address);
        }
        meter.lap(|totals, time| totals.preparation += time);

        self.lowerer.set_tracing(records.explanation.is_some());
        let function = self.lowerer.lower(&ctx.func, scope)?;
        meter.lap(|totals, time| totals.lowering += time);

        let registers = self.target.register_file(function.frame.convention);
        let allocation = self.allocator.allocate(function, registers);
        meter.lap(|totals, time| totals.allocation += time);
        if self.checks_allocation
            && let Err(violation) = powerlift_regalloc::check(function, &registers, allocation)
        {
            panic!("{violation}\n{function}");
        }
        meter.lap(|totals, _| totals.count_moves(allocation));

        let input = Input {
            target: &self.target,
            function,
            allocation,
            source: &ctx.func,
            wants_listing: ctx.want_disasm || records.explanation.is_some(),
        };
        let code = (self.assembler.assemble(input)).map_err(CompileError::refused)?;
        meter.lap(|totals, time| {
            totals.assembly += time;
            totals.functions += 1;
            totals.code_size += code.code.len();
        });

        if let Some(explanation) = records.explanation {
            explanation.function.clone_from(function);
            explanation.allocation.clone_from(allocation);
            explanation.code.clone_from(code);
            explanation.note_lowering(&self.lowerer);
        }
        Ok(code)
    }
}

fn instruction_count(function: &ir::Function) -> usize {
    let layout = &function.layout;
    (layout.blocks().flat_map(|block| layout.block_insts(block))).count()
}
