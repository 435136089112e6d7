//! Functions that are compiled together, as into one object file.

use anyhow::{Context as _, Result};
use cranelift_codegen::ir::{Function, Signature, UserExternalName, UserFuncName};
use cranelift_module::{FuncId, Linkage, Module};
use powerlift_runner::{Reference, bind_names, defined_name, references};
use std::collections::HashMap;
use std::path::Path;

/// The one function of a unit that other code calls.
pub const ENTRY: &str = "entry";

#[derive(Hash)]
pub struct Declaration {
    pub name: String,
    pub signature: Signature,
    pub is_defined: bool,
}

impl Declaration {
    pub fn linkage(&self) -> Linkage {
        match self.is_defined {
            true if self.name == ENTRY => Linkage::Export,
            true => Linkage::Local,
            false => Linkage::Import,
        }
    }
}

pub struct Unit {
    pub name: String,
    /// Indexed by [`FuncId`].
    pub declarations: Vec<Declaration>,
    pub functions: Vec<(FuncId, Function)>,
    /// The Cranelift settings that it needs to be true.
    pub settings: &'static [&'static str],
}

impl Unit {
    /// Numbers functions that refer to each other by name. Any other name is an import.
    pub fn new(name: &str, mut functions: Vec<Function>) -> Self {
        let mut declarations = Vec::new();
        let mut numbers = HashMap::new();
        let mut declare = |name: String, signature: &Signature, is_defined| {
            numbers.entry(name.clone()).or_insert_with(|| {
                declarations.push(Declaration {
                    name,
                    signature: signature.clone(),
                    is_defined,
                });
                UserExternalName::new(0, declarations.len() as u32 - 1)
            });
        };
        for function in &functions {
            declare(defined_name(function), &function.signature, true);
        }
        for (name, reference) in functions.iter().flat_map(references) {
            if let Reference::Function(signature) = reference {
                declare(name, signature, false);
            }
        }
        for function in &mut functions {
            bind_names(function, |name| numbers[name].clone());
        }
        let functions = (0..).map(FuncId::from_u32).zip(functions).collect();
        Self {
            name: name.to_owned(),
            declarations,
            functions,
            settings: &[],
        }
    }

    /// Parses CLIF that Wasmtime made.
    pub fn parse_corpus(name: &str, text: &str) -> Result<Self> {
        let functions =
            cranelift_reader::parse_functions(text).with_context(|| format!("in {name}"))?;
        let settings = &["preserve_frame_pointers", "enable_multi_ret_implicit_sret"];
        Ok(Self {
            settings,
            ..Self::new(name, functions)
        })
    }

    pub fn declare(&self, module: &mut dyn Module) -> Result<()> {
        for declaration in &self.declarations {
            module.declare_function(
                &declaration.name,
                declaration.linkage(),
                &declaration.signature,
            )?;
        }
        Ok(())
    }

    /// Turns the functions that fail a test into imports.
    pub fn retain(&mut self, mut keep: impl FnMut(FuncId, &Function) -> bool) {
        self.functions.retain(|(id, function)| {
            let declaration = &mut self.declarations[id.as_u32() as usize];
            declaration.is_defined = keep(*id, function);
            declaration.is_defined
        });
    }

    /// Its functions as CLIF, each named by its number.
    pub fn text(&self) -> String {
        let text_of = |(id, function): &(FuncId, Function)| {
            let mut function = function.clone();
            function.name = UserFuncName::user(0, id.as_u32());
            function.to_string()
        };
        self.functions.iter().map(text_of).collect()
    }

    pub fn instructions(&self) -> usize {
        self.functions
            .iter()
            .map(|(_, function)| instructions(function))
            .sum()
    }
}

pub fn instructions(function: &Function) -> usize {
    function
        .layout
        .blocks()
        .map(|block| function.layout.block_insts(block).count())
        .sum()
}

/// The name and text of a `.clif` or `.clif.xz` file.
pub fn read_text(path: &Path) -> Result<(String, String)> {
    let read = || -> Result<String> {
        let mut bytes = std::fs::read(path)?;
        if path.extension() == Some("xz".as_ref()) {
            lzma_rs::xz_decompress(&mut &std::mem::take(&mut bytes)[..], &mut bytes)?;
        }
        Ok(String::from_utf8(bytes)?)
    };
    let name = path
        .file_prefix()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    Ok((
        name,
        read().with_context(|| format!("cannot read {}", path.display()))?,
    ))
}
