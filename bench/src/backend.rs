//! Powerlift and Cranelift behind one interface, with the same settings.

use crate::unit::Unit;
use anyhow::{Context as _, Result};
use cranelift_codegen::Context;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel};
use cranelift_module::{Module, default_libcall_names};
use cranelift_object::object::{self, Object, ObjectSection, SectionKind};
use powerlift::{Arch, BareIntegers, Cpu};
use std::fmt;
use std::time::{Duration, Instant};

/// The CPUs that all tables are about.
pub const CPUS: [Cpu; 2] = [Cpu::Power9, Cpu::NeoverseN1];

pub const LEVELS: [OptLevel; 2] = [OptLevel::None, OptLevel::Speed];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// Cranelift's own back end for AArch64.
    Cranelift,
    Powerlift(Cpu),
}

/// A module that ends as an object file.
pub trait ObjectModule: Module {
    fn emit(self: Box<Self>) -> Result<Vec<u8>>;
}

impl ObjectModule for cranelift_object::ObjectModule {
    fn emit(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.finish().emit()?)
    }
}

impl ObjectModule for powerlift::object::ObjectModule {
    fn emit(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.finish().emit()?)
    }
}

impl Backend {
    pub fn cpu(self) -> Cpu {
        match self {
            Self::Cranelift => Cpu::NeoverseN1,
            Self::Powerlift(cpu) => cpu,
        }
    }

    /// The ISA, with the verifier off and unwind tables on.
    pub fn isa(self, unit: &Unit, level: OptLevel) -> Result<OwnedTargetIsa> {
        let mut flags = settings::builder();
        flags.set("opt_level", &level.to_string())?;
        flags.set("enable_verifier", "false")?;
        for name in unit.settings {
            flags.enable(name)?;
        }
        let mut isa = powerlift::isa::for_arch(self.cpu().arch());
        if self == Self::Cranelift {
            for feature in ["has_lse", "has_fp16", "has_dotprod"] {
                isa.enable(feature)?;
            }
        }
        Ok(isa.finish(Flags::new(flags))?)
    }

    /// A module in which the unit's functions are declared.
    pub fn object_module(self, unit: &Unit, level: OptLevel) -> Result<Box<dyn ObjectModule>> {
        if let Self::Powerlift(cpu) = self {
            return Ok(Box::new(powerlift_module(cpu, unit, level)?));
        }
        let mut builder = cranelift_object::ObjectBuilder::new(
            self.isa(unit, level)?,
            &*unit.name,
            default_libcall_names(),
        )?;
        builder.unwind_info(true);
        let mut module = cranelift_object::ObjectModule::new(builder);
        unit.declare(&mut module)?;
        Ok(Box::new(module))
    }

    /// The object file, and how long each definition and then `emit` took.
    pub fn compile(self, unit: &Unit, level: OptLevel) -> Result<(Vec<u8>, Vec<Duration>)> {
        let mut module = self.object_module(unit, level)?;
        let mut steps = self.define(&mut *module, unit)?;
        let object = timed(&mut steps, || module.emit())?;
        Ok((object, steps))
    }

    /// Defines each function, and says how long that took.
    pub fn define(self, module: &mut dyn Module, unit: &Unit) -> Result<Vec<Duration>> {
        each_function(unit, |id, context| {
            let name = &unit.declarations[id.as_u32() as usize].name;
            let defined = module.define_function(id, context);
            defined.with_context(|| format!("{self} cannot compile {name} of {}", unit.name))
        })
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cranelift => f.write_str("Cranelift"),
            Self::Powerlift(cpu) => cpu.fmt(f),
        }
    }
}

pub fn powerlift_module(
    cpu: Cpu,
    unit: &Unit,
    level: OptLevel,
) -> Result<powerlift::object::ObjectModule> {
    let isa = Backend::Powerlift(cpu).isa(unit, level)?;
    let mut builder =
        powerlift::object::ObjectBuilder::new(isa, &*unit.name, default_libcall_names())?;
    builder
        .cpu(cpu)?
        .unwind_info(true)
        .bare_integers(BareIntegers::Unsigned);
    let mut module = powerlift::object::ObjectModule::new(builder);
    unit.declare(&mut module)?;
    Ok(module)
}

/// Times `action` on a fresh copy of each function, in one context, as a front end hands them over.
pub fn each_function(
    unit: &Unit,
    mut action: impl FnMut(cranelift_module::FuncId, &mut Context) -> Result<()>,
) -> Result<Vec<Duration>> {
    let mut steps = Vec::with_capacity(unit.functions.len() + 1);
    let mut context = Context::new();
    for (id, function) in &unit.functions {
        context.clear();
        context.func = function.clone();
        timed(&mut steps, || action(*id, &mut context))?;
    }
    Ok(steps)
}

pub fn timed<T>(steps: &mut Vec<Duration>, action: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = action();
    steps.push(start.elapsed());
    result
}

/// The bytes of code in an object file, with the constants and jump tables that it needs.
pub fn code_size(object: &[u8]) -> Result<u64> {
    let file = object::File::parse(object)?;
    let counts = |section: &object::Section<'_, '_>| {
        section.kind() == SectionKind::Text
            || section
                .name()
                .is_ok_and(|name| name.starts_with(".rodata") || name == ".toc")
    };
    Ok(file
        .sections()
        .filter(counts)
        .map(|section| section.size())
        .sum())
}

/// The prefix of an architecture's GNU tools.
pub fn gnu_triple(arch: Arch) -> String {
    arch.triple().replace("-unknown", "")
}
