//! `powerlift compile`: files in, one object or listing out.

use crate::arguments::{CompileArguments, Emit, Signedness};
use crate::input::{Diagnostic, Input, is_standard_stream, line_of};
use crate::settings::Overrides;
use crate::{convention, output, target};
use anyhow::{Result, bail};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, SourceLoc, UserExternalName};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{self, Flags};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module, ModuleError};
use powerlift::object::{ObjectBuilder, ObjectModule, SourceLine};
use powerlift::{Arch, BareIntegers, FunctionError, is_bare_integer};
use powerlift_runner::{Reference, Setting, bind_names, defined_name, mismatched_call, references};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A function of an input file. Its `FuncId` is its position among all of them.
struct Definition<'a> {
    input: &'a Input,
    index: usize,
    function: Function,
}

impl Definition<'_> {
    fn line(&self) -> usize {
        self.input.source.function_lines[self.index]
    }

    fn error(&self, message: impl std::fmt::Display) -> Diagnostic {
        self.input.error(self.line(), message)
    }
}

pub fn compile(arguments: &CompileArguments) -> Result<()> {
    let (target, cpu) = target::select(arguments.target.as_ref(), arguments.cpu);
    let overrides = Overrides::new(&arguments.settings, target.arch);
    let destination = destination(arguments);
    if arguments.line_tables && arguments.emit == Emit::Asm {
        output::note("warning: -g has no effect on a listing");
    }
    let mut inputs = (arguments.files.iter())
        .map(|path| Input::read(path, &overrides.shared))
        .collect::<Result<Vec<_>>>()?;
    let functions: Vec<_> = (inputs.iter_mut())
        .map(|input| std::mem::take(&mut input.source.functions))
        .collect();
    let mut definitions = Vec::new();
    for (input, functions) in inputs.iter().zip(functions) {
        let numbered = functions.into_iter().enumerate();
        definitions.extend(numbered.map(|(index, function)| Definition {
            input,
            index,
            function,
        }));
    }

    // Reading the files has verified them.
    let defaults = [
        Setting::new("is_pic", "true"),
        Setting::new("tls_model", "elf_gd"),
        Setting::new("enable_verifier", "false"),
    ];
    let from_files = agreed_settings(&inputs, &overrides.shared)?;
    let isa = overrides.isa(&target, defaults.iter().chain(from_files))?;
    // Not the files' names, so that the same text gives the same bytes.
    let mut builder = ObjectBuilder::new(isa, "clif", cranelift_module::default_libcall_names())?;
    builder
        .cpu(cpu)?
        .bare_integers(match arguments.bare_integers {
            None => BareIntegers::Refuse,
            Some(Signedness::Signed) => BareIntegers::Signed,
            Some(Signedness::Unsigned) => BareIntegers::Unsigned,
        });
    let mut module = ObjectModule::new(builder);

    let keep_bare = target.arch == Arch::Ppc64 && arguments.bare_integers.is_none();
    for definition in &mut definitions {
        convention::prefer_system_v(&mut definition.function, keep_bare);
    }
    declare_definitions(&mut module, &definitions)?;
    declare_imports(&mut module, &definitions)?;
    let warning = bare_integer_warning(&module, &definitions);
    if arguments.line_tables {
        record_lines(&mut module, &definitions)?;
    }
    define(&mut module, definitions, arguments.emit == Emit::Asm)?;
    if let Some(warning) = warning {
        output::note(warning);
    }
    let bytes = match arguments.emit {
        Emit::Obj => module.try_finish()?.emit()?,
        Emit::Asm => module.listing()?.into_bytes(),
    };
    output::write(&destination, &bytes, &arguments.files)
}

fn destination(arguments: &CompileArguments) -> PathBuf {
    let first = &arguments.files[0];
    match (&arguments.output, arguments.emit) {
        (Some(path), _) => path.clone(),
        (None, Emit::Asm) => "-".into(),
        (None, Emit::Obj) if is_standard_stream(first) => {
            target::usage_error("an object from standard input needs a name; add -o OUT")
        }
        (None, Emit::Obj) => Path::new(first.file_name().unwrap_or_default()).with_extension("o"),
    }
}

/// The files' settings. One object has one of each, so two files may not disagree.
fn agreed_settings<'a>(inputs: &'a [Input], overrides: &[Setting]) -> Result<Vec<&'a Setting>> {
    let effect = |setting: &Setting| {
        let mut builder = settings::builder();
        (setting.apply(&mut builder)).map(|()| Flags::new(builder).to_string())
    };
    let mut agreed: HashMap<&str, (usize, &Setting)> = HashMap::new();
    for (file, input) in inputs.iter().enumerate() {
        for (line, setting) in &input.source.settings {
            let name = &setting.name;
            if let Some((other_file, other)) = agreed.insert(name, (file, setting))
                && other_file != file
                && effect(other)? != effect(setting)?
                && !overrides.iter().any(|setting| setting.name == *name)
            {
                let (other_file, value) = (inputs[other_file].name(), &other.value);
                let message = format!("{other_file} sets {name}={value}; choose with --set");
                bail!(input.error(*line, message));
            }
        }
    }
    Ok(agreed.into_values().map(|(_, setting)| setting).collect())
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
fn bare_integer_warning(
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

fn record_lines(module: &mut ObjectModule, definitions: &[Definition<'_>]) -> Result<()> {
    let mut starts = Vec::new();
    for same_file in definitions.chunk_by(|x, y| std::ptr::eq(x.input, y.input)) {
        let path = std::path::absolute(same_file[0].input.name())?;
        let file = Arc::<str>::from(path.to_string_lossy());
        starts.extend(
            same_file
                .iter()
                .map(|definition| (file.clone(), definition.line())),
        );
    }
    Ok(module.line_tables(move |id, location| {
        let (file, first_line) = &starts[id.as_u32() as usize];
        Some(SourceLine {
            file: file.clone(),
            line: line_of(location, *first_line) as u32,
            column: 0,
        })
    })?)
}

fn define(module: &mut ObjectModule, definitions: Vec<Definition<'_>>, list: bool) -> Result<()> {
    let progress = output::progress(definitions.len(), "functions");
    let mut ctx = Context::new();
    for (id, definition) in (0..).map(FuncId::from_u32).zip(definitions) {
        ctx.clear();
        ctx.func = definition.function;
        ctx.set_disasm(list);
        bind_names(&mut ctx.func, |name| {
            match module.get_name(name).expect("every reference is declared") {
                FuncOrDataId::Func(id) => UserExternalName::new(0, id.as_u32()),
                FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
            }
        });
        module.define_function(id, &mut ctx).map_err(|error| {
            let (location, message) = explain(error);
            (definition.input).error_in(definition.index, location, message)
        })?;
        progress.inc(1);
    }
    Ok(())
}

fn explain(error: ModuleError) -> (SourceLoc, String) {
    match error {
        ModuleError::Backend(error) => {
            let refusal = error.downcast_ref::<FunctionError>();
            (
                refusal.map(|refusal| refusal.location).unwrap_or_default(),
                error.to_string(),
            )
        }
        error => (SourceLoc::default(), error.to_string()),
    }
}
