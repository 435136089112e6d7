//! What the JIT and the object emitter share: declaring, checking and compiling.
//!
//! An [`Engine`] is a [`Module`] that hands each definition to a [`Store`].

mod backend;
#[cfg(feature = "compiled-code")]
mod compiled_code;
mod definitions;
mod spelling;
mod symbols;

pub use backend::Backend;
pub(crate) use backend::{Dispatch, forward_module};
pub(crate) use definitions::{Data, symbol_of};
pub use symbols::is_bare_integer;
pub(crate) use symbols::{LibcallNames, Symbols, data_symbol, function_symbol, item_of};

use crate::{
    Arch, BareIntegers, Binding, CompileError, CompiledFunction, Compiler, Cpu, Explanation,
    FunctionError, Options, Records, Scope, Statistics,
};
use anyhow::anyhow;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{AbiParam, Signature};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleResult,
};
use rayon::prelude::*;
use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

/// Where definitions go, once they are checked.
pub(crate) trait Store {
    /// Whether `define_data` can keep thread-local data.
    const HAS_TLS: bool;

    /// Takes note of a function, perhaps not for the first time.
    fn declare(&mut self, _: &Symbols, _: FuncId) {}

    fn is_defined(&self, item: FuncOrDataId) -> bool;

    fn define_function(
        &mut self,
        symbols: &Symbols,
        id: FuncId,
        function: &CompiledFunction,
        origin: Origin,
    ) -> ModuleResult<()>;

    fn define_data(&mut self, symbols: &Symbols, id: DataId, data: &Data<'_>) -> ModuleResult<()>;
}

/// Where a function's code comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Compiler,
    /// `define_function_bytes`, which says nothing of its frame or its entry points.
    Client,
}

/// What both builders say about the code to generate.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) isa: OwnedTargetIsa,
    pub(crate) arch: Arch,
    pub(crate) options: Options,
}

impl Target {
    /// `None` for an ISA that is left to Cranelift.
    pub(crate) fn new(isa: &OwnedTargetIsa, options: Options) -> Option<Self> {
        Some(Self {
            arch: crate::isa::arch_of(isa.triple())?,
            isa: isa.clone(),
            options,
        })
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.options.cpu.unwrap_or(self.arch.default_cpu())
    }

    pub(crate) fn set_cpu(&mut self, cpu: Cpu) -> ModuleResult<()> {
        if cpu.arch() != self.arch {
            return Err(refusal(anyhow!("{cpu} is not a CPU of {}", self.arch)));
        }
        self.options.cpu = Some(cpu);
        Ok(())
    }

    pub(crate) fn refuses_bare_integers(&self) -> bool {
        self.arch == Arch::Ppc64 && self.options.bare_integers == BareIntegers::Refuse
    }
}

pub(crate) fn refusal(error: impl Into<anyhow::Error>) -> ModuleError {
    ModuleError::Backend(error.into())
}

/// Powerlift's own [`Module`].
pub(crate) struct Engine<S> {
    pub(crate) symbols: Symbols,
    pub(crate) store: S,
    /// Made on first use, since a module's constructor cannot report bad settings.
    compiler: Option<Compiler>,
    /// One for each thread of a batch. They are kept, since a new one has all its memory to find.
    batch_compilers: Vec<Mutex<Option<Compiler>>>,
    pub(crate) statistics: Option<Statistics>,
}

impl<S: Store> Engine<S> {
    pub(crate) fn new(symbols: Symbols, store: S) -> Self {
        Self {
            symbols,
            store,
            compiler: None,
            batch_compilers: Vec::new(),
            statistics: None,
        }
    }

    pub(crate) fn define(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        explanation: Option<&mut Explanation>,
    ) -> ModuleResult<&CompiledFunction> {
        self.check_undefined(FuncOrDataId::Func(id))?;
        self.define_after(id, ctx, explanation, |_| ())
    }

    /// Compiles the function, and stores it once `make_room` has run.
    pub(crate) fn define_after(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        explanation: Option<&mut Explanation>,
        make_room: impl FnOnce(&mut S),
    ) -> ModuleResult<&CompiledFunction> {
        let records = Records {
            statistics: self.statistics.as_mut(),
            explanation,
        };
        let function = compile(&mut self.compiler, &self.symbols, id, ctx, records)?;
        make_room(&mut self.store);
        self.store
            .define_function(&self.symbols, id, function, Origin::Compiler)?;
        Ok(function)
    }

    /// Compiles in parallel, and then stores in order.
    pub(crate) fn define_batch(&mut self, batch: &mut [(FuncId, Context)]) -> ModuleResult<()> {
        let mut seen = HashSet::with_capacity(batch.len());
        for &(id, _) in &*batch {
            self.check_undefined(FuncOrDataId::Func(id))?;
            if !seen.insert(id) {
                let name = self.symbols.name(function_symbol(id));
                return Err(ModuleError::DuplicateDefinition(name.into_owned()));
            }
        }
        let (symbols, measures) = (&self.symbols, self.statistics.is_some());
        let compilers = &mut self.batch_compilers;
        compilers.resize_with(rayon::current_num_threads(), Mutex::default);
        let compile_one = |(id, ctx): &mut (FuncId, Context)| {
            let own = &compilers[rayon::current_thread_index().unwrap_or(0)];
            let compiler = &mut own.lock().unwrap_or_else(PoisonError::into_inner);
            let mut statistics = Statistics::default();
            let records = Records {
                statistics: measures.then_some(&mut statistics),
                explanation: None,
            };
            let function = compile(compiler, symbols, *id, ctx, records)?.clone();
            Ok((*id, function, statistics))
        };
        let results: Vec<_> = batch
            .par_iter_mut()
            .with_max_len(1)
            .map(compile_one)
            .collect();
        // Collected apart from rayon, so that the error is always the first in the batch.
        for (id, function, statistics) in results.into_iter().collect::<ModuleResult<Vec<_>>>()? {
            (self.store).define_function(symbols, id, &function, Origin::Compiler)?;
            if let Some(totals) = &mut self.statistics {
                *totals += statistics;
            }
        }
        Ok(())
    }

    fn check_undefined(&self, item: FuncOrDataId) -> ModuleResult<()> {
        let name = || self.symbols.item_name(item).into_owned();
        match self.symbols.linkage(item) {
            None => Err(ModuleError::Undeclared(name())),
            Some(Linkage::Import) => Err(ModuleError::InvalidImportDefinition(name())),
            Some(_) if self.store.is_defined(item) => Err(ModuleError::DuplicateDefinition(name())),
            Some(_) => Ok(()),
        }
    }

    fn check_tls(name: &str, tls: bool) -> ModuleResult<()> {
        if tls && !S::HAS_TLS {
            let message = anyhow!("`{name}` is thread-local, which only object files support");
            return Err(refusal(message));
        }
        Ok(())
    }
}

fn compile<'a>(
    compiler: &'a mut Option<Compiler>,
    symbols: &Symbols,
    id: FuncId,
    ctx: &mut Context,
    records: Records<'_>,
) -> ModuleResult<&'a CompiledFunction> {
    let name = || symbols.name(function_symbol(id)).into_owned();
    let declared = &symbols.declarations().get_function_decl(id).signature;
    if !same_types(declared, &ctx.func.signature) {
        let defined = ctx.func.signature.clone();
        return Err(ModuleError::IncompatibleSignature(
            name(),
            declared.clone(),
            defined,
        ));
    }
    let compiler = match compiler {
        Some(compiler) => compiler,
        None => {
            let Target { isa, options, .. } = symbols.target.clone();
            compiler.insert(Compiler::new(isa, options).map_err(refusal)?)
        }
    };
    let scope = Scope {
        exported: symbols.is_exported(id),
        binding: &|symbol| symbols.binding(symbol).unwrap_or(Binding::Import),
        name: &|symbol| symbols.name(symbol).into_owned(),
    };
    let function = compiler.compile_recording(ctx, scope, records);
    let function = function.map_err(|error| match error {
        CompileError::Cranelift(error) => ModuleError::Compilation(error),
        error => refusal(FunctionError {
            function: name(),
            location: error.location(&ctx.func),
            message: error.describe(),
        }),
    })?;
    symbols.check_references(&function.relocations)?;
    #[cfg(feature = "compiled-code")]
    compiled_code::fill(ctx, symbols, id, function);
    Ok(function)
}

/// Clients often declare a function with another convention or extension than its body states.
fn same_types(left: &Signature, right: &Signature) -> bool {
    let same = |left: &[AbiParam], right: &[AbiParam]| {
        (left.iter().map(|param| param.value_type)).eq(right.iter().map(|param| param.value_type))
    };
    same(&left.params, &right.params) && same(&left.returns, &right.returns)
}

impl<S: Store> Module for Engine<S> {
    fn isa(&self) -> &dyn TargetIsa {
        &*self.symbols.target.isa
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.symbols.declarations()
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        let id = (self.symbols).declare_function(Some(name), linkage, signature)?;
        self.store.declare(&self.symbols, id);
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        (self.symbols).declare_function(None, Linkage::Local, signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        Self::check_tls(name, tls)?;
        (self.symbols).declare_data(Some(name), linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        Self::check_tls("anonymous data", tls)?;
        (self.symbols).declare_data(None, Linkage::Local, writable, tls)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.define(id, ctx, None).map(drop)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.check_undefined(FuncOrDataId::Func(id))?;
        let function = definitions::from_bytes(self.symbols.target.arch, alignment, bytes, relocs)
            .map_err(|cause| self.symbols.cannot_define(function_symbol(id), cause))?;
        self.symbols.check_references(&function.relocations)?;
        self.store
            .define_function(&self.symbols, id, &function, Origin::Client)
    }

    fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        self.check_undefined(FuncOrDataId::Data(id))?;
        let data = Data::new(self.declarations().get_data_decl(id), description)
            .map_err(|cause| self.symbols.cannot_define(data_symbol(id), cause))?;
        self.symbols.check_references(&data.relocations)?;
        self.store.define_data(&self.symbols, id, &data)
    }
}
