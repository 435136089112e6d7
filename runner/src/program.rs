//! Functions compiled and linked into an image for the guest.

use crate::{bind_names, defined_name, glue, guest, mismatched_call, runtime};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Signature, SourceLoc, TrapCode, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::Flags;
use powerlift::link::{self, Definition, OutOfReach};
use powerlift::{
    BareIntegers, Binding, CompileError, CompiledFunction, Compiler, Cpu, Options, Placement,
    Scope, Symbol,
};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

/// The namespace of names that no function has.
const UNDEFINED: u32 = 1;

/// Why one function of a program cannot be called.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in `{name}`: {message}")]
pub struct BuildError {
    /// The function's index.
    pub function: usize,
    /// The function's name.
    pub name: String,
    /// The source location of the instruction at fault, or the default one.
    pub location: SourceLoc,
    /// The cause.
    pub message: String,
}

/// A function in the image: one of the caller's, or glue.
struct Unit {
    /// The caller's function on whose account it is there.
    owner: usize,
    code: CompiledFunction,
    address: u64,
    /// Whether it, and all that it refers to, compiled.
    usable: bool,
}

/// Functions that are ready to run on one CPU. They are known by their index.
pub struct Program {
    /// Tells a runner whether its guest holds this program already.
    pub(crate) id: u64,
    pub(crate) image: Vec<u8>,
    cpu: Cpu,
    names: Vec<String>,
    signatures: Vec<Signature>,
    /// The functions, then a trampoline for each, then the calls of the host.
    units: Vec<Unit>,
    host_calls: HashMap<Symbol, usize>,
    errors: Vec<BuildError>,
}

impl Program {
    /// Compiles `functions`, which refer to each other by name, as `%f` or as `u0:1`.
    ///
    /// A function that cannot be compiled is listed in [`errors`](Self::errors), and those that
    /// do not need it can still be called.
    pub fn compile(functions: &[Function], flags: &Flags, cpu: Cpu) -> Result<Self, CompileError> {
        let isa = powerlift::isa::for_arch(cpu.arch()).finish(flags.clone())?;
        Self::compile_with_isa(functions, isa, cpu)
    }

    /// As [`compile`](Self::compile), for an ISA with flags of its own.
    pub fn compile_with_isa(
        functions: &[Function],
        isa: OwnedTargetIsa,
        cpu: Cpu,
    ) -> Result<Self, CompileError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut program = Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            image: Vec::new(),
            cpu,
            names: functions.iter().map(defined_name).collect(),
            signatures: functions.iter().map(|f| f.signature.clone()).collect(),
            units: Vec::new(),
            host_calls: HashMap::new(),
            errors: Vec::new(),
        };
        let mut compiler = GuestCompiler::new(isa, cpu)?;
        program.add_functions(&mut compiler, functions);
        for (index, function) in functions.iter().enumerate() {
            let callee = UserExternalName::new(0, index as u32);
            let trampoline = glue::trampoline(callee, &function.signature);
            program.add(&mut compiler, index, trampoline);
        }
        program.add_host_calls(&mut compiler);
        program.link();
        program.spread_failures();
        Ok(program)
    }

    /// The CPU that it was compiled for.
    pub fn cpu(&self) -> Cpu {
        self.cpu
    }

    /// The first fault of each function that has one.
    pub fn errors(&self) -> &[BuildError] {
        &self.errors
    }

    /// The index of the function `%name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|defined| defined == name)
    }

    /// A function's code before linking, which is empty if it did not compile.
    pub fn compiled(&self, function: usize) -> &CompiledFunction {
        &self.units[function].code
    }

    pub(crate) fn signature(&self, function: usize) -> &Signature {
        &self.signatures[function]
    }

    pub(crate) fn trampoline(&self, function: usize) -> Option<u64> {
        let unit = &self.units[self.names.len() + function];
        unit.usable.then_some(unit.address)
    }

    /// The index of the function that holds `address`, and the offset there.
    pub(crate) fn function_at(&self, address: u64) -> Option<(usize, u32)> {
        let index = self.units[..self.names.len()].iter().position(|unit| {
            (unit.address..unit.address + unit.code.code.len() as u64).contains(&address)
        })?;
        Some((index, (address - self.units[index].address) as u32))
    }

    /// The function and offset of `address`, and its trap code if it may trap.
    pub(crate) fn locate(&self, address: u64) -> Option<(&str, u32, Option<TrapCode>)> {
        let (index, offset) = self.function_at(address)?;
        let trap = (self.compiled(index).traps.iter()).find(|trap| trap.offset == offset);
        Some((&self.names[index], offset, trap.map(|trap| trap.code)))
    }

    fn add_functions(&mut self, compiler: &mut GuestCompiler, functions: &[Function]) {
        let indices: HashMap<_, _> = self.names.iter().cloned().zip(0..).collect();
        for (index, function) in functions.iter().enumerate() {
            let defined = |name: &str| Some(&functions[*indices.get(name)? as usize].signature);
            let mismatch = mismatched_call(function, defined);
            let mut function = function.clone();
            let mut undefined = Vec::new();
            bind_names(&mut function, |name| match indices.get(name) {
                Some(&index) => UserExternalName::new(0, index),
                None => {
                    undefined.push(name.to_owned());
                    UserExternalName::new(UNDEFINED, undefined.len() as u32 - 1)
                }
            });
            self.add(compiler, index, function);
            if let Some((location, message)) = mismatch {
                self.fail(index, location, message);
            }
            let relocations = &self.units[index].code.relocations;
            let missing = relocations.iter().find_map(|r| match r.symbol {
                Symbol::User {
                    namespace: UNDEFINED,
                    index,
                } => Some((&undefined[index as usize], r.offset)),
                _ => None,
            });
            if let Some((name, offset)) = missing {
                let location =
                    powerlift::location_at(&self.units[index].code.source_positions, offset);
                self.fail(index, location, format!("`{name}` is not defined"));
            }
        }
    }

    fn add_host_calls(&mut self, compiler: &mut GuestCompiler) {
        for owner in 0..self.names.len() {
            for index in 0..self.units[owner].code.relocations.len() {
                let symbol = self.units[owner].code.relocations[index].symbol;
                if matches!(symbol, Symbol::User { .. } | Symbol::Own | Symbol::Toc)
                    || self.host_calls.contains_key(&symbol)
                {
                    continue;
                }
                if let Some((number, signature)) = runtime::find(symbol) {
                    self.host_calls.insert(symbol, self.units.len());
                    self.add(compiler, owner, glue::host_call(number, &signature));
                } else {
                    let message = format!("{symbol:?} needs a C runtime, which is not there");
                    self.fail(owner, SourceLoc::default(), message);
                }
            }
        }
    }

    fn add(&mut self, compiler: &mut GuestCompiler, owner: usize, function: Function) {
        let (code, error) = match compiler.compile(function, &self.names) {
            Ok(code) => (code, None),
            Err(error) => (CompiledFunction::default(), Some(error)),
        };
        self.units.push(Unit {
            owner,
            code,
            address: 0,
            usable: true,
        });
        if let Some(error) = error {
            let location = error.location(&compiler.context.func);
            self.fail(self.units.len() - 1, location, error.describe());
        }
    }

    fn fail(&mut self, unit: usize, location: SourceLoc, message: String) {
        let function = self.units[unit].owner;
        if self.units[function].usable {
            self.errors.push(BuildError {
                function,
                name: self.names[function].clone(),
                location,
                message,
            });
        }
        self.units[unit].usable = false;
    }

    fn unit_of(&self, symbol: Symbol) -> Option<usize> {
        match symbol {
            Symbol::User {
                namespace: 0,
                index,
            } => Some(index as usize),
            _ => self.host_calls.get(&symbol).copied(),
        }
    }

    fn link(&mut self) {
        let mut image = Vec::new();
        let mut extents = Vec::new();
        for Unit { code, address, .. } in &mut self.units {
            let start = image.len().next_multiple_of(code.alignment.max(1) as usize);
            let end = start + link::size_with_veneers(code.code.len(), &code.relocations);
            image.resize(end, 0);
            image[start..][..code.code.len()].copy_from_slice(&code.code);
            *address = guest::CODE + start as u64;
            extents.push(start..end);
        }
        for (index, extent) in extents.into_iter().enumerate() {
            let definition = |index: usize| Definition {
                address: self.units[index].address,
                entry_point: Some(self.units[index].code.entry_point),
            };
            // A unit that refers to a missing symbol has failed already, and never runs.
            let resolve = |symbol| Ok(definition(self.unit_of(symbol).unwrap_or(index)));
            let relocations = &self.units[index].code.relocations;
            let linked: Result<(), OutOfReach> =
                link::apply(&mut image[extent], definition(index), relocations, resolve);
            if let Err(error) = linked {
                self.fail(index, SourceLoc::default(), error.to_string());
            }
        }
        self.image = image;
    }

    fn spread_failures(&mut self) {
        let mut users = vec![Vec::new(); self.units.len()];
        for (user, unit) in self.units.iter().enumerate() {
            for used in (unit.code.relocations.iter()).filter_map(|r| self.unit_of(r.symbol)) {
                users[used].push(user);
            }
        }
        let mut failed: Vec<_> = (0..users.len())
            .filter(|&u| !self.units[u].usable)
            .collect();
        while let Some(unit) = failed.pop() {
            self.units[unit].usable = false;
            failed.append(&mut users[unit]);
        }
    }
}

/// A compiler for code that meets no foreign code.
pub(crate) struct GuestCompiler {
    compiler: Compiler,
    context: Context,
}

impl GuestCompiler {
    pub(crate) fn new(isa: OwnedTargetIsa, cpu: Cpu) -> Result<Self, CompileError> {
        let options = Options {
            cpu: Some(cpu),
            placement: Placement::Memory,
            bare_integers: BareIntegers::Unsigned,
            ..Options::default()
        };
        Ok(Self {
            compiler: Compiler::new(isa, options)?,
            context: Context::new(),
        })
    }

    pub(crate) fn compile(
        &mut self,
        function: Function,
        names: &[String],
    ) -> Result<CompiledFunction, CompileError> {
        self.context.clear();
        self.context.func = function;
        let scope = Scope {
            exported: false,
            binding: &|_| Binding::Final,
            name: &|symbol| match symbol {
                Symbol::User {
                    namespace: 0,
                    index,
                } => names[index as usize].clone(),
                other => format!("{other:?}"),
            },
        };
        self.compiler.compile(&mut self.context, scope).cloned()
    }
}
