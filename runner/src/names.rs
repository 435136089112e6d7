//! The symbols that names in CLIF text stand for: `%name` is `name`, and `u0:17` is `u0:17`.

use cranelift_codegen::ir::{
    AbiParam, ExternalName, Function, GlobalValueData, Signature, SourceLoc, UserExternalName,
    UserFuncName, function::FunctionParameters, instructions::CallInfo,
};
use cranelift_codegen::isa::CallConv;

/// How a function refers to a symbol.
#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// By `fn0 = name(...)`.
    Function(&'a Signature),
    /// By `gv0 = symbol name`.
    Symbol {
        /// Whether it is thread-local.
        tls: bool,
    },
}

/// The symbol that `function` defines.
pub fn defined_name(function: &Function) -> String {
    match &function.name {
        UserFuncName::User(name) => name.to_string(),
        UserFuncName::Testcase(name) => String::from_utf8_lossy(name.raw()).into_owned(),
    }
}

/// The symbols that `function` declares, apart from library calls.
pub fn references(function: &Function) -> impl Iterator<Item = (String, Reference<'_>)> {
    let dfg = &function.dfg;
    let callees = dfg.ext_funcs.values().filter_map(|callee| {
        let signature = dfg.signatures.get(callee.signature)?;
        Some((&callee.name, Reference::Function(signature)))
    });
    let symbols = function.global_values.values().filter_map(|v| match v {
        GlobalValueData::Symbol { name, tls, .. } => Some((name, Reference::Symbol { tls: *tls })),
        _ => None,
    });
    callees
        .chain(symbols)
        .filter_map(|(name, reference)| Some((symbol(name, &function.params)?, reference)))
}

/// Replaces each of the [`references`] with the number that `bind` gives its symbol.
pub fn bind_names(function: &mut Function, mut bind: impl FnMut(&str) -> UserExternalName) {
    // The old numbers stay behind, unused.
    let params = &mut function.params;
    let stencil = &mut function.stencil;
    let callees = stencil.dfg.ext_funcs.values_mut().map(|f| &mut f.name);
    let symbols = stencil.global_values.values_mut().filter_map(|v| match v {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    // All are looked up first, since an undeclared number could come to mean a new one.
    let named: Vec<_> = (callees.chain(symbols))
        .filter_map(|name| Some((symbol(name, params)?, name)))
        .collect();
    for (symbol, name) in named {
        *name = ExternalName::User(params.ensure_user_func_name(bind(&symbol)));
    }
}

/// The first call in `function` that disagrees with its callee, and a message that says how.
///
/// `defined` gives the signature of each function that is defined.
pub fn mismatched_call<'a>(
    function: &Function,
    defined: impl Fn(&str) -> Option<&'a Signature>,
) -> Option<(SourceLoc, String)> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let mut insts = layout.blocks().flat_map(|block| layout.block_insts(block));
    insts.find_map(|inst| {
        let CallInfo::Direct(callee, _) =
            dfg.insts[inst].analyze_call(&dfg.value_lists, &dfg.exception_tables)
        else {
            return None;
        };
        let callee = &dfg.ext_funcs[callee];
        let name = symbol(&callee.name, &function.params)?;
        let (used, actual) = (&dfg.signatures[callee.signature], defined(&name)?);
        (!agree(used, actual)).then(|| {
            let message = format!("`{name}` is called as {used}, but defined as {actual}");
            (function.srcloc(inst), message)
        })
    })
}

fn agree(left: &Signature, right: &Signature) -> bool {
    // To Powerlift, the convention of a signature that names none is C's.
    let convention = |signature: &Signature| match signature.call_conv {
        CallConv::Fast => CallConv::SystemV,
        other => other,
    };
    let same = |left: &[AbiParam], right: &[AbiParam]| {
        (left.iter().map(|param| param.value_type)).eq(right.iter().map(|param| param.value_type))
    };
    convention(left) == convention(right)
        && same(&left.params, &right.params)
        && same(&left.returns, &right.returns)
}

fn symbol(name: &ExternalName, params: &FunctionParameters) -> Option<String> {
    match name {
        ExternalName::User(name) => Some(match params.user_named_funcs().get(*name) {
            Some(numbered) => numbered.to_string(),
            None => name.to_string(),
        }),
        // The reader fills the gaps in a function's numbering with these.
        ExternalName::TestCase(name) if name.raw().is_empty() => None,
        ExternalName::TestCase(name) => Some(String::from_utf8_lossy(name.raw()).into_owned()),
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
    }
}
