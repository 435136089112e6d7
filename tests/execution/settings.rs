//! Each of Cranelift's settings changes the code, is refused, or is known to need neither.

use crate::{MEMORY, call, compile, try_compile, words};
use cranelift_codegen::isa::aarch64;
use cranelift_codegen::settings;
use powerlift::{Arch, Cpu};
use powerlift_runner::{Program, Runner};
use std::collections::BTreeSet;

/// Has something for each setting to change. `%f(MEMORY, n)` is `3 * n + 2` for n up to 1.
const SAMPLE: &str = "
    function %f(i64, i64) -> i64 system_v {
        ss0 = explicit_slot 20000
        sig0 = (i64) -> i64 tail
        fn0 = %triple sig0
    block0(v0: i64, v1: i64):
        v2 = stack_addr.i64 ss0
        store v1, v2
        v3 = load.i64 v2
        v4 = func_addr.i64 fn0
        v5 = call_indirect sig0, v4(v3)
        v6 = ireduce.i32 v1
        br_table v6, block2, [block1, block1, block3]
    block1:
        v7 = fcvt_from_sint.f64 v5
        v8 = f64const 0x1.0p1
        v9 = fadd v7, v8
        v10 = fcvt_to_sint.i64 v9
        v11 = icmp.i64 ult v1, v0
        v12 = select_spectre_guard v11, v10, v0
        return v12
    block2:
        trap user1
    block3:
        return v0
    }
    function %triple(i64) -> i64 tail {
        sig0 = (i64, i64) -> i64 tail
        fn0 = %add sig0
    block0(v0: i64):
        v1 = iadd v0, v0
        v2 = func_addr.i64 fn0
        return_call_indirect sig0, v2(v0, v1)
    }
    function %add(i64, i64) -> i64 tail {
    block0(v0: i64, v1: i64):
        v2 = iadd v0, v1
        v3 = bnot v2
        v4 = bnot v3
        v5 = isub v4, v0
        v6 = iadd v5, v0
        return v6
    }";

/// The last setting of each entry changes what the others give.
const CHANGE_CODE: [&str; 8] = [
    "opt_level=speed",
    "enable_nan_canonicalization",
    "unwind_info=false",
    "preserve_frame_pointers",
    "enable_probestack",
    "enable_probestack probestack_size_log2=13",
    "bb_padding_log2_minus_one=6",
    "log2_min_function_alignment=12",
];

const CHANGE_AARCH64_CODE: [&str; 6] = [
    "use_bti",
    "use_csdb",
    "sign_return_address",
    "use_bti sign_return_address",
    "sign_return_address sign_return_address_all",
    "sign_return_address sign_return_address_with_bkey",
];

const REFUSED: [&str; 9] = [
    "libcall_call_conv=fast",
    "tls_model=macho",
    "tls_model=coff",
    "stack_switch_model=basic",
    "machine_code_cfg_info",
    "enable_compact_unwind_abi",
    "enable_probestack probestack_size_log2=2",
    "log2_min_function_alignment=17",
    "bb_padding_log2_minus_one=26",
];

/// `docs/targets.md` says why each of these has nothing to change.
const CHANGE_NOTHING: [&str; 10] = [
    "regalloc_checker",
    "regalloc_verbose_logs",
    "regalloc_algorithm=single_pass",
    "enable_verifier=false",
    "use_colocated_libcalls",
    "enable_llvm_abi_extensions",
    "enable_probestack probestack_strategy=inline",
    "enable_heap_access_spectre_mitigation=false",
    "enable_table_access_spectre_mitigation=false",
    "enable_incremental_compilation_cache_checks",
];

/// These belong to the mid-end, to objects or to a CPU's features, or have a test below.
const TESTED_APART: [&str; 10] = [
    "enable_alias_analysis",
    "enable_licm",
    "is_pic",
    "has_lse",
    "has_pauth",
    "has_fp16",
    "has_dotprod",
    "has_i8mm",
    "enable_pinned_reg",
    "enable_multi_ret_implicit_sret",
];

/// The other settings of an entry, and the name of its last.
fn split(entry: &str) -> (&str, &str) {
    let (others, last) = entry.rsplit_once(' ').unwrap_or(("", entry));
    (others, last.split('=').next().unwrap())
}

/// Runs the sample with and without the entry's last setting, and says whether the output differs.
fn changes_output(runner: &mut Runner, cpu: Cpu, entry: &str) -> bool {
    let [with, without] = [entry, split(entry).0].map(|settings| {
        let program = compile(SAMPLE, cpu, settings);
        assert_eq!(call(runner, &program, "f", &[MEMORY, 1]), 5, "{settings}");
        format!("{:?}", [0, 1, 2].map(|index| program.compiled(index)))
    });
    with != without
}

#[test]
fn every_setting_is_accounted_for() {
    let lists = [
        &CHANGE_CODE[..],
        &CHANGE_AARCH64_CODE,
        &REFUSED,
        &CHANGE_NOTHING,
        &TESTED_APART,
    ];
    let listed: BTreeSet<_> = lists.concat().into_iter().map(|e| split(e).1).collect();
    let all = (settings::builder().iter()).chain(aarch64::settings::builder().iter());
    assert_eq!(listed, all.map(|setting| setting.name).collect());
}

#[test]
fn settings_change_the_code_or_leave_it_as_documented() {
    for cpu in Cpu::ALL {
        let runner = &mut Runner::new(cpu).unwrap();
        let own = CHANGE_AARCH64_CODE.into_iter();
        let own = own.filter(|_| cpu.arch() == Arch::Aarch64);
        for entry in CHANGE_CODE.into_iter().chain(own) {
            assert!(changes_output(runner, cpu, entry), "{cpu}: {entry}");
        }
        for entry in CHANGE_NOTHING {
            assert!(!changes_output(runner, cpu, entry), "{cpu}: {entry}");
        }
    }
}

#[test]
fn the_rest_are_refused_by_name() {
    for cpu in Arch::ALL.map(Arch::default_cpu) {
        for entry in REFUSED {
            let error = try_compile(SAMPLE, cpu, entry).err().expect(entry);
            assert!(error.to_string().contains(split(entry).1), "{error}");
        }
    }
}

/// Compiles `clif` for each CPU with `setting`, and expects an error that names it otherwise.
fn with_required(setting: &str, clif: &str, test: impl Fn(&mut Runner, &Program)) {
    for cpu in Cpu::ALL {
        test(&mut Runner::new(cpu).unwrap(), &compile(clif, cpu, setting));
        let without = try_compile(clif, cpu, "enable_verifier=false").unwrap();
        assert!(without.errors()[0].message.contains(setting));
    }
}

#[test]
fn the_pinned_register_survives_a_callee_that_needs_every_other() {
    let loads = crate::lines(1..41, |n| format!("v{n} = load.i64 v0+{}", 8 * n));
    let stores = crate::lines(1..41, |n| format!("store v{n}, v0+{}", 8 * n + 8));
    let clif = format!(
        "set enable_pinned_reg
        function %f(i64, i64) -> i64 {{
            fn0 = %busy(i64) -> i64
        block0(v0: i64, v1: i64):
            v2 = get_pinned_reg.i64
            set_pinned_reg v1
            v3 = call fn0(v0)
            v4 = get_pinned_reg.i64
            set_pinned_reg v2
            v5 = iadd v3, v4
            return v5
        }}
        function %busy(i64) -> i64 {{
        block0(v0: i64):
            {loads}
            v50 = get_pinned_reg.i64
            v51 = iadd v50, v50
            set_pinned_reg v51
            {stores}
            return v50
        }}"
    );
    with_required("enable_pinned_reg", &clif, |runner, program| {
        assert_eq!(call(runner, program, "f", &[MEMORY, 1000]), 3000);
    });
}

#[test]
fn results_beyond_the_registers_need_their_setting() {
    let (types, values) = (["i64"; 10].join(", "), ["v0"; 9].join(", "));
    let clif = format!(
        "function %many(i64, i64) -> {types} {{
        block0(v0: i64, v1: i64):
            return {values}, v1
        }}
        function %last(i64, i64) -> i64 {{
            fn0 = %many(i64, i64) -> {types}
        block0(v0: i64, v1: i64):
            v2, v3, v4, v5, v6, v7, v8, v9, v10, v11 = call fn0(v0, v1)
            v12 = isub v11, v10
            return v12
        }}"
    );
    with_required(
        "enable_multi_ret_implicit_sret",
        &clif,
        |runner, program| {
            assert_eq!(call(runner, program, "last", &[3, 10]), 7);
        },
    );
}

#[test]
fn nans_are_canonical_on_request() {
    let clif = "function %f(i64) -> i64 {
        block0(v0: i64):
            v1 = bitcast.f64 v0
            v2 = fadd v1, v1
            v3 = bitcast.i64 v2
            return v3
        }";
    for cpu in Cpu::ALL {
        let runner = &mut Runner::new(cpu).unwrap();
        for level in ["none", "speed"] {
            let settings = format!("opt_level={level} enable_nan_canonicalization");
            let result = call(runner, &compile(clif, cpu, &settings), "f", &[-5]);
            assert_eq!(result, 0x7ff8 << 48, "{cpu} at {level}");
        }
    }
}

/// Both architectures keep the caller's frame pointer where the callee's points.
#[test]
fn frame_pointers_form_a_chain() {
    let clif = "set preserve_frame_pointers
        function %outer() -> i64 {
            fn0 = %inner() -> i64
        block0:
            v0 = get_frame_pointer.i64
            v1 = call fn0()
            v2 = isub v0, v1
            return v2
        }
        function %inner() -> i64 {
            ss0 = explicit_slot 70000
        block0:
            v0 = get_frame_pointer.i64
            v1 = load.i64 v0
            return v1
        }";
    for cpu in Cpu::ALL {
        let program = compile(clif, cpu, "preserve_frame_pointers");
        assert_eq!(
            call(&mut Runner::new(cpu).unwrap(), &program, "outer", &[]),
            0
        );
    }
}

#[test]
fn a_signed_return_address_is_checked_and_is_read_without_its_signature() {
    let clif = "set preserve_frame_pointers
        function %read() -> i64 {
        block0:
            v0 = get_return_address.i64
            v1 = iconst.i64 48
            v2 = ushr v0, v1
            return v2
        }";
    let runner = &mut Runner::new(Cpu::NeoverseV2).unwrap();
    for (key, check) in [
        ("", 0xd503_23bf),
        ("sign_return_address_with_bkey", 0xd503_23ff),
    ] {
        let settings = format!("preserve_frame_pointers sign_return_address {key}");
        let program = compile(clif, Cpu::NeoverseV2, &settings);
        assert_eq!(call(runner, &program, "read", &[]), 0);
        assert!(words(&program, 0).contains(&check));
    }
}
