//! The traps of POWER's ELF V2 ABI. Where AAPCS64 has the same, it is tried too.
//!
//! `c_abi.rs` has the places of arguments and the callee's registers, and `debugging.rs` the back
//! chain and the unwind tables.

use crate::support::{assert_error, define};
use crate::toolchain::{LINKERS, Project, run_with_c};
use crate::{LINKED_CPUS, builder, emit, module};
use cranelift_codegen::ir::{AbiParam, types::I32};
use cranelift_module::{Linkage, Module};
use powerlift::object::ObjectModule;
use powerlift::{BareIntegers, Cpu};

fn list(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}

#[test]
fn printf_takes_a_plain_signature() {
    // Enough of each kind to overflow its registers. The slot shows a missing save area.
    let pairs = || 1..=15;
    let clif = format!(
        "function %print(i64) -> i64 system_v {{
            ss0 = explicit_slot 8
            fn0 = %printf(i64, {types}) -> i32 system_v
        block0(v0: i64):
            v100 = stack_addr.i64 ss0
            store v0, v100
            {values}
            v101 = call fn0(v0, {arguments})
            v102 = load.i64 v100
            return v102
        }}",
        types = list(pairs().map(|_| "i64, f64".into()), ", "),
        values = list(
            pairs().map(|n| format!("v{n} = iconst.i64 -{n}\nv2{n:02} = f64const 0x{n:x}.8p0")),
            "\n"
        ),
        arguments = list(pairs().map(|n| format!("v{n}, v2{n:02}")), ", "),
    );
    let format = "%ld %.1f ".repeat(15);
    let main = format!(
        "char *print(char *), text[] = \"{format}\"; int main(void) {{ return print(text) != text; }}"
    );
    let expected = list(pairs().map(|n| format!("-{n} {n}.5 ")), "");
    for cpu in LINKED_CPUS {
        assert_eq!(
            run_with_c(cpu, &emit(module(cpu), &clif), &main),
            expected,
            "{cpu}"
        );
    }
}

/// `narrow` passes its argument's low bits to `see` and returns them, extended as stated.
fn narrowing(ty: &str, extension: &str) -> String {
    format!(
        "function %narrow(i64) -> {ty} {extension} system_v {{
            fn0 = %see({ty} {extension}) system_v
        block0(v0: i64):
            v1 = ireduce.{ty} v0
            call fn0(v1)
            return v1
        }}"
    )
}

#[test]
fn narrow_integers_are_extended_to_64_bits() {
    // By these prototypes, C sees the whole register.
    let main = r#"#include <stdio.h>
        long narrow(long);
        void see(long value) { printf("%lx ", value); }
        int main(void) { see(narrow(0x1234567880008080)); }"#;
    let cases = [
        ("i8", "sext", BareIntegers::Refuse, -0x80_i64),
        ("i16", "uext", BareIntegers::Signed, 0x8080),
        ("i32", "sext", BareIntegers::Unsigned, -0x7fff_7f80),
        ("i32", "uext", BareIntegers::Refuse, 0x8000_8080),
        ("i32", "", BareIntegers::Signed, -0x7fff_7f80),
        ("i8", "", BareIntegers::Unsigned, 0x80),
    ];
    for (ty, extension, meaning, register) in cases {
        let mut builder = builder(Cpu::Power8);
        builder.bare_integers(meaning);
        let object = emit(ObjectModule::new(builder), &narrowing(ty, extension));
        assert_eq!(
            run_with_c(Cpu::Power8, &object, main),
            format!("{register:x} ").repeat(2)
        );
    }
}

#[test]
fn nothing_is_assumed_of_a_bare_incoming_integer() {
    let clif = "function %widen(i32, i8) -> i64 system_v {
            fn0 = %dirty() -> i16 system_v
        block0(v0: i32, v1: i8):
            v2 = call fn0()
            v3 = sextend.i64 v0
            v4 = uextend.i64 v1
            v5 = uextend.i64 v2
            v6 = iadd v3, v4
            v7 = iadd v6, v5
            return v7
        }";
    let main = r#"#include <stdio.h>
        long widen(long, long);
        long dirty(void) { return 0x7777777777770100; }
        int main(void) { printf("%ld", widen(0x55555555ffffffff, 0x6666666666666610)); }"#;
    for cpu in LINKED_CPUS {
        assert_eq!(
            run_with_c(cpu, &emit(module(cpu), clif), main),
            "271",
            "{cpu}"
        );
    }
}

#[test]
fn bare_integers_are_not_handed_to_foreign_code() {
    let returns = "function %local(i32) -> i32 system_v {
        block0(v0: i32):
            return v0
        }\n";
    let user = |body: &str| {
        format!(
            "function %user(i64, i32) system_v {{
                sig0 = (i64, i32) system_v
                fn0 = %import(i64, i32) system_v
                fn1 = %local(i32) -> i32 system_v
            block0(v0: i64, v1: i32):
                {body}
                return
            }}"
        )
    };
    let try_define = |cpu, linkage, clif: &str| {
        let mut module = module(cpu);
        let mut signature = module.make_signature();
        signature.params.push(AbiParam::new(I32));
        signature.returns.push(AbiParam::new(I32));
        module
            .declare_function("local", linkage, &signature)
            .unwrap();
        define(&mut module, clif)
    };
    let refused = [
        (Linkage::Local, user("call fn0(v0, v1)"), "`user`"),
        (
            Linkage::Local,
            user("call_indirect sig0, v0(v0, v1)"),
            "`user`",
        ),
        (
            Linkage::Local,
            user("v2 = func_addr.i64 fn1\nstore v2, v0"),
            "`local`",
        ),
        (Linkage::Hidden, returns.to_owned(), "`local`"),
        (Linkage::Export, returns.to_owned(), "`local`"),
    ];
    for (linkage, clif, function) in refused {
        assert_error(
            try_define(Cpu::Power9, linkage, &clif),
            &[function, "i32", "sext", "uext"],
        );
        try_define(Cpu::Generic, linkage, &clif).unwrap();
    }
    try_define(
        Cpu::Power9,
        Linkage::Local,
        &(returns.to_owned() + &user("v2 = call fn1(v1)")),
    )
    .unwrap();
    // An export's own callers are ours, even in a shared library.
    try_define(Cpu::Power9, Linkage::Export, &user("v2 = call fn1(v1)")).unwrap();
}

#[test]
fn r2_is_restored_after_every_call_that_leaves_the_module() {
    let clif = "function %load() -> i64 tail {
            gv0 = symbol %mine
        block0:
            v0 = symbol_value.i64 gv0
            v1 = load.i64 v0
            return v1
        }
        function %sum(i64, i64) -> i64 system_v {
            gv0 = symbol %mine
            sig0 = () -> i64 system_v
            fn0 = %theirs() -> i64 system_v
            fn1 = %jump_away() -> i64 tail
            fn2 = %jump_through(i64) -> i64 tail
            fn3 = %load() -> i64 tail
        block0(v0: i64, v1: i64):
            v2 = call fn0()
            v3 = call fn3()
            v4 = call_indirect sig0, v0()
            v5 = call fn3()
            v6 = call fn1()
            v7 = call fn3()
            v8 = call fn2(v1)
            v9 = symbol_value.i64 gv0
            v10 = load.i64 v9
            v11 = iadd v2, v3
            v12 = iadd v11, v4
            v13 = iadd v12, v5
            v14 = iadd v13, v6
            v15 = iadd v14, v7
            v16 = iadd v15, v8
            v17 = iadd v16, v10
            return v17
        }
        function %jump_away() -> i64 tail {
            fn0 = %landing() -> i64 tail
        block0:
            return_call fn0()
        }
        function %jump_through(i64) -> i64 tail {
            sig0 = () -> i64 tail
        block0(v0: i64):
            return_call_indirect sig0, v0()
        }";
    let landing = "function %landing() -> i64 tail {
            gv0 = symbol %other
        block0:
            v0 = symbol_value.i64 gv0
            v1 = load.i64 v0
            return v1
        }";
    let main = r#"#include <stdio.h>
        long mine = 1, sum(void *, void *), theirs(void), landing(void);
        int main(void) { printf("%ld", sum(theirs, landing)); }"#;
    let library =
        "long other = 100; static volatile long ten = 10; long theirs(void) { return ten; }";
    for cpu in LINKED_CPUS {
        // The library has a TOC, whether or not the program keeps one.
        let project = Project::new(cpu);
        project.add("landing.o", emit(module(cpu.arch().default_cpu()), landing));
        project.add("code.o", emit(module(cpu), clif));
        project.add("library.c", library).add("main.c", main);
        for linker in LINKERS {
            project.gcc(&format!(
                "{linker} -shared -fPIC library.c landing.o -o libother.so"
            ));
            project.gcc(&format!("{linker} main.c code.o -L. -lother"));
            assert_eq!(project.run(), "224", "{cpu} {linker}");
        }
    }
}
