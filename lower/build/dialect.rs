//! ISLE, with the conventions that `rules/README.md` describes.

use cranelift_isle::ast::{Def, Expr, Extern, Ident};
use cranelift_isle::codegen::CodegenOptions;
use cranelift_isle::error::Errors;
use cranelift_isle::files::Files;
use cranelift_isle::{compile, lexer, parser};
use regex_lite::{Captures, Regex};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

/// What stands for `::` while ISLE, which has no such names, holds the text.
const PATH_SEPARATOR: &str = "$$";

/// The Rust for the rules in `paths`. Adds the file and line of each rule to `rules`.
pub fn compile(paths: &[PathBuf], rules: &mut Vec<(String, usize)>) -> Result<String, Errors> {
    let read = |path: &PathBuf| match fs::read_to_string(path) {
        Ok(text) => Ok((
            path.display().to_string(),
            text.replace("::", PATH_SEPARATOR),
        )),
        Err(error) => Err(Errors::from_io(error, path.display().to_string())),
    };
    let texts = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let files = Arc::new(Files::from_names_and_contents(texts));
    let mut defs = Vec::new();
    for (file, text) in files.file_texts.iter().enumerate() {
        let parsed = lexer::Lexer::new(file, text).and_then(parser::parse);
        defs.append(&mut parsed.map_err(|error| Errors::new(vec![error], files.clone()))?);
    }
    rank_by_order(&mut defs);
    check_literals(&mut defs);
    declare_methods(&mut defs);
    let options = CodegenOptions {
        exclude_global_allow_pragmas: true,
        ..Default::default()
    };
    let code = compile::compile(files, &defs, &options)?;
    Ok(call_methods(&code.replace(PATH_SEPARATOR, "::"), rules))
}

/// Of two rules that match, the earlier wins.
fn rank_by_order(defs: &mut [Def]) {
    for (def, order) in defs.iter_mut().zip(0..) {
        if let Def::Rule(rule) = def {
            rule.prio = Some(rule.prio.unwrap_or(0) * 1_000_000 - order);
        }
    }
}

/// A literal where a typed immediate belongs goes through that type's check.
fn check_literals(defs: &mut [Def]) {
    let mut parameters = HashMap::new();
    let mut checks = HashMap::new();
    for def in &*defs {
        if let Def::Decl(decl) = def {
            parameters.insert(decl.term.0.clone(), decl.arg_tys.clone());
            if decl.term.0.starts_with("known_") {
                checks.insert(
                    decl.ret_ty.0.clone(),
                    (decl.term.clone(), decl.arg_tys.len()),
                );
            }
        }
    }
    let mut pending: Vec<&mut Expr> = Vec::new();
    for def in defs {
        if let Def::Rule(rule) = def {
            pending.push(&mut rule.expr);
        }
    }
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Let { defs, body, .. } => pending.extend(
                defs.iter_mut()
                    .map(|def| &mut *def.val)
                    .chain([&mut **body]),
            ),
            Expr::Term { sym, args, .. } => {
                let row_type = args.first().cloned();
                for (argument, ty) in args
                    .iter_mut()
                    .zip(parameters.get(&sym.0).into_iter().flatten())
                {
                    if let (&mut Expr::ConstInt { pos, .. }, Some((check, arity))) =
                        (&mut *argument, checks.get(&ty.0))
                    {
                        let args = row_type
                            .iter()
                            .take(arity - 1)
                            .chain([&*argument])
                            .cloned()
                            .collect();
                        *argument = Expr::Term {
                            sym: check.clone(),
                            args,
                            pos,
                        };
                    }
                }
                pending.extend(args);
            }
            _ => {}
        }
    }
}

/// A term that is declared and never defined is the context's method of that name.
fn declare_methods(defs: &mut Vec<Def>) {
    let name = |def: &Def| -> Option<String> {
        let Ident(name, _) = match def {
            Def::Rule(rule) => rule.pattern.root_term()?,
            Def::Extractor(extractor) => &extractor.term,
            Def::Extern(Extern::Constructor { term, .. } | Extern::Extractor { term, .. }) => term,
            _ => return None,
        };
        Some(name.clone())
    };
    let defined: HashSet<_> = defs.iter().filter_map(name).collect();
    let method = |def: &Def| match def {
        Def::Decl(decl) if !defined.contains(&decl.term.0) => {
            Some(Def::Extern(Extern::Constructor {
                term: decl.term.clone(),
                func: decl.term.clone(),
                pos: decl.pos,
            }))
        }
        _ => None,
    };
    let methods: Vec<_> = defs.iter().filter_map(method).collect();
    defs.extend(methods);
}

/// Replaces ISLE's context trait by plain calls, so that no target has to forward what both share.
fn call_methods(code: &str, rules: &mut Vec<(String, usize)>) -> String {
    let replace = |code: &str, pattern: &str, replacement: &str| {
        let pattern = Regex::new(pattern).expect("the pattern is valid");
        pattern.replace_all(code, replacement).into_owned()
    };
    let code = replace(
        code,
        r"(?s)^.*?(/// Internal type|// Generated as)",
        "type C = Context;\n$1",
    );
    let code = code.replace("<C: Context>", "");
    let code = replace(&code, r"C::(\w+(?:::\w+)+)\(ctx(?:, )?", "$1(");
    let code = replace(&code, r"C::(\w+)\(ctx(?:, )?", "ctx.$1(");
    let marker = Regex::new(r"// Rule at (\S+) line (\d+)\.").expect("the pattern is valid");
    let note = |found: &Captures<'_>| {
        let rule = (
            found[1].to_owned(),
            found[2].parse::<usize>().expect("it is digits") + 1,
        );
        let number = rules
            .iter()
            .position(|known| *known == rule)
            .unwrap_or(rules.len());
        if number == rules.len() {
            rules.push(rule);
        }
        format!("ctx.fired({number});")
    };
    marker.replace_all(&code, note).into_owned()
}
