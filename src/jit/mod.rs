//! The interface of `cranelift-jit`, with POWER added.
//!
//! ```
//! use cranelift_module::{Linkage, Module, default_libcall_names};
//! use powerlift::jit::{JITBuilder, JITModule};
//!
//! let mut module = JITModule::new(JITBuilder::new(default_libcall_names())?);
//! let mut ctx = module.make_context();
//! ctx.func = cranelift_reader::parse_functions(
//!     "function %twice(i64) -> i64 system_v {
//!     block0(v0: i64):
//!         v1 = iadd v0, v0
//!         return v1
//!     }",
//! )?.remove(0);
//! let id = module.declare_function("twice", Linkage::Export, &ctx.func.signature)?;
//! module.define_function(id, &mut ctx)?;
//! module.finalize_definitions()?;
//!
//! // SAFETY: this is the signature that the function was defined with.
//! let twice: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(module.get_finalized_function(id)) };
//! assert_eq!(twice(21), 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! On Linux for POWER and AArch64, Powerlift generates the code. On any other host Cranelift does,
//! and what `cranelift-jit` lacks returns an error.

mod builder;
#[cfg(feature = "wasmtime-unwinder")]
mod exceptions;
#[cfg(feature = "gdb")]
mod gdb;
mod host;
mod image;
mod interrupt;
mod memory;
mod observers;
mod resolver;

pub use builder::JITBuilder;
pub use cranelift_jit::{
    ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider, SystemMemoryProvider,
    VERSION,
};
pub use image::CodeLocation;
pub use interrupt::Interrupt;

use crate::module::{Dispatch, Engine, data_symbol, forward_module, function_symbol, symbol_of};
use cranelift_codegen::Context;
use cranelift_module::{DataId, FuncId, ModuleRelocTarget, ModuleResult};
use image::Image;

/// A `Module` that puts code and data in memory, to be run at once.
///
/// No page is ever writable and executable together, and unwind tables are registered, so that
/// panics, C++ exceptions and backtraces cross the code. Dropping the module leaves all of it in
/// place; [`free_memory`](Self::free_memory) takes it away.
///
/// This replaces a function, and looks up a trap. It runs no code, so any host can use an AArch64 ISA.
///
/// ```
/// use cranelift_codegen::{Context, ir::TrapCode, settings};
/// use cranelift_module::{Linkage, Module, default_libcall_names};
/// use powerlift::jit::{JITBuilder, JITModule};
///
/// let isa = powerlift::isa::for_arch(powerlift::Arch::Aarch64).finish(settings::Flags::new(settings::builder()))?;
/// let mut module = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
/// let mut versions = cranelift_reader::parse_functions(
///     "function %first() system_v { block0: return }
///      function %second() system_v { block0: trap int_ovf }",
/// )?;
/// let id = module.declare_function("step", Linkage::Export, &versions[0].signature)?;
/// module.define_function(id, &mut Context::for_function(versions.remove(0)))?;
/// module.finalize_definitions()?;
///
/// // SAFETY: none of the module's code is running.
/// unsafe { module.redefine_function(id, &mut Context::for_function(versions.remove(0))) }?;
/// module.finalize_definitions()?;
/// let address = module.get_finalized_function(id) as usize;
/// assert_eq!(module.locate(address)?.and_then(|place| place.trap), Some(TrapCode::INTEGER_OVERFLOW));
///
/// // SAFETY: likewise.
/// unsafe { module.free_function(id) }?;
/// assert_eq!(module.locate(address)?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct JITModule(Dispatch<Engine<Image>, cranelift_jit::JITModule>);

forward_module!(JITModule);

impl JITModule {
    /// An empty module.
    pub fn new(builder: JITBuilder) -> Self {
        Self(builder.build())
    }

    /// Links all that was defined since the last call, and makes it ready to run.
    ///
    /// Other threads may go on running what is finalized already. If a symbol is not defined, the
    /// error names it, and the call can be repeated once it is.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        match &mut self.0 {
            Dispatch::Powerlift(engine) => engine.store.finalize(&engine.symbols),
            Dispatch::Cranelift(module) => module.finalize_definitions(),
        }
    }

    /// The address of a function, which is valid until it is freed or redefined.
    ///
    /// # Panics
    ///
    /// Unless it is defined and finalized.
    #[track_caller]
    pub fn get_finalized_function(&self, id: FuncId) -> *const u8 {
        match &self.0 {
            Dispatch::Powerlift(engine) => {
                (engine.store.finalized(&engine.symbols, function_symbol(id))).0
            }
            Dispatch::Cranelift(module) => module.get_finalized_function(id),
        }
    }

    /// The address and size of a data object.
    ///
    /// # Panics
    ///
    /// Unless it is defined and finalized.
    #[track_caller]
    pub fn get_finalized_data(&self, id: DataId) -> (*const u8, usize) {
        match &self.0 {
            Dispatch::Powerlift(engine) => engine.store.finalized(&engine.symbols, data_symbol(id)),
            Dispatch::Cranelift(module) => module.get_finalized_data(id),
        }
    }

    /// The address that a reference to `name` gets, in the module or in the host.
    ///
    /// # Panics
    ///
    /// If neither defines it, unless its linkage is `Preemptible`: then the address is null.
    #[track_caller]
    pub fn get_address(&self, name: &ModuleRelocTarget) -> *const u8 {
        match &self.0 {
            Dispatch::Powerlift(engine) => {
                let (symbol, offset) = symbol_of(name);
                match engine.store.resolve(&engine.symbols, symbol) {
                    Ok(definition) => (definition.address + u64::from(offset)) as *const u8,
                    Err(error) => panic!("{error}"),
                }
            }
            Dispatch::Cranelift(module) => module.get_address(name),
        }
    }

    /// The address and exception table of the function that holds `pc`.
    #[cfg(feature = "wasmtime-unwinder")]
    pub fn lookup_wasmtime_exception_data(
        &self,
        pc: usize,
    ) -> Option<(usize, wasmtime_unwinder::ExceptionTable<'_>)> {
        match &self.0 {
            Dispatch::Powerlift(engine) => {
                let (start, table) = engine.store.exception_table(pc)?;
                Some((start, wasmtime_unwinder::ExceptionTable::parse(table).ok()?))
            }
            Dispatch::Cranelift(module) => module.lookup_wasmtime_exception_data(pc),
        }
    }

    /// Frees all the module's code and data.
    ///
    /// # Safety
    ///
    /// None of its functions may be running, and no address from it may be used again.
    pub unsafe fn free_memory(self) {
        match self.0 {
            // SAFETY: the caller promises that nothing is in use.
            Dispatch::Powerlift(engine) => unsafe { engine.store.free_all() },
            // SAFETY: likewise.
            Dispatch::Cranelift(module) => unsafe { module.free_memory() },
        }
    }

    /// Takes back a function's definition, after which it can be defined again.
    ///
    /// Its pages are reused once the other functions on them are freed too. If the module's other
    /// functions or data refer to it, the next [`finalize_definitions`](Self::finalize_definitions)
    /// points them at its new definition, and fails if it has none.
    ///
    /// It is an error where the [`backend`](Self::backend) is Cranelift, and with a
    /// [`memory_provider`](JITBuilder::memory_provider).
    ///
    /// # Safety
    ///
    /// The function may not be on any stack, and its old address may not be used again.
    /// If anything else in the module refers to it, none of the module's code may run on any
    /// thread until `finalize_definitions` has succeeded. Frames that wait for the caller are fine.
    pub unsafe fn free_function(&mut self, id: FuncId) -> ModuleResult<()> {
        let engine = self.0.ours_mut("free_function")?;
        engine.store.check_can_free(&engine.symbols, id)?;
        // SAFETY: the caller promises that the function is not in use.
        unsafe { engine.store.free(id) };
        Ok(())
    }

    /// [`free_function`](Self::free_function) and then `define_function`, except that the old
    /// definition stays if the new one does not compile.
    ///
    /// # Safety
    ///
    /// As for `free_function`.
    pub unsafe fn redefine_function(&mut self, id: FuncId, ctx: &mut Context) -> ModuleResult<()> {
        let engine = self.0.ours_mut("redefine_function")?;
        engine.store.check_can_free(&engine.symbols, id)?;
        // SAFETY: the caller promises that the function is not in use.
        let free = |image: &mut Image| unsafe { image.free(id) };
        engine.define_after(id, ctx, None, free).map(drop)
    }

    /// What is at an address in the module's code, such as that of a faulting instruction.
    ///
    /// With Powerlift's back end it neither locks nor allocates, so a signal handler may call it
    /// while nothing changes the module. It is an error with Cranelift's.
    pub fn locate(&self, address: usize) -> ModuleResult<Option<CodeLocation>> {
        Ok(self.0.ours("locate")?.store.locate(address))
    }

    /// The bytes of the pages that the module has mapped for code and data.
    ///
    /// It is an error where the [`backend`](Self::backend) is Cranelift, and with a
    /// [`memory_provider`](JITBuilder::memory_provider).
    pub fn mapped_bytes(&self) -> ModuleResult<usize> {
        self.0.ours("mapped_bytes")?.store.mapped_bytes()
    }
}
