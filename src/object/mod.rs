//! The interface of `cranelift-object`, with POWER added.
//!
//! ```
//! use cranelift_codegen::settings;
//! use cranelift_module::{Linkage, Module, default_libcall_names};
//! use powerlift::Cpu;
//! use powerlift::object::{ObjectBuilder, ObjectModule};
//!
//! let isa = powerlift::isa::lookup_by_name("powerpc64le-unknown-linux-gnu")?
//!     .finish(settings::Flags::new(settings::builder()))?;
//! let mut builder = ObjectBuilder::new(isa, "twice", default_libcall_names())?;
//! builder.cpu(Cpu::Power9)?;
//! let mut module = ObjectModule::new(builder);
//!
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
//! assert!(module.finish().emit()?.starts_with(b"\x7fELF"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! All code is position-independent. An object for a shared library needs the setting `is_pic`,
//! under which exported symbols are reached through the GOT and the PLT.

mod dwarf;
mod elf;
mod lines;
mod listing;
mod writer;

pub use cranelift_object::{ObjectProduct, VERSION, object};
pub use lines::SourceLine;

use crate::module::{Dispatch, Engine, LibcallNames, Symbols, Target, forward_module, refusal};
use crate::{BareIntegers, Cpu, Options};
use anyhow::anyhow;
use cranelift_codegen::ir::{LibCall, SourceLoc};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{FuncId, ModuleResult};
use writer::{Layout, Writer};

/// A builder for an [`ObjectModule`].
pub struct ObjectBuilder(Dispatch<Settings, cranelift_object::ObjectBuilder>);

struct Settings {
    target: Target,
    libcall_names: LibcallNames,
    name: Vec<u8>,
    layout: Layout,
}

impl ObjectBuilder {
    /// A builder for an object called `name`, in which `libcall_names` spells the library calls.
    pub fn new<V: Into<Vec<u8>>>(
        isa: OwnedTargetIsa,
        name: V,
        libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
    ) -> ModuleResult<Self> {
        let name = name.into();
        if name.contains(&0) {
            return Err(refusal(anyhow!("the object's name holds a null byte")));
        }
        Ok(Self(match Target::new(&isa, Options::default()) {
            Some(target) => Dispatch::Powerlift(Box::new(Settings {
                target,
                libcall_names,
                name,
                layout: Layout::default(),
            })),
            None => {
                let builder = cranelift_object::ObjectBuilder::new(isa, name, libcall_names)?;
                Dispatch::Cranelift(Box::new(builder))
            }
        }))
    }

    /// Gives each function a section of its own, which the linker can discard.
    pub fn per_function_section(&mut self, enabled: bool) -> &mut Self {
        match &mut self.0 {
            Dispatch::Powerlift(settings) => settings.layout.per_function_section = enabled,
            Dispatch::Cranelift(builder) => _ = builder.per_function_section(enabled),
        }
        self
    }

    /// Gives each data object a section of its own, which the linker can discard.
    pub fn per_data_object_section(&mut self, enabled: bool) -> &mut Self {
        match &mut self.0 {
            Dispatch::Powerlift(settings) => settings.layout.per_data_object_section = enabled,
            Dispatch::Cranelift(builder) => _ = builder.per_data_object_section(enabled),
        }
        self
    }

    /// Whether to write `.eh_frame`. Powerlift does by default, and Cranelift does not.
    pub fn unwind_info(&mut self, enabled: bool) -> &mut Self {
        match &mut self.0 {
            Dispatch::Powerlift(settings) => settings.layout.omit_unwind_info = !enabled,
            Dispatch::Cranelift(builder) => _ = builder.unwind_info(enabled),
        }
        self
    }

    /// Generates code for `cpu`, which must be of the ISA's architecture, instead of the oldest.
    pub fn cpu(&mut self, cpu: Cpu) -> ModuleResult<&mut Self> {
        self.0.ours_mut("cpu")?.target.set_cpu(cpu)?;
        Ok(self)
    }

    /// Says what narrow integers without `sext` or `uext` mean. Only POWER needs to know.
    pub fn bare_integers(&mut self, meaning: BareIntegers) -> &mut Self {
        if let Dispatch::Powerlift(settings) = &mut self.0 {
            settings.target.options.bare_integers = meaning;
        }
        self
    }
}

/// A `Module` that makes an object file.
///
/// This compiles a batch in parallel, with line tables and a listing.
///
/// ```
/// use cranelift_codegen::{Context, settings};
/// use cranelift_module::{Linkage, Module, default_libcall_names};
/// use powerlift::object::object::{File, Object};
/// use powerlift::object::{ObjectBuilder, ObjectModule, SourceLine};
///
/// let isa = powerlift::isa::for_arch(powerlift::Arch::Ppc64).finish(settings::Flags::new(settings::builder()))?;
/// let mut module = ObjectModule::new(ObjectBuilder::new(isa, "stubs", default_libcall_names())?);
/// module.line_tables(|id, _| Some(SourceLine { file: "stubs.txt".into(), line: id.as_u32() + 1, column: 0 }))?;
///
/// let stub = cranelift_reader::parse_functions("function %stub() system_v { block0: return }")?.remove(0);
/// let mut batch = Vec::new();
/// for name in ["open", "close"] {
///     let mut ctx = Context::for_function(stub.clone());
///     ctx.set_disasm(true);
///     batch.push((module.declare_function(name, Linkage::Export, &stub.signature)?, ctx));
/// }
/// module.define_functions(&mut batch)?;
///
/// assert_eq!(module.listing()?.matches("blr").count(), 2);
/// let bytes = module.try_finish()?.emit()?;
/// assert!(File::parse(&*bytes)?.section_by_name(".debug_line").is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ObjectModule(Dispatch<Engine<Writer>, cranelift_object::ObjectModule>);

forward_module!(ObjectModule);

impl ObjectModule {
    /// An empty module.
    pub fn new(builder: ObjectBuilder) -> Self {
        Self(match builder.0 {
            Dispatch::Powerlift(settings) => {
                let writer = Writer::new(&settings.target, settings.name, settings.layout);
                let symbols = Symbols::new(settings.target, settings.libcall_names);
                Dispatch::Powerlift(Box::new(Engine::new(symbols, writer)))
            }
            Dispatch::Cranelift(builder) => {
                Dispatch::Cranelift(Box::new(cranelift_object::ObjectModule::new(*builder)))
            }
        })
    }

    /// Writes DWARF line tables for the functions that are defined from now on.
    ///
    /// `locate` says where each of a function's source locations is. It is asked for the default
    /// location to learn where the function itself begins.
    ///
    /// It is an error where the [`backend`](Self::backend) is Cranelift.
    pub fn line_tables(
        &mut self,
        locate: impl Fn(FuncId, SourceLoc) -> Option<SourceLine> + Send + Sync + 'static,
    ) -> ModuleResult<()> {
        let writer = &mut self.0.ours_mut("line_tables")?.store;
        writer.record_lines(Box::new(locate));
        Ok(())
    }

    /// A file in GNU assembly of the functions that were defined with `Context::set_disasm` on.
    ///
    /// It is an error where the [`backend`](Self::backend) is Cranelift.
    pub fn listing(&self) -> ModuleResult<String> {
        let engine = self.0.ours("listing")?;
        Ok(listing::file(
            &engine.symbols.target,
            engine.store.listings(),
        ))
    }

    /// Completes the object. A symbol that lacks its definition is left for the linker to report.
    pub fn finish(self) -> ObjectProduct {
        match self.0 {
            Dispatch::Powerlift(engine) => engine.store.finish(&engine.symbols),
            Dispatch::Cranelift(module) => module.finish(),
        }
    }

    /// As [`finish`](Self::finish), but a symbol that lacks its definition is an error.
    ///
    /// It is an error where the [`backend`](Self::backend) is Cranelift.
    pub fn try_finish(self) -> ModuleResult<ObjectProduct> {
        let engine = self.0.ours("try_finish")?;
        engine.store.check_complete(&engine.symbols)?;
        Ok(self.finish())
    }
}
