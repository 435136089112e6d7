//! The settings of a JIT.

use super::image::Image;
use super::memory::Memory;
use super::observers::{Observers, Tools};
use super::resolver::Resolver;
use super::{Interrupt, JITMemoryProvider};
use crate::module::{Dispatch, Engine, LibcallNames, Symbols, Target, refusal};
use crate::{BareIntegers, Cpu, Options, Placement, native};
use anyhow::anyhow;
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::ModuleResult;

/// A builder for a [`JITModule`](super::JITModule).
pub struct JITBuilder(Dispatch<Settings, cranelift_jit::JITBuilder>);

struct Settings {
    target: Target,
    libcall_names: LibcallNames,
    resolver: Resolver,
    provider: Option<Box<dyn JITMemoryProvider + Send>>,
    tools: Tools,
    interrupt: Option<Interrupt>,
}

impl JITBuilder {
    /// A builder for the host, in which `libcall_names` spells the library calls.
    pub fn new(libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>) -> ModuleResult<Self> {
        Self::with_flags(&[], libcall_names)
    }

    /// As [`new`](Self::new), with some of Cranelift's settings.
    pub fn with_flags(
        flags: &[(&str, &str)],
        libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
    ) -> ModuleResult<Self> {
        // `cranelift-jit` needs these two, and they make no difference to Powerlift in memory.
        let needed = [("is_pic", "false"), ("use_colocated_libcalls", "false")];
        let mut builder = settings::builder();
        for (name, value) in flags.iter().chain(&needed) {
            builder.set(name, value)?;
        }
        let isa =
            native::builder().map_err(|cause| refusal(anyhow!("this host has an {cause}")))?;
        let isa = isa.finish(settings::Flags::new(builder))?;
        Ok(Self::with_isa(isa, libcall_names))
    }

    /// A builder for `isa`. If that is the host's, the code is for the newest CPU that it can run.
    pub fn with_isa(
        isa: OwnedTargetIsa,
        libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
    ) -> Self {
        let options = Options {
            placement: Placement::Memory,
            ..Options::default()
        };
        let Some(mut target) = Target::new(&isa, options) else {
            let builder = cranelift_jit::JITBuilder::with_isa(isa, libcall_names);
            return Self(Dispatch::Cranelift(Box::new(builder)));
        };
        target.options.cpu = native::cpu().filter(|host| host.arch() == target.arch);
        Self(Dispatch::Powerlift(Box::new(Settings {
            target,
            libcall_names,
            resolver: Resolver::default(),
            provider: None,
            tools: Tools::from_environment(),
            interrupt: None,
        })))
    }

    /// Gives the address of a symbol that the module does not define. The latest call wins.
    pub fn symbol<K: Into<String>>(&mut self, name: K, address: *const u8) -> &mut Self {
        match &mut self.0 {
            Dispatch::Powerlift(settings) => settings.resolver.define(name.into(), address),
            Dispatch::Cranelift(builder) => _ = builder.symbol(name, address),
        }
        self
    }

    /// [`symbol`](Self::symbol), for each in turn.
    pub fn symbols<It, K>(&mut self, symbols: It) -> &mut Self
    where
        It: IntoIterator<Item = (K, *const u8)>,
        K: Into<String>,
    {
        (symbols.into_iter()).fold(self, |builder, (name, address)| {
            builder.symbol(name, address)
        })
    }

    /// Adds a way to find the symbols that [`symbol`](Self::symbol) did not give.
    ///
    /// The latest is asked first, and `dlsym` last.
    #[expect(clippy::type_complexity, reason = "the signature is cranelift-jit's")]
    pub fn symbol_lookup_fn(
        &mut self,
        lookup: Box<dyn Fn(&str) -> Option<*const u8> + Send>,
    ) -> &mut Self {
        match &mut self.0 {
            Dispatch::Powerlift(settings) => settings.resolver.add_lookup(lookup),
            Dispatch::Cranelift(builder) => _ = builder.symbol_lookup_fn(lookup),
        }
        self
    }

    /// Takes all memory from `provider`. Single functions can then not be freed.
    pub fn memory_provider(&mut self, provider: Box<dyn JITMemoryProvider + Send>) -> &mut Self {
        match &mut self.0 {
            Dispatch::Powerlift(settings) => settings.provider = Some(provider),
            Dispatch::Cranelift(builder) => _ = builder.memory_provider(provider),
        }
        self
    }

    /// Generates code for `cpu`, which the host must be able to run, instead of its own.
    pub fn cpu(&mut self, cpu: Cpu) -> ModuleResult<&mut Self> {
        let settings = self.0.ours_mut("cpu")?;
        if let Some(host) = native::cpu().filter(|host| host.arch() == cpu.arch())
            && !host.features().contains(cpu.features())
        {
            return Err(refusal(anyhow!(
                "this {host} host cannot run code for {cpu}"
            )));
        }
        settings.target.set_cpu(cpu)?;
        Ok(self)
    }

    /// Says what narrow integers without `sext` or `uext` mean. Only POWER needs to know.
    pub fn bare_integers(&mut self, meaning: BareIntegers) -> &mut Self {
        if let Dispatch::Powerlift(settings) = &mut self.0 {
            settings.target.options.bare_integers = meaning;
        }
        self
    }

    /// Makes the code check for `interrupt` on entry to each function and in each loop.
    ///
    /// It is an error where the back end is Cranelift.
    pub fn interruptible(&mut self, interrupt: &Interrupt) -> ModuleResult<&mut Self> {
        let settings = self.0.ours_mut("interruptible")?;
        settings.target.options.interrupt = Some(interrupt.address());
        settings.interrupt = Some(interrupt.clone());
        Ok(self)
    }

    /// Names each function to `perf`, in `/tmp/perf-PID.map`.
    ///
    /// It is on already if `PERF_BUILDID_DIR` is set, as it is under `perf record`.
    /// It is an error where the back end is Cranelift.
    pub fn perf_map(&mut self, enabled: bool) -> ModuleResult<&mut Self> {
        self.0.ours_mut("perf_map")?.tools.perf = enabled;
        Ok(self)
    }

    /// Gives GDB each function's name and unwind table, through its JIT interface.
    ///
    /// It is an error where the back end is Cranelift.
    #[cfg(feature = "gdb")]
    pub fn gdb_symbols(&mut self, enabled: bool) -> ModuleResult<&mut Self> {
        self.0.ours_mut("gdb_symbols")?.tools.gdb = enabled;
        Ok(self)
    }

    pub(super) fn build(self) -> Dispatch<Engine<Image>, cranelift_jit::JITModule> {
        match self.0 {
            Dispatch::Powerlift(settings) => {
                let image = Image::new(
                    Memory::new(settings.provider, &settings.target),
                    settings.resolver,
                    Observers::new(settings.tools, &settings.target),
                    settings.interrupt,
                );
                let symbols = Symbols::new(settings.target, settings.libcall_names);
                Dispatch::Powerlift(Box::new(Engine::new(symbols, image)))
            }
            Dispatch::Cranelift(builder) => {
                Dispatch::Cranelift(Box::new(cranelift_jit::JITModule::new(*builder)))
            }
        }
    }
}
