//! Defines functions in a module from CLIF text.

use cranelift_codegen::Context;
use cranelift_codegen::ir::UserExternalName;
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module, ModuleError, ModuleResult};
use powerlift_runner::{Reference, Source, bind_names, defined_name, references};

/// Declares what `clif` defines as exports, and what it refers to as imports, unless they are
/// declared already. Each instruction's source location is its line.
pub fn declare(module: &mut impl Module, clif: &str) -> Vec<(FuncId, Context)> {
    let functions = Source::parse(clif.as_bytes()).unwrap().functions;
    for function in &functions {
        let name = defined_name(function);
        if module.get_name(&name).is_none() {
            (module.declare_function(&name, Linkage::Export, &function.signature)).unwrap();
        }
    }
    for (name, reference) in functions.iter().flat_map(references) {
        match (module.get_name(&name), reference) {
            (Some(_), _) => {}
            (None, Reference::Function(signature)) => {
                (module.declare_function(&name, Linkage::Import, signature)).unwrap();
            }
            (None, Reference::Symbol { tls }) => {
                (module.declare_data(&name, Linkage::Import, true, tls)).unwrap();
            }
        }
    }
    let bind = |mut function| {
        bind_names(&mut function, |name| match module.get_name(name).unwrap() {
            FuncOrDataId::Func(id) => UserExternalName::new(0, id.as_u32()),
            FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
        });
        let id = function_id(module, &defined_name(&function));
        (id, Context::for_function(function))
    };
    functions.into_iter().map(bind).collect()
}

/// [`declare`]s and defines the functions of `clif`.
pub fn define(module: &mut impl Module, clif: &str) -> ModuleResult<()> {
    let mut functions = declare(module, clif).into_iter();
    functions.try_for_each(|(id, mut ctx)| module.define_function(id, &mut ctx))
}

pub fn function_id(module: &impl Module, name: &str) -> FuncId {
    match module.get_name(name) {
        Some(FuncOrDataId::Func(id)) => id,
        _ => panic!("{name} is not a function"),
    }
}

/// A function that returns `value`.
pub fn constant(name: &str, value: i64) -> String {
    format!(
        "function %{name}() -> i64 system_v {{
        block0:
            v0 = iconst.i64 {value}
            return v0
        }}\n"
    )
}

/// A function that returns one more than `callee` does.
pub fn successor(name: &str, callee: &str) -> String {
    format!(
        "function %{name}() -> i64 system_v {{
            fn0 = %{callee}() -> i64 system_v
        block0:
            v0 = call fn0()
            v1 = iconst.i64 1
            v2 = iadd v0, v1
            return v2
        }}\n"
    )
}

#[track_caller]
pub fn assert_error<T>(result: Result<T, ModuleError>, words: &[&str]) {
    let Err(error) = result else {
        panic!("expected an error about {words:?}");
    };
    let message = error.to_string();
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{words:?} are not all in: {message}"
    );
}
