//! Compiles a program's functions without running them.

use crate::{Program, Target};
use cranelift_codegen::Context;
use powerlift::{BareIntegers, Binding, CompileError, Compiler, Options, Placement, Scope, Symbol};
use powerlift_runner::{bind_names, defined_name};

/// A compiler for programs that meet no foreign code.
pub(crate) fn compiler(program: &Program, target: Target) -> Compiler {
    let isa = powerlift::isa::for_arch(target.cpu.arch()).finish(program.flags(target.level));
    let options = Options {
        cpu: Some(target.cpu),
        placement: Placement::Memory,
        bare_integers: BareIntegers::Unsigned,
        ..Options::default()
    };
    Compiler::new(isa.expect("valid settings"), options).expect("supported settings")
}

/// Each function's code, with its listing.
pub(crate) fn compile_all(
    compiler: &mut Compiler,
    program: &Program,
) -> Result<Vec<(Vec<u8>, String)>, CompileError> {
    let names: Vec<String> = program.functions.iter().map(defined_name).collect();
    let name = |symbol| match symbol {
        Symbol::User { index, .. } => names[index as usize].clone(),
        other => format!("{other:?}"),
    };
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &name,
    };
    let mut compiled = Vec::new();
    for (function, unique) in program.functions.iter().zip(0..) {
        let mut context = Context::for_function(function.clone());
        context.set_disasm(true);
        bind_names(&mut context.func, |name| program.number(name));
        let code = compiler.compile(&mut context, scope)?;
        let mut text = format!("{}:\n", defined_name(function));
        let listing = code.listing.as_ref().expect("a listing was asked for");
        listing
            .write(&mut text, unique, &name)
            .expect("a string takes any text");
        compiled.push((code.code.clone(), text));
    }
    Ok(compiled)
}
