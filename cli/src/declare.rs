//! Declares what the files define and what they import.

use crate::input::{Diagnostic, Input};
use anyhow::{Result, bail};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::CallConv;
use cranelift_module::{FuncOrDataId, Linkage, Module};
use powerlift::is_bare_integer;
use powerlift::object::ObjectModule;
use powerlift_runner::{Reference, defined_name, mismatched_call, references};

/// A function of an input file. Its `FuncId` is its position among all of them.
pub struct Definition<'a> {
    pub input: &'a Input,
    pub index: usize,
    pub function: Function,
}

impl Definition<'_> {
    pub fn line(&self) -> usize {
        self.input.source.function_lines[self.index]
    }

    fn error(&self, message: impl std::fmt::Display) -> Diagnostic {
        self.input.error(self.line(), message)
    }
}

/// Takes the functions out of the inputs.
pub fn definitions(inputs: &mut [Input]) -> Vec<Definition<'_>> {
    let mut definitions = Vec::new();
    for input in inputs {
        let functions = std::mem::take(&mut input.source.functions);
        let input = &*input;
        let numbered = functions.into_iter().enumerate();
        definitions.extend(numbered.map(|(index, function)| Definition {
            input,
            index,
            function,
        }));
    }
    definitions
}

pub fn declare(module: &mut ObjectModule, definitions: &[Definition<'_>]) -> Result<()> {
    declare_definitions(module, definitions)?;
    declare_imports(module, definitions)
}

fn declare_definitions(module: &mut ObjectModule, definitions: &[Definition<'_>]) -> Result<()> {
    for definition in definitions {
        let Function { name, stencil, .. } = &definition.function;
        let symbol = defined_name(&definition.function);
        if symbol.is_empty() {
            bail!(definition.error("the function has no name"));
        }
        if let Some(FuncOrDataId::Func(id)) = module.get_name(&symbol) {
            let first = &definitions[id.as_u32() as usize];
            let (file, line) = (first.input.name(), first.line());
            bail!(definition.error(format!("{name} is already defined at {file}:{line}")));
        }
        module.declare_function(&symbol, Linkage::Export, &stencil.signature)?;
    }
    let defined = |name: &str| match module.get_name(name)? {
        FuncOrDataId::Func(id) => Some(&definitions[id.as_u32() as usize].function.signature),
        FuncOrDataId::Data(_) => None,
    };
    for Definition {
        input,
        index,
        function,
    } in definitions
    {
        if let Some((location, message)) = mismatched_call(function, defined) {
            bail!(input.error_in(*index, location, message));
        }
    }
    Ok(())
}

/// Declares what no file defines. A name that is called anywhere is a function, and any other data.
fn declare_imports(module: &mut ObjectModule, definitions: &[Definition<'_>]) -> Result<()> {
    let mut symbols = Vec::new();
    for definition in definitions {
        for (name, reference) in references(&definition.function) {
            match (reference, module.get_name(&name)) {
                _ if name.is_empty() => bail!(definition.error("a symbol has no name")),
                (Reference::Symbol { tls }, _) => symbols.push((definition, name, tls)),
                // Only the first signature is declared, since each call of `printf` has its own.
                (Reference::Function(signature), None) => {
                    module.declare_function(&name, Linkage::Import, signature)?;
                }
                (Reference::Function(_), Some(_)) => {}
            }
        }
    }
    for (definition, name, tls) in symbols {
        if tls || !matches!(module.get_name(&name), Some(FuncOrDataId::Func(_))) {
            module
                .declare_data(&name, Linkage::Import, true, tls)
                .map_err(|_| {
                    definition.error(format!(
                        "`{name}` is thread-local in one place and not in another"
                    ))
                })?;
        }
    }
    Ok(())
}

/// Points at the first `fast` signature that hands C a bare narrow integer, should C be there.
pub fn bare_integer_warning(
    module: &ObjectModule,
    definitions: &[Definition<'_>],
) -> Option<Diagnostic> {
    let is_import = |name: &str| match module.get_name(name) {
        Some(FuncOrDataId::Func(id)) => id.as_u32() as usize >= definitions.len(),
        _ => false,
    };
    let (definition, what) = definitions.iter().find_map(|definition| {
        let own = &definition.function.signature;
        if own.call_conv == CallConv::Fast && own.returns.iter().any(is_bare_integer) {
            return Some((definition, "its result".to_owned()));
        }
        references(&definition.function).find_map(|(name, reference)| match reference {
            Reference::Function(signature)
                if signature.call_conv == CallConv::Fast
                    && signature.params.iter().any(is_bare_integer)
                    && is_import(&name) =>
            {
                Some((definition, format!("an argument of `{name}`")))
            }
            _ => None,
        })
    })?;
    let mut warning = definition.error(format!(
        "{what} is a narrow integer without `sext` or `uext`, which C on POWER may misread; \
         add one, or pass --bare-integers"
    ));
    warning.severity = "warning";
    Some(warning)
}
