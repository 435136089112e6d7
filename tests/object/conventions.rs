//! Random signatures in each convention, between our functions and with Cranelift's for AArch64.

use crate::support::declare;
use crate::values::*;
use crate::{builder_for, flags};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Configurable;
use cranelift_module::{Module, ModuleReloc};
use fastrand::Rng;
use powerlift::Cpu;
use powerlift::object::ObjectModule;

const CASES: usize = 48;

/// `outer` calls `middle`, which passes other arguments to `inner` and returns its results.
fn functions(number: usize, convention: &str, lists: &[List; 3]) -> String {
    let [first, second, results] = lists;
    let signature = |list: &List| format!("({}) {} {convention}", list.types(), results.returns());
    let (arguments, names) = (second.names(), results.names());
    let onward = match (convention, number / 6 % 3) {
        ("tail", 0) => format!("return_call fn0({arguments})"),
        ("tail", 1) => {
            format!("v2 = func_addr.i64 fn0\nreturn_call_indirect sig0, v2({arguments})")
        }
        _ => format!(
            "{} call fn0({arguments})\nreturn {names}",
            results.assigned()
        ),
    };
    // `outer` keeps these across its call.
    let kept = kept();
    format!(
        "function %outer{number}() system_v {{
            {DECLARATIONS}
            fn0 = %middle{number}{middle}
        block0:
            {ADDRESSES}
            {}\n{}
            {} call fn0({})
            {}\n{}
            return
        }}
        function %middle{number}{middle} {{
            sig0 = {inner}
            {DECLARATIONS}
            fn0 = %inner{number} sig0
        block0({}):
            {ADDRESSES}
            {}\n{}
            {onward}
        }}
        function %inner{number}{inner} {{
            {DECLARATIONS}
        block0({}):
            {ADDRESSES}
            call fn8()
            {}\n{}
            return {names}
        }}\n",
        kept.load(),
        first.load(),
        results.assigned(),
        first.names(),
        results.record(),
        kept.record(),
        first.parameters(),
        second.load(),
        first.record(),
        second.parameters(),
        second.record(),
        results.load(),
        middle = signature(first),
        inner = signature(second),
    )
}

fn kept() -> List {
    let kinds = [[LONG, DOUBLE, LONG, VECTOR]; 7].concat();
    List { number: 3, kinds }
}

/// If `is_mixed`, Cranelift compiles half of the functions.
fn check(cpu: Cpu, conventions: [&str; 6], kinds: &[Kind], is_mixed: bool) {
    let rng = &mut Rng::with_seed(cpu as u64);
    let (mut clif, mut source) = (String::new(), String::from("int main(void) {\n"));
    for (number, convention) in (0..CASES).zip(conventions.into_iter().cycle()) {
        let most_results = if convention == "preserve_all" { 0 } else { 20 };
        // After an i128 that finds only x7 free, Cranelift departs from AAPCS64.
        let mut kinds = kinds.to_vec();
        kinds.retain(|&kind| !is_mixed || convention == "tail" || kind != WIDE);
        let kinds = &kinds;
        let lists = [
            List::random(rng, 0, 24, kinds),
            List::random(rng, 1, 24, kinds),
            List::random(rng, 2, most_results, &PLAIN),
        ];
        clif += &functions(number, convention, &lists);
        source += &format!(
            "void outer{number}(void); prepare({number}); GUARDED(outer{number})();
            CHECK_CANARIES(\"case {number}\");\n"
        );
        let all = lists.into_iter().chain([kept()]);
        source.extend(all.map(|list| list.compare_in_c(number)));
    }
    let mut flags = flags(true);
    // Cranelift's tail calls need frame pointers.
    for setting in ["enable_multi_ret_implicit_sret", "preserve_frame_pointers"] {
        flags.enable(setting).unwrap();
    }
    let mut module = ObjectModule::new(builder_for(cpu, flags));
    for (id, mut ctx) in declare(&mut module, &clif) {
        // Cranelift writes 8 bytes for a packed argument that it extends, which can spoil its own frame.
        let mut called = ctx.func.dfg.signatures.values();
        if is_mixed && rng.bool() && called.all(|callee| callee.call_conv != CallConv::AppleAarch64)
        {
            (ctx.compile(module.isa(), &mut ControlPlane::default())).unwrap();
            let compiled = ctx.compiled_code().unwrap();
            let relocs: Vec<_> = (compiled.buffer.relocs().iter())
                .map(|reloc| ModuleReloc::from_mach_reloc(reloc, &ctx.func, id))
                .collect();
            (module.define_function_bytes(id, 16, compiled.code_buffer(), &relocs)).unwrap();
        } else {
            module.define_function(id, &mut ctx).unwrap();
        }
    }
    let project = project(cpu, &module.finish().emit().unwrap(), &(source + "}"));
    assert_eq!(project.run_with_canaries(), "", "{cpu}");
}

#[test]
fn our_functions_agree_in_every_convention() {
    let kinds = [&PLAIN[..], &PLAIN, &STRUCTS].concat();
    for cpu in Cpu::ALL {
        let rare = ["windows_fastcall", "apple_aarch64"][cpu as usize % 2];
        let conventions = ["tail", "tail", "fast", "preserve_all", "system_v", rare];
        check(cpu, conventions, &kinds, false);
    }
}

#[test]
fn cranelifts_aarch64_functions_and_ours_call_each_other() {
    let conventions = [
        "tail",
        "tail",
        "tail",
        "system_v",
        "apple_aarch64",
        "preserve_all",
    ];
    for cpu in powerlift::Arch::Aarch64.cpus() {
        check(cpu, conventions, &PLAIN, true);
    }
}
