//! Counts the instructions from `define_function` to a callable pointer, beside `cranelift-jit`.
//!
//! It runs itself under `qemu-aarch64`, which logs each instruction. The difference between two
//! numbers of functions leaves out starting up, and building the functions.

use cranelift_codegen::Context;
use cranelift_module::{Linkage, Module, default_libcall_names};
use std::process::Command;

const TEN_INSTRUCTIONS: &str = "function u0:0(i64, i64) -> i64 system_v {
    block0(v0: i64, v1: i64):
        v2 = load.i64 v0
        v3 = iconst.i64 3
        v4 = imul v2, v1
        v5 = ishl v1, v3
        v6 = iadd v4, v5
        v7 = icmp slt v6, v2
        v8 = select v7, v2, v6
        store v8, v0
        v9 = bxor v8, v1
        return v9
    }";

const WARM_UP: usize = 4;
const MEASURED: usize = 8;

macro_rules! workload {
    ($($jit:ident)::+, $verifier:expr, $count:expr) => {{
        let flags = [("enable_verifier", $verifier)];
        let builder = $($jit)::+::JITBuilder::with_flags(&flags, default_libcall_names());
        let mut module = $($jit)::+::JITModule::new(builder.unwrap());
        let function = cranelift_reader::parse_functions(TEN_INSTRUCTIONS).unwrap().remove(0);
        let declare = |index| {
            let id = module.declare_function(&format!("f{index}"), Linkage::Export, &function.signature);
            (id.unwrap(), function.clone())
        };
        let mut functions: Vec<_> = (0..WARM_UP + MEASURED).map(declare).collect();
        let mut ctx = Context::new();
        for (id, function) in &mut functions[..$count] {
            std::mem::swap(&mut ctx.func, function);
            module.define_function(*id, &mut ctx).unwrap();
            module.finalize_definitions().unwrap();
            let address = module.get_finalized_function(*id);
            // SAFETY: this is the function's signature.
            let run = unsafe { std::mem::transmute::<*const u8, extern "C" fn(&mut i64, i64) -> i64>(address) };
            assert_eq!(run(&mut 5, 2), 26 ^ 2);
        }
        std::mem::forget(module);
    }};
}

fn instructions(jit: &str, verifier: &str, count: usize) -> f64 {
    let output = Command::new("bash")
        .args([
            "-o",
            "pipefail",
            "-c",
            r#"qemu-aarch64 -cpu neoverse-n1 -d exec,nochain "$@" 2>&1 | wc -l"#,
            "-",
        ])
        .arg(std::env::current_exe().unwrap())
        .args([jit, verifier, &count.to_string()])
        // QEMU 8.1 renamed the option.
        .envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    str::from_utf8(&output.stdout)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

fn compare(verifier: &str) {
    let [ours, theirs] = ["powerlift", "cranelift"].map(|jit| {
        let total = instructions(jit, verifier, WARM_UP + MEASURED);
        (total - instructions(jit, verifier, WARM_UP)) / MEASURED as f64
    });
    let ratio = ours / theirs;
    println!(
        "enable_verifier={verifier}: powerlift {ours:.0}, cranelift-jit {theirs:.0}, ratio {ratio:.2}"
    );
    assert!(ratio > 0.0 && ratio <= 0.5);
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [jit, verifier, count] = &arguments[..] else {
        return ["false", "true"].into_iter().for_each(compare);
    };
    let count: usize = count.parse().unwrap();
    match jit.as_str() {
        "powerlift" => workload!(powerlift::jit, verifier.as_str(), count),
        _ => workload!(cranelift_jit, verifier.as_str(), count),
    }
}
