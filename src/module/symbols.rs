//! A module's declarations, and what they make of each [`Symbol`].

use super::{Target, refusal};
use crate::{Binding, Placement, Relocation, Symbol, link};
use anyhow::anyhow;
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, KnownSymbol, LibCall, Signature, types};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{
    DataId, FuncId, FuncOrDataId, Linkage, ModuleDeclarations, ModuleError, ModuleResult,
};
use std::borrow::Cow;

pub(crate) type LibcallNames = Box<dyn Fn(LibCall) -> String + Send + Sync>;

const FUNCTIONS: u32 = 0;
const DATA: u32 = 1;

pub(crate) fn function_symbol(id: FuncId) -> Symbol {
    Symbol::User {
        namespace: FUNCTIONS,
        index: id.as_u32(),
    }
}

pub(crate) fn data_symbol(id: DataId) -> Symbol {
    Symbol::User {
        namespace: DATA,
        index: id.as_u32(),
    }
}

/// The function or data object that `symbol` stands for.
pub(crate) fn item_of(symbol: Symbol) -> Option<FuncOrDataId> {
    let Symbol::User { namespace, index } = symbol else {
        return None;
    };
    match namespace {
        _ if index == u32::MAX => None,
        FUNCTIONS => Some(FuncOrDataId::Func(FuncId::from_u32(index))),
        DATA => Some(FuncOrDataId::Data(DataId::from_u32(index))),
        _ => None,
    }
}

pub(crate) struct Symbols {
    pub(crate) target: Target,
    declarations: ModuleDeclarations,
    /// `ModuleDeclarations` panics on a number that it did not give out, and has no count.
    function_count: u32,
    data_count: u32,
    libcall_names: LibcallNames,
    /// Whether the code may end up in a shared library, whose exports a program can preempt.
    may_be_shared: bool,
}

impl Symbols {
    pub(crate) fn new(target: Target, libcall_names: LibcallNames) -> Self {
        Self {
            may_be_shared: target.options.placement == Placement::Object
                && target.isa.flags().is_pic(),
            target,
            declarations: ModuleDeclarations::default(),
            function_count: 0,
            data_count: 0,
            libcall_names,
        }
    }

    pub(crate) fn declarations(&self) -> &ModuleDeclarations {
        &self.declarations
    }

    /// Every function, and then every data object.
    pub(crate) fn items(&self) -> impl Iterator<Item = (FuncOrDataId, Linkage)> {
        let functions = self.declarations.get_functions();
        let data = self.declarations.get_data_objects();
        (functions.map(|(id, function)| (FuncOrDataId::Func(id), function.linkage)))
            .chain(data.map(|(id, data)| (FuncOrDataId::Data(id), data.linkage)))
    }

    pub(super) fn declare_function(
        &mut self,
        name: Option<&str>,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        let declarations = &mut self.declarations;
        let id = match name {
            Some(name) => (declarations.declare_function(valid(name)?, linkage, signature)?).0,
            None => declarations.declare_anonymous_function(signature)?,
        };
        self.function_count = self.function_count.max(id.as_u32() + 1);
        Ok(id)
    }

    pub(super) fn declare_data(
        &mut self,
        name: Option<&str>,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        let declarations = &mut self.declarations;
        let id = match name {
            Some(name) => {
                if let Some(FuncOrDataId::Data(id)) = declarations.get_name(name)
                    && declarations.get_data_decl(id).tls != tls
                {
                    return Err(ModuleError::IncompatibleDeclaration(name.to_owned()));
                }
                (declarations.declare_data(valid(name)?, linkage, writable, tls)?).0
            }
            None => declarations.declare_anonymous_data(writable, tls)?,
        };
        self.data_count = self.data_count.max(id.as_u32() + 1);
        Ok(id)
    }

    /// `None` if it is not declared.
    pub(crate) fn linkage(&self, item: FuncOrDataId) -> Option<Linkage> {
        match item {
            FuncOrDataId::Func(id) => (id.as_u32() < self.function_count)
                .then(|| self.declarations.get_function_decl(id).linkage),
            FuncOrDataId::Data(id) => {
                (id.as_u32() < self.data_count).then(|| self.declarations.get_data_decl(id).linkage)
            }
        }
    }

    /// `None` unless it is a declared function or data object.
    pub(super) fn binding(&self, symbol: Symbol) -> Option<Binding> {
        Some(match self.linkage(item_of(symbol)?)? {
            Linkage::Import => Binding::Import,
            Linkage::Preemptible => Binding::Preemptible,
            Linkage::Export if self.may_be_shared => Binding::Preemptible,
            Linkage::Export | Linkage::Hidden | Linkage::Local => Binding::Final,
        })
    }

    /// Whether foreign code can get at the function. A JIT hands out the address of any.
    pub(super) fn is_exported(&self, id: FuncId) -> bool {
        self.target.options.placement == Placement::Memory
            || self.declarations.get_function_decl(id).linkage != Linkage::Local
    }

    pub(crate) fn item_name(&self, item: FuncOrDataId) -> Cow<'_, str> {
        let declarations = &self.declarations;
        match (item, self.linkage(item)) {
            (FuncOrDataId::Func(id), Some(_)) => {
                declarations.get_function_decl(id).linkage_name(id)
            }
            (FuncOrDataId::Data(id), Some(_)) => declarations.get_data_decl(id).linkage_name(id),
            (FuncOrDataId::Func(id), None) => id.to_string().into(),
            (FuncOrDataId::Data(id), None) => id.to_string().into(),
        }
    }

    /// What the linker calls `symbol`.
    pub(crate) fn name(&self, symbol: Symbol) -> Cow<'_, str> {
        match symbol {
            Symbol::User { namespace, index } => match item_of(symbol) {
                Some(item) => self.item_name(item),
                None => format!("u{namespace}:{index}").into(),
            },
            Symbol::LibCall(libcall) => (self.libcall_names)(libcall).into(),
            Symbol::Routine(routine) => routine.name(self.target.arch).into(),
            Symbol::Known(KnownSymbol::ElfGlobalOffsetTable) => "_GLOBAL_OFFSET_TABLE_".into(),
            Symbol::Known(KnownSymbol::CoffTlsIndex) => "_tls_index".into(),
            Symbol::Toc => ".TOC.".into(),
            Symbol::Own => "this function".into(),
        }
    }

    pub(super) fn check_references(&self, relocations: &[Relocation]) -> ModuleResult<()> {
        for &Relocation { symbol, kind, .. } in relocations {
            if matches!(symbol, Symbol::User { .. }) && self.binding(symbol).is_none() {
                return Err(ModuleError::Undeclared(self.name(symbol).into_owned()));
            }
            if !link::is_branch(kind)
                && let Some(FuncOrDataId::Func(id)) = item_of(symbol)
            {
                self.check_escape(id)?;
            }
        }
        Ok(())
    }

    /// Foreign code can call a local function too, once its address is taken.
    fn check_escape(&self, id: FuncId) -> ModuleResult<()> {
        let signature = &self.declarations.get_function_decl(id).signature;
        if !self.target.refuses_bare_integers()
            || self.is_exported(id)
            || signature.call_conv != CallConv::SystemV
        {
            return Ok(());
        }
        let bare = signature.returns.iter().position(is_bare_integer);
        bare.map_or(Ok(()), |index| {
            Err(refusal(anyhow!(
                "the address of `{}` is taken, so C may call it, but its result {index} is a bare \
                 {}; add `sext` or `uext`, or set `bare_integers`",
                self.name(function_symbol(id)),
                signature.returns[index].value_type,
            )))
        })
    }

    pub(crate) fn cannot_define(&self, symbol: Symbol, cause: anyhow::Error) -> ModuleError {
        refusal(anyhow!("cannot define `{}`: {cause}", self.name(symbol)))
    }
}

/// Whether it is an i8, i16 or i32 with neither `sext` nor `uext`. See [`crate::BareIntegers`].
pub fn is_bare_integer(param: &AbiParam) -> bool {
    matches!(param.value_type, types::I8 | types::I16 | types::I32)
        && param.extension == ArgumentExtension::None
}

fn valid(name: &str) -> ModuleResult<&str> {
    if name.contains('\0') {
        return Err(refusal(anyhow!("the name {name:?} holds a null byte")));
    }
    Ok(name)
}
