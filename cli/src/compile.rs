//! `powerlift compile`: files in, one object, listing or page out.

use crate::arguments::{CompileArguments, Emit, Signedness};
use crate::declare::{self, Definition};
use crate::input::{Input, is_standard_stream, line_of};
use crate::page::{Page, Subject};
use crate::settings::{Overrides, agreed_settings};
use crate::target::{self, Target};
use crate::{convention, output, statistics};
use anyhow::{Result, bail};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_module::{FuncId, FuncOrDataId, Module, ModuleError};
use powerlift::object::{ObjectBuilder, ObjectModule, SourceLine};
use powerlift::{Arch, BareIntegers, Cpu, FunctionError, Symbol};
use powerlift_runner::{Setting, bind_names, defined_name};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

/// How many functions are compiled in parallel, between two steps of the progress bar.
const BATCH_SIZE: usize = 512;

pub fn compile(arguments: &CompileArguments) -> Result<()> {
    let (target, cpu) = target::select(arguments.target.as_ref(), arguments.cpu);
    let overrides = Overrides::new(&arguments.settings, target.arch);
    let destination = destination(arguments);
    match arguments.emit {
        Emit::Obj if !arguments.functions.is_empty() => {
            target::usage_error("--function needs --emit asm or --emit html")
        }
        Emit::Asm | Emit::Html if arguments.line_tables => {
            output::note("warning: -g has an effect only on an object")
        }
        _ => {}
    }

    if arguments.stats {
        // So that the stages add up to the whole.
        rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .build_global()?;
    }

    let start = Instant::now();
    let mut inputs = (arguments.files.iter())
        .map(|path| Input::read(path, &overrides.shared))
        .collect::<Result<Vec<_>>>()?;
    let reading = start.elapsed();

    let mut module = new_module(arguments, &target, cpu, &overrides, &inputs)?;
    let mut definitions = declare::definitions(&mut inputs);
    let keep_bare = target.arch == Arch::Ppc64 && arguments.bare_integers.is_none();
    for definition in &mut definitions {
        convention::prefer_system_v(&mut definition.function, keep_bare);
    }
    declare::declare(&mut module, &definitions)?;
    let warning = declare::bare_integer_warning(&module, &definitions);
    if arguments.line_tables {
        record_lines(&mut module, &definitions)?;
    }
    if arguments.stats {
        module.record_statistics()?;
    }
    let chosen = choose(definitions, &arguments.functions)?;
    let page = define(&mut module, chosen, arguments.emit, cpu)?;
    if let Some(warning) = warning {
        output::note(warning);
    }

    let totals = module.statistics();
    let bytes = match arguments.emit {
        Emit::Obj => module.try_finish()?.emit()?,
        Emit::Asm => module.listing()?.into_bytes(),
        Emit::Html => page.finish()?.into_bytes(),
    };
    output::write(&destination, &bytes, &arguments.files)?;
    if let Some(totals) = totals {
        output::note(statistics::table(
            &totals,
            reading,
            start.elapsed(),
            bytes.len(),
        ));
    }
    Ok(())
}

fn destination(arguments: &CompileArguments) -> PathBuf {
    let first = &arguments.files[0];
    let extension = match (&arguments.output, arguments.emit) {
        (Some(path), _) => return path.clone(),
        (None, Emit::Asm) => return "-".into(),
        _ if is_standard_stream(first) => {
            target::usage_error("the output of standard input needs a name; add -o OUT")
        }
        (None, Emit::Obj) => "o",
        (None, Emit::Html) => "html",
    };
    Path::new(first.file_name().unwrap_or_default()).with_extension(extension)
}

fn new_module(
    arguments: &CompileArguments,
    target: &Target,
    cpu: Cpu,
    overrides: &Overrides,
    inputs: &[Input],
) -> Result<ObjectModule> {
    // Reading the files has verified them.
    let defaults = [
        Setting::new("is_pic", "true"),
        Setting::new("tls_model", "elf_gd"),
        Setting::new("enable_verifier", "false"),
    ];
    let from_files = agreed_settings(inputs, &overrides.shared)?;
    let isa = overrides.isa(target, defaults.iter().chain(from_files))?;
    // Not the files' names, so that the same text gives the same bytes.
    let mut builder = ObjectBuilder::new(isa, "clif", cranelift_module::default_libcall_names())?;
    builder
        .cpu(cpu)?
        .bare_integers(match arguments.bare_integers {
            None => BareIntegers::Refuse,
            Some(Signedness::Signed) => BareIntegers::Signed,
            Some(Signedness::Unsigned) => BareIntegers::Unsigned,
        });
    Ok(ObjectModule::new(builder))
}

/// The definitions that have one of `names`, or all if there is none.
fn choose<'a>(
    definitions: Vec<Definition<'a>>,
    names: &[String],
) -> Result<Vec<(FuncId, Definition<'a>)>> {
    let names: Vec<_> = (names.iter()).map(|name| name.trim_prefix('%')).collect();
    let defined = || (definitions.iter()).map(|definition| defined_name(&definition.function));
    if let Some(name) = names.iter().find(|&&name| defined().all(|own| own != name)) {
        let hint = target::nearest(name, defined()).map(|own| format!("; did you mean {own}?"));
        bail!(
            "no file defines the function {name}{}",
            hint.unwrap_or_default()
        );
    }
    let is_chosen = |definition: &Definition<'_>| {
        names.is_empty() || names.contains(&&*defined_name(&definition.function))
    };
    let numbered = (0..).map(FuncId::from_u32).zip(definitions);
    Ok(numbered.filter(|(_, own)| is_chosen(own)).collect())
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

/// Defines the functions. The page is empty unless it is what to emit.
fn define(
    module: &mut ObjectModule,
    definitions: Vec<(FuncId, Definition<'_>)>,
    emit: Emit,
    cpu: Cpu,
) -> Result<Page> {
    let progress = output::progress(definitions.len(), "functions");
    let level = module.isa().flags().opt_level();
    let mut page = Page::new(format!("{cpu}, -O {level}"));
    let places: HashMap<_, _> = (definitions.iter())
        .map(|(id, definition)| (*id, (definition.input, definition.line())))
        .collect();
    let mut definitions = definitions.into_iter();
    loop {
        let contexts = (definitions.by_ref().take(BATCH_SIZE))
            .map(|(id, definition)| (id, context(module, definition.function, emit)));
        let mut batch: Vec<_> = contexts.collect();
        if batch.is_empty() {
            return Ok(page);
        } else if emit != Emit::Html {
            (module.define_functions(&mut batch))
                .map_err(|error| locate(error, module, &places))?;
            progress.inc(batch.len() as u64);
            continue;
        }
        for (id, mut ctx) in batch {
            let explanation = (module.define_and_explain(id, &mut ctx))
                .map_err(|error| locate(error, module, &places))?;
            let (input, first_line) = places[&id];
            page.add(&Subject {
                cpu,
                input,
                first_line,
                source: &ctx.func,
                explanation: &explanation,
                symbol_name: &|symbol| match symbol {
                    Symbol::Own => defined_name(&ctx.func),
                    _ => module.symbol_name(symbol).expect("the back end is ours"),
                },
            })?;
            progress.inc(1);
        }
    }
}

fn context(module: &ObjectModule, function: Function, emit: Emit) -> Context {
    let mut ctx = Context::for_function(function);
    ctx.set_disasm(emit == Emit::Asm);
    bind_names(&mut ctx.func, |name| {
        match module.get_name(name).expect("every reference is declared") {
            FuncOrDataId::Func(id) => UserExternalName::new(0, id.as_u32()),
            FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
        }
    });
    ctx
}

/// Gives a function's refusal its line. `places` has each function's file and first line.
fn locate(
    error: ModuleError,
    module: &ObjectModule,
    places: &HashMap<FuncId, (&Input, usize)>,
) -> anyhow::Error {
    if let ModuleError::Backend(cause) = &error
        && let Some(refusal) = cause.downcast_ref::<FunctionError>()
        && let Some(FuncOrDataId::Func(id)) = module.get_name(&refusal.function)
    {
        let (input, first_line) = places[&id];
        return input
            .error(line_of(refusal.location, first_line), refusal)
            .into();
    }
    error.into()
}
