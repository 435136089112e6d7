//! Checks each `; selects: ROWS on CPU`: the function above it must get those rows, in that order.
//!
//! It must not get one that is written `!ROW`.

use cranelift_codegen::Context;
use cranelift_codegen::ir::UserExternalName;
use cranelift_codegen::settings::OptLevel;
use powerlift::{Binding, Compiler, Cpu, Explanation, Options, Records, Scope};
use powerlift_runner::{Source, bind_names};

#[track_caller]
pub fn assert_selects(clif: &str) {
    let source = Source::parse(clif.as_bytes()).unwrap();
    for (line, text) in (1..).zip(clif.lines()) {
        let Some(demand) = text.trim().strip_prefix("; selects:") else {
            continue;
        };
        let (rows, cpu) = demand.trim().split_once(" on ").expect("`ROWS on CPU`");
        let function = source.function_lines.partition_point(|&first| first < line) - 1;
        let selected = explain(&source, function, Cpu::from_name(cpu).expect(cpu)).function;
        let names = || selected.insts.iter().map(|inst| inst.row().syntax.name);
        let mut later = names();
        for row in rows.split(' ') {
            let holds = match row.strip_prefix('!') {
                Some(unwanted) => names().all(|name| name != unwanted),
                None => later.any(|name| name == row),
            };
            assert!(holds, "line {line}: {row} fails on {cpu} in\n{selected}");
        }
    }
}

fn explain(source: &Source, function: usize, cpu: Cpu) -> Explanation {
    let isa = powerlift::isa::for_arch(cpu.arch()).finish(source.flags(Some(OptLevel::None)));
    let options = Options {
        cpu: Some(cpu),
        ..Options::default()
    };
    let mut ctx = Context::for_function(source.functions[function].clone());
    bind_names(&mut ctx.func, |_| UserExternalName::default());
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &|symbol| format!("{symbol:?}"),
    };
    let mut explanation = Explanation::default();
    let records = Records {
        explanation: Some(&mut explanation),
        ..Records::default()
    };
    let mut compiler = Compiler::new(isa.unwrap(), options).unwrap();
    (compiler.compile_recording(&mut ctx, scope, records)).unwrap();
    explanation
}
