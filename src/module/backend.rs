//! The choice between Powerlift and Cranelift, which a module makes by its ISA's triple.

use super::{Engine, Store, refusal};
use anyhow::anyhow;
use cranelift_codegen::Context;
use cranelift_module::{FuncId, Module, ModuleResult};

/// What generates a module's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Powerlift, for little-endian POWER and AArch64 with ELF.
    Powerlift,
    /// Cranelift's own back end and module, for every other triple.
    Cranelift,
}

/// A builder or a module: ours, or Cranelift's.
pub(crate) enum Dispatch<P, C> {
    Powerlift(Box<P>),
    Cranelift(Box<C>),
}

impl<P, C> Dispatch<P, C> {
    pub(crate) fn backend(&self) -> Backend {
        match self {
            Self::Powerlift(_) => Backend::Powerlift,
            Self::Cranelift(_) => Backend::Cranelift,
        }
    }

    /// Our side, for a `method` that Cranelift has no counterpart of.
    pub(crate) fn ours(&self, method: &str) -> ModuleResult<&P> {
        match self {
            Self::Powerlift(ours) => Ok(ours),
            Self::Cranelift(_) => unavailable(method),
        }
    }

    pub(crate) fn ours_mut(&mut self, method: &str) -> ModuleResult<&mut P> {
        match self {
            Self::Powerlift(ours) => Ok(ours),
            Self::Cranelift(_) => unavailable(method),
        }
    }
}

fn unavailable<T>(method: &str) -> ModuleResult<T> {
    Err(refusal(anyhow!(
        "`{method}` needs a POWER or AArch64 ELF target; this one uses Cranelift's back end"
    )))
}

impl<S: Store, C: Module> Dispatch<Engine<S>, C> {
    pub(crate) fn module(&self) -> &dyn Module {
        match self {
            Self::Powerlift(engine) => &**engine,
            Self::Cranelift(module) => &**module,
        }
    }

    pub(crate) fn module_mut(&mut self) -> &mut dyn Module {
        match self {
            Self::Powerlift(engine) => &mut **engine,
            Self::Cranelift(module) => &mut **module,
        }
    }

    pub(crate) fn define_batch(&mut self, batch: &mut [(FuncId, Context)]) -> ModuleResult<()> {
        match self {
            Self::Powerlift(engine) => engine.define_batch(batch),
            Self::Cranelift(module) => {
                (batch.iter_mut()).try_for_each(|(id, ctx)| module.define_function(*id, ctx))
            }
        }
    }
}

/// Implements `Module`, and the methods that both modules add to it, for a wrapped [`Dispatch`].
macro_rules! forward_module {
    (@methods $($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $method(&mut self, $($argument: $type),*) -> ModuleResult<$result> {
            self.0.module_mut().$method($($argument),*)
        }
    )*};
    ($module:ty) => {
        const _: () = {
            use cranelift_codegen::{Context, control::ControlPlane, ir::Signature, isa::TargetIsa};
            use cranelift_module::*;

            impl $module {
                /// What generates this module's code.
                pub fn backend(&self) -> $crate::Backend {
                    self.0.backend()
                }

                /// The CPU that the code is for, unless Cranelift generates it.
                pub fn cpu(&self) -> Option<$crate::Cpu> {
                    Some(self.0.ours("cpu").ok()?.symbols.target.cpu())
                }

                /// As `define_function`, and returns the code with its traps, call sites and stack
                /// maps. The code is as it was before relocation.
                ///
                /// It is an error where the [`backend`](Self::backend) is Cranelift.
                pub fn define_and_inspect(
                    &mut self,
                    id: FuncId,
                    ctx: &mut Context,
                ) -> ModuleResult<&$crate::CompiledFunction> {
                    self.0.ours_mut("define_and_inspect")?.define(id, ctx, None)
                }

                /// As `define_function`, and returns what each stage made of the function.
                ///
                /// It is an error where the [`backend`](Self::backend) is Cranelift.
                pub fn define_and_explain(
                    &mut self,
                    id: FuncId,
                    ctx: &mut Context,
                ) -> ModuleResult<$crate::Explanation> {
                    let mut explanation = $crate::Explanation::default();
                    let engine = self.0.ours_mut("define_and_explain")?;
                    engine.define(id, ctx, Some(&mut explanation))?;
                    Ok(explanation)
                }

                /// What the linker calls a symbol of a relocation or a listing.
                ///
                /// It is an error where the [`backend`](Self::backend) is Cranelift.
                pub fn symbol_name(&self, symbol: $crate::Symbol) -> ModuleResult<String> {
                    Ok(self.0.ours("symbol_name")?.symbols.name(symbol).into_owned())
                }

                /// Starts the [`statistics`](Self::statistics) from zero.
                ///
                /// It is an error where the [`backend`](Self::backend) is Cranelift.
                pub fn record_statistics(&mut self) -> ModuleResult<()> {
                    self.0.ours_mut("record_statistics")?.statistics = Some(Default::default());
                    Ok(())
                }

                /// The time per stage, spills and size of the functions that were defined since
                /// [`record_statistics`](Self::record_statistics), if that was called.
                pub fn statistics(&self) -> Option<$crate::Statistics> {
                    self.0.ours("statistics").ok()?.statistics
                }

                /// As `define_function` for each in turn, to the same bytes, but compiles in
                /// parallel on rayon's current pool. If one does not compile, none is defined.
                ///
                /// Where the [`backend`](Self::backend) is Cranelift, it defines them one by one.
                pub fn define_functions(
                    &mut self,
                    batch: &mut [(FuncId, Context)],
                ) -> ModuleResult<()> {
                    self.0.define_batch(batch)
                }
            }

            impl Module for $module {
                fn isa(&self) -> &dyn TargetIsa {
                    self.0.module().isa()
                }

                fn declarations(&self) -> &ModuleDeclarations {
                    self.0.module().declarations()
                }

                forward_module! {
                    @methods
                    declare_function(name: &str, linkage: Linkage, signature: &Signature) -> FuncId;
                    declare_anonymous_function(signature: &Signature) -> FuncId;
                    declare_data(name: &str, linkage: Linkage, writable: bool, tls: bool) -> DataId;
                    declare_anonymous_data(writable: bool, tls: bool) -> DataId;
                    define_function_with_control_plane(
                        id: FuncId, ctx: &mut Context, control_plane: &mut ControlPlane
                    ) -> ();
                    define_function_bytes(
                        id: FuncId, alignment: u64, bytes: &[u8], relocs: &[ModuleReloc]
                    ) -> ();
                    define_data(id: DataId, data: &DataDescription) -> ();
                }
            }
        };
    };
}

pub(crate) use forward_module;
