//! Compiles functions as a runner would, without running them.

use crate::{Program, Target};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use powerlift::{
    BareIntegers, Binding, CompileError, Compiler, Cpu, Explanation, Options, Placement, Records,
    Scope, Symbol,
};
use powerlift_runner::{bind_names, defined_name};

/// A compiler for programs that meet no foreign code.
pub(crate) fn compiler(isa: OwnedTargetIsa, cpu: Cpu) -> Compiler {
    let options = Options {
        cpu: Some(cpu),
        placement: Placement::Memory,
        bare_integers: BareIntegers::Unsigned,
        ..Options::default()
    };
    Compiler::new(isa, options).expect("supported settings")
}

/// What each stage makes of one of `functions`, and the CLIF that was lowered.
pub(crate) fn compile_one(
    compiler: &mut Compiler,
    functions: &[Function],
    index: usize,
) -> Result<(Explanation, Function), CompileError> {
    let mut context = Context::for_function(functions[index].clone());
    bind_names(&mut context.func, |name| number(functions, name));
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &|symbol| spell(functions, index, symbol),
    };
    let mut explanation = Explanation::default();
    let records = Records {
        explanation: Some(&mut explanation),
        ..Records::default()
    };
    compiler.compile_recording(&mut context, scope, records)?;
    Ok((explanation, context.func))
}

/// A function's name as a module has it. One that shrinking removed is declared, but never used.
pub(crate) fn number(functions: &[Function], name: &str) -> UserExternalName {
    let index = (functions.iter()).position(|function| defined_name(function) == name);
    UserExternalName::new(0, index.unwrap_or(0) as u32)
}

fn spell(functions: &[Function], own: usize, symbol: Symbol) -> String {
    match symbol {
        Symbol::User { index, .. } => defined_name(&functions[index as usize]),
        Symbol::Own => defined_name(&functions[own]),
        other => format!("{other:?}"),
    }
}

impl Program {
    pub(crate) fn compiler(&self, target: Target) -> Compiler {
        compiler(self.isa(target), target.cpu)
    }

    /// Each function's code, with its listing.
    pub(crate) fn compile(
        &self,
        compiler: &mut Compiler,
    ) -> Result<Vec<(Vec<u8>, String)>, CompileError> {
        let functions = &self.functions;
        let compile = |index| {
            let code = compile_one(compiler, functions, index)?.0.code;
            let mut text = format!("{}:\n", defined_name(&functions[index]));
            let name = |symbol| spell(functions, index, symbol);
            let listing = code.listing.expect("a listing was asked for");
            (listing.write(&mut text, index as u32, &name)).expect("a string takes any text");
            Ok((code.code, text))
        };
        (0..functions.len()).map(compile).collect()
    }
}
