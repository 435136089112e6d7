//! Translates the WebAssembly that clang makes into CLIF.
//!
//! As in Wasmtime, each function takes a context, memory accesses rely on guard pages, and an
//! indirect call checks its index and signature. `programs/runtime.c` has the other half.

mod control;
mod function;
mod memory;
mod numeric;

use crate::unit::{ENTRY, Unit};
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::types::{F32, F64, I8X16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder, MemFlagsData, Signature,
    Type,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;
use itertools::{Itertools, chain};
use powerlift_fuzz::build_function;
use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, FuncType, FunctionBody, KnownCustom, Name,
    Operator, Parser, Payload, TypeRef, ValType,
};

/// The layout of `struct context`.
mod context {
    pub const MEMORY: i32 = 0;
    pub const PAGES: i32 = 8;
    pub const GLOBALS: i32 = 16;
    pub const MOST_GLOBALS: usize = 30;
    /// Each entry is a function's address, and the number of its type plus one.
    pub const TABLE: i32 = 256;
    pub const MOST_TABLE_ENTRIES: usize = 4096;
}

/// The unit of a module, and the initial contents of its memory.
pub fn translate(name: &str, wasm: &[u8]) -> Result<(Unit, Vec<u8>)> {
    let mut module = Module::default();
    for payload in Parser::new(0).parse_all(wasm) {
        module.read(payload?)?;
    }
    ensure!(
        module.globals.len() <= context::MOST_GLOBALS,
        "too many globals"
    );
    ensure!(
        module.table.len() <= context::MOST_TABLE_ENTRIES,
        "too large a table"
    );
    let bodies = (module.imports..).zip(&module.bodies);
    let mut functions: Vec<Function> = bodies
        .map(|(index, body)| {
            function::translate(&module, index, body)
                .with_context(|| format!("in {}", module.names[index]))
        })
        .try_collect()?;
    functions.push(module.entry());
    Ok((Unit::new(name, functions), module.image))
}

#[derive(Default)]
struct Module<'a> {
    types: Vec<FuncType>,
    /// The type and symbol of each function, imports first.
    function_types: Vec<u32>,
    names: Vec<String>,
    imports: usize,
    bodies: Vec<FunctionBody<'a>>,
    /// The initial values. All are i32.
    globals: Vec<i32>,
    table: Vec<Option<u32>>,
    pages: u64,
    image: Vec<u8>,
    start: usize,
}

impl<'a> Module<'a> {
    fn read(&mut self, payload: Payload<'a>) -> Result<()> {
        match payload {
            Payload::TypeSection(types) => {
                self.types = types.into_iter_err_on_gc_types().try_collect()?
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    let TypeRef::Func(ty) = import.ty else {
                        bail!("{} is no function", import.name)
                    };
                    self.function_types.push(ty);
                    self.names.push(format!("wasi_{}", import.name));
                    self.imports += 1;
                }
            }
            Payload::FunctionSection(types) => {
                for ty in types {
                    self.function_types.push(ty?);
                    self.names.push(format!("function{}", self.names.len()));
                }
            }
            Payload::MemorySection(memories) => {
                self.pages = memories.into_iter().next().context("no memory")??.initial;
            }
            Payload::GlobalSection(globals) => {
                self.globals = globals
                    .into_iter()
                    .map(|global| constant(&global?.init_expr))
                    .try_collect()?;
            }
            Payload::ExportSection(exports) => {
                let start = exports
                    .into_iter()
                    .flatten()
                    .find(|export| export.name == "_start");
                self.start = start.context("no _start")?.index as usize;
            }
            Payload::ElementSection(elements) => {
                for element in elements {
                    let element = element?;
                    let (ElementKind::Active { offset_expr, .. }, ElementItems::Functions(items)) =
                        (element.kind, element.items)
                    else {
                        bail!("an element segment that is not a list of functions");
                    };
                    let items: Vec<_> = items.into_iter().map_ok(Some).try_collect()?;
                    place(&mut self.table, &offset_expr, &items)?;
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    let DataKind::Active { offset_expr, .. } = segment.kind else {
                        bail!("a passive data segment")
                    };
                    place(&mut self.image, &offset_expr, segment.data)?;
                }
            }
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            Payload::CustomSection(section) => self.read_names(section.as_known())?,
            _ => {}
        }
        Ok(())
    }

    fn read_names(&mut self, section: KnownCustom<'_>) -> Result<()> {
        let KnownCustom::Name(subsections) = section else {
            return Ok(());
        };
        for subsection in subsections {
            let Name::Function(names) = subsection? else {
                continue;
            };
            for naming in names.into_iter().skip(self.imports) {
                let wasmparser::Naming { index, name } = naming?;
                // The number keeps it apart from the C library's, and from other files' static functions.
                self.names[index as usize] = format!("{name}.{index}");
            }
        }
        Ok(())
    }

    fn signature_of_type(&self, ty: u32) -> Signature {
        let ty = &self.types[ty as usize];
        let params = |types: &[ValType]| {
            types
                .iter()
                .map(|&ty| AbiParam::new(value_type(ty)))
                .collect_vec()
        };
        Signature {
            params: chain!([AbiParam::new(I64)], params(ty.params())).collect(),
            returns: params(ty.results()),
            call_conv: CallConv::Tail,
        }
    }

    fn signature(&self, function: usize) -> Signature {
        let signature = self.signature_of_type(self.function_types[function]);
        if function < self.imports {
            c_signature(signature)
        } else {
            signature
        }
    }

    fn import(&self, builder: &mut FunctionBuilder<'_>, function: usize) -> FuncRef {
        import(
            builder,
            ExternalName::testcase(&self.names[function]),
            self.signature(function),
        )
    }

    /// Fills in the context, and runs the program.
    fn entry(&self) -> Function {
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params.push(AbiParam::new(I64));
        build_function(ENTRY, signature, |builder, params| {
            let store = |builder: &mut FunctionBuilder<'_>, value, offset| {
                builder
                    .ins()
                    .store(MemFlagsData::trusted(), value, params[0], offset);
            };
            let globals = (context::GLOBALS..)
                .step_by(8)
                .zip(self.globals.iter().map(|&value| value.into()));
            let mut words =
                chain!([(context::PAGES, self.pages.cast_signed())], globals).collect_vec();
            for (offset, entry) in (context::TABLE..).step_by(16).zip(&self.table) {
                let Some(function) = entry.map(|function| function as usize) else {
                    continue;
                };
                let callee = self.import(builder, function);
                let address = builder.ins().func_addr(I64, callee);
                store(builder, address, offset);
                words.push((offset + 8, i64::from(self.function_types[function]) + 1));
            }
            for (offset, word) in words {
                let word = builder.ins().iconst(I64, word);
                store(builder, word, offset);
            }
            let start = self.import(builder, self.start);
            builder.ins().call(start, params);
            builder.ins().return_(&[]);
        })
    }
}

/// The same parameters for a C function, whose 32-bit integers are unsigned.
fn c_signature(mut signature: Signature) -> Signature {
    signature.call_conv = CallConv::SystemV;
    for param in signature.params.iter_mut().chain(&mut signature.returns) {
        if param.value_type == I32 {
            *param = param.uext();
        }
    }
    signature
}

fn import(builder: &mut FunctionBuilder<'_>, name: ExternalName, signature: Signature) -> FuncRef {
    let signature = builder.import_signature(signature);
    builder.import_function(ExtFuncData {
        name,
        signature,
        colocated: true,
        patchable: false,
    })
}

fn value_type(ty: ValType) -> Type {
    match ty {
        ValType::I32 => I32,
        ValType::I64 | ValType::Ref(_) => I64,
        ValType::F32 => F32,
        ValType::F64 => F64,
        ValType::V128 => I8X16,
    }
}

fn constant(expression: &ConstExpr<'_>) -> Result<i32> {
    match expression.get_operators_reader().read()? {
        Operator::I32Const { value } => Ok(value),
        other => bail!("{other:?} as an initial value"),
    }
}

/// Copies a segment to its offset.
fn place<T: Copy + Default>(
    contents: &mut Vec<T>,
    offset: &ConstExpr<'_>,
    items: &[T],
) -> Result<()> {
    let start = constant(offset)? as usize;
    contents.resize(contents.len().max(start + items.len()), T::default());
    contents[start..][..items.len()].copy_from_slice(items);
    Ok(())
}
