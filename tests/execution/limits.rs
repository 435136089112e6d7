//! Input at and past the stated limits, and input that is deep.

use crate::{call, compile, lines};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, InstructionData, Opcode};
use cranelift_codegen::settings::{self, Configurable, Flags};
use powerlift::{Arch, Binding, Compiler, Options, Scope};
use powerlift_runner::{Runner, Source};
use std::process::Command;
use std::{env, thread};

/// Runs the calling test again, in a process with 2 GiB of address space and 30 s of CPU time.
fn under_caps(test: impl FnOnce()) {
    const MARK: &str = "POWERLIFT_TEST_IS_CAPPED";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -v 2097152 && ulimit -t 30 && exec "$0" --exact "$1""#,
    ]);
    shell
        .arg(env::current_exe().unwrap())
        .arg(thread::current().name().unwrap());
    let output = shell.env(MARK, "").output().unwrap();
    let text = [output.stdout, output.stderr].concat();
    let text = String::from_utf8_lossy(&text);
    assert!(text.contains(" 1 passed"), "{}\n{text}", output.status);
}

fn parse(clif: &str) -> Function {
    Source::parse(clif.as_bytes()).unwrap().functions.remove(0)
}

/// The size of the function's code, or why it has none.
fn size(function: &Function, arch: Arch, name: &str, value: &str) -> Result<usize, String> {
    let mut flags = settings::builder();
    flags.enable("enable_multi_ret_implicit_sret").unwrap();
    flags.set(name, value).unwrap();
    let isa = powerlift::isa::for_arch(arch).finish(Flags::new(flags));
    let mut compiler = Compiler::new(isa.unwrap(), Options::default()).unwrap();
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &|symbol| format!("{symbol:?}"),
    };
    let code = compiler.compile(&mut Context::for_function(function.clone()), scope);
    code.map(|code| code.code.len())
        .map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(function: &Function, limit: &str) {
    for arch in Arch::ALL {
        for level in ["none", "speed"] {
            let error = size(function, arch, "opt_level", level).unwrap_err();
            assert!(error.contains(&format!("limit of {limit}")), "{error}");
        }
    }
}

/// A function with these declarations, which does `body` with the address `v0`.
fn function(declarations: &str, body: &str) -> Function {
    parse(&format!(
        "function %f(i64) {{\n{declarations}\nblock0(v0: i64):\n{body}\nreturn\n}}"
    ))
}

#[test]
fn a_frame_past_1_gib_is_refused() {
    under_caps(|| {
        let touch = "v1 = stack_addr.i64 ss0\nstore v0, v1";
        let slots = |count, size| lines(0..count, |n| format!("ss{n} = explicit_slot {size}"));
        for declarations in [
            slots(1, "0x4000_0001"),
            slots(1, "0xffff_ffff"),
            slots(4096, "0x10_0000"),
            slots(1, "8, align = 0x8000_0000"),
        ] {
            assert_refused(&function(&declarations, touch), "1 GiB");
        }
        for sizes in [&[0x4000_0008_u32][..], &[0xffff_fff8], &[0x3000_0000; 16]] {
            let types: Vec<_> = sizes.iter().map(|n| format!("i64 sarg({n})")).collect();
            let signature = format!("sig0 = ({}) system_v", types.join(", "));
            let call = format!(
                "call_indirect sig0, v0({})",
                vec!["v0"; sizes.len()].join(", ")
            );
            assert_refused(&function(&signature, &call), "1 GiB");
        }
        let largest = function(&slots(1, "0x3fff_ff00"), touch);
        for arch in Arch::ALL {
            assert!(size(&largest, arch, "enable_probestack", "true").unwrap() < 200);
        }
    });
}

#[test]
fn a_signature_past_65536_arguments_is_refused() {
    under_caps(|| {
        let caller = |count| {
            let signature = format!("sig0 = ({})", vec!["i64"; count].join(", "));
            let call = format!("call_indirect sig0, v0({})", vec!["v0"; count].join(", "));
            function(&signature, &call)
        };
        assert_refused(&caller(65537), "65536 arguments");
        for arch in Arch::ALL {
            assert!(size(&caller(65536), arch, "opt_level", "none").unwrap() > 65536);
        }
    });
}

#[test]
fn a_function_past_its_most_instructions_is_refused_before_it_is_read() {
    under_caps(|| {
        // Without a terminator it is invalid, which the verifier would say if it ran first.
        let mut function = function("", "");
        let block = function.layout.entry_block().unwrap();
        for _ in 0..1 << 22 {
            let opcode = Opcode::Nop;
            let inst = function.dfg.make_inst(InstructionData::NullAry { opcode });
            function.layout.append_inst(inst, block);
        }
        assert_refused(&function, "4194304 instructions");
    });
}

#[test]
fn code_past_32_mib_is_refused() {
    under_caps(|| {
        let step = |n: usize| format!("brif v0, block{}, block999\nblock{0}:\nstore v0, v0", n + 1);
        let body = lines(0..500, step) + "jump block999\nblock999:";
        for arch in Arch::ALL {
            let error = size(
                &function("", &body),
                arch,
                "bb_padding_log2_minus_one",
                "25",
            );
            assert!(error.unwrap_err().contains("limit of 32 MiB"));
        }
    });
}

type Meaning = fn(i64) -> i64;

/// Each step turns `vA` into `vB`, and may use `vT` to `vV` and `blockX` to `blockZ`.
/// Its two halves go around all later steps. Beside it is what it does to an i64, when `v1` is 1.
const STEPS: [(&str, &str, Meaning); 12] = [
    ("vB = iadd vA, v1", "", |x| x + 1),
    ("vT = iconst.i64 3\nvB = iadd vT, vA", "", |x| x + 3),
    ("vT = bnot vA\nvB = ineg vT", "", |x| x + 1),
    ("vT = ireduce.i32 vA\nvB = uextend.i64 vT", "", |x| x),
    (
        "vT = icmp ne vA, v1\nvU = bxor vT, v2\nvB = uextend.i64 vU",
        "",
        |x| (x == 1).into(),
    ),
    ("vB = select v1, vA, v0", "", |x| x),
    ("vT = splat.i64x2 vA\nvB = extractlane vT, 1", "", |x| x),
    (
        "vT = iconcat vA, vA\nvU = iadd vT, vT\nvB, vV = isplit vU",
        "",
        |x| x << 1,
    ),
    ("store vA, v3\nvB = load.i64 v3", "", |x| x),
    ("jump blockX(vA)\nblockX(vB: i64):", "", |x| x),
    (
        "brif v1, blockX(vA), blockY\nblockX(vB: i64):",
        "jump blockY\nblockY:",
        |x| x,
    ),
    (
        "jump blockX\nblockX:\nvB = iadd.i64 vA, v1",
        "brif.i64 v1, blockY, blockX\nblockY:",
        |x| x + 1,
    ),
];

/// The stack would be too small for a recursion that took 50 bytes for each step.
#[test]
fn no_depth_overflows_a_small_stack() {
    const DEPTH: usize = 2000;
    let check = || {
        for (opening, closing, model) in STEPS {
            let number = |text: &str, step: usize| {
                let names = ["A", "T", "U", "V", "B", "X", "Y"]
                    .into_iter()
                    .zip(4 * step + 4..);
                names.fold(text.to_owned(), |text, (name, n)| {
                    text.replace(name, &n.to_string())
                })
            };
            let clif = format!(
                "function %f(i64, i64) -> i64 {{
                    ss0 = explicit_slot 8
                block0(v0: i64, v1: i64):
                    v2 = iconst.i8 1
                    v3 = stack_addr.i64 ss0
                    v4 = bnot v0
                    {}
                    store v{}, v3
                    {}
                    v99999 = load.i64 v3
                    return v99999
                }}",
                lines(0..DEPTH, |step| number(opening, step)),
                4 * DEPTH + 4,
                lines(0..DEPTH, |step| number(closing, DEPTH - 1 - step)),
            );
            let expected = (0..DEPTH).fold(7, |x, _| model(x));
            for cpu in Arch::ALL.map(Arch::default_cpu) {
                let program = compile(&clif, cpu, "enable_verifier=false");
                let result = call(&mut Runner::new(cpu).unwrap(), &program, "f", &[!7, 1]);
                assert_eq!(result, expected, "{opening}");
            }
        }
    };
    let small = thread::Builder::new().stack_size(96 << 10);
    small.spawn(check).unwrap().join().unwrap();
}
