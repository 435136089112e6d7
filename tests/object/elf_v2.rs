//! The traps of POWER's ELF V2 ABI. Where AAPCS64 has the same, it is tried too.
//!
//! `debugging.rs` has the back chain and the unwind tables.

use crate::support::{assert_error, define};
use crate::toolchain::{LINKERS, Project, run_with_c};
use crate::{LINKED_CPUS, builder, emit, module};
use cranelift_codegen::ir::{AbiParam, types::I32};
use cranelift_module::{Linkage, Module};
use powerlift::object::ObjectModule;
use powerlift::{Arch, BareIntegers, Cpu};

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

/// A type in CLIF and in C, and its size.
type Argument = (&'static str, &'static str, usize);

const BYTE: Argument = ("i8 sext", "signed char", 1);
const WORD: Argument = ("i32 uext", "unsigned", 4);
const LONG: Argument = ("i64", "long", 8);
const WIDE: Argument = ("i128", "__int128", 16);
const FLOAT: Argument = ("f32", "float", 4);
const DOUBLE: Argument = ("f64", "double", 8);
const VECTOR: Argument = ("i32x4", "lanes", 16);

/// C calls `ours`, which stores its arguments and passes them on to `theirs`, which does likewise.
fn pass_both_ways(arguments: &[Argument]) {
    let each = |item: &dyn Fn(usize, Argument) -> String, separator| {
        list(
            arguments
                .iter()
                .enumerate()
                .map(|(n, argument)| item(n, *argument)),
            separator,
        )
    };
    let clif = format!(
        "function %ours({types}) system_v {{
            gv0 = symbol %seen_by_us
            fn0 = %theirs({types}) system_v
        block0({parameters}):
            v100 = symbol_value.i64 gv0
            {stores}
            call fn0({values})
            return
        }}",
        types = each(&|_, (ty, ..)| ty.into(), ", "),
        parameters = each(
            &|n, (ty, ..)| format!("v{n}: {}", ty.split(' ').next().unwrap()),
            ", "
        ),
        stores = each(&|n, _| format!("store v{n}, v100+{}", 16 * n), "\n"),
        values = each(&|n, _| format!("v{n}"), ", "),
    );
    let main = format!(
        r#"#include <stdio.h>
        typedef int lanes __attribute__((vector_size(16)));
        _Alignas(16) char sent[32][16], seen_by_us[32][16], seen_by_them[32][16];
        void ours({parameters});
        void theirs({parameters}) {{ {copies} }}
        int main(void) {{
            for (int i = 0; i < sizeof sent; i++) sent[i / 16][i % 16] = (i * 5 + 1) % 113;
            ours({loads});
            {checks}
        }}"#,
        parameters = each(&|n, (_, ty, _)| format!("{ty} v{n}"), ", "),
        copies = each(
            &|n, (.., size)| format!("__builtin_memcpy(seen_by_them[{n}], &v{n}, {size});"),
            ""
        ),
        loads = each(&|n, (_, ty, _)| format!("*({ty} *)sent[{n}]"), ", "),
        checks = each(
            &|n, (.., size)| {
                let same = |array| format!("!__builtin_memcmp(sent[{n}], {array}[{n}], {size})");
                format!(
                    r#"printf("%d%d ", {}, {});"#,
                    same("seen_by_us"),
                    same("seen_by_them")
                )
            },
            ""
        ),
    );
    for cpu in [Cpu::Power8, Cpu::Generic] {
        let project = Project::new(cpu);
        project
            .add("code.o", emit(module(cpu), &clif))
            .add("main.c", &main);
        project.gcc("-fno-strict-aliasing -c main.c -o gcc.o");
        project.clang("-fno-strict-aliasing -c main.c -o clang.o");
        for compiler in ["gcc", "clang"] {
            let printed = project.gcc(&format!("-static {compiler}.o code.o")).run();
            assert_eq!(
                printed,
                "11 ".repeat(arguments.len()),
                "{cpu} with {compiler}: {arguments:?}"
            );
        }
    }
}

#[test]
fn floats_use_up_slots_and_overflow_into_them() {
    pass_both_ways(&[[DOUBLE, FLOAT]; 8].concat());
    pass_both_ways(&[[FLOAT, LONG, DOUBLE, BYTE, DOUBLE, FLOAT, WORD]; 4].concat());
}

#[test]
fn vectors_align_to_an_even_slot_and_i128_does_not() {
    pass_both_ways(&[
        LONG, WIDE, VECTOR, LONG, WIDE, WORD, WIDE, VECTOR, BYTE, DOUBLE,
    ]);
    pass_both_ways(&[[LONG, VECTOR]; 14].concat());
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

/// `busy` keeps 30 values of each kind across a call of `clobber`, and stores them back one place on.
fn busy_function() -> String {
    let values = || (0..90).map(|n| (n + 1, ["i64", "f64", "i32x4"][n % 3], 16 * n));
    format!(
        "function %busy(i64) system_v {{
            fn0 = %clobber() system_v
        block0(v0: i64):
            {loads}
            call fn0()
            {stores}
            return
        }}",
        loads = list(
            values().map(|(v, ty, at)| format!("v{v} = load.{ty} v0+{at}")),
            "\n"
        ),
        stores = list(
            values().map(|(v, _, at)| format!("store v{v}, v0+{}", at + 1440)),
            "\n"
        ),
    )
}

#[test]
fn callee_saved_registers_survive_and_no_others_are_trusted() {
    for cpu in Arch::Ppc64.cpus() {
        let project = Project::new(cpu);
        project.add("code.o", emit(module(cpu), &busy_function()));
        project.add("canaries.S", include_str!("canaries.S"));
        project.add("main.c", include_str!("canaries.c"));
        let printed = project.gcc("-static main.c canaries.S code.o").run();
        assert_eq!(printed, "0 registers and 0 values differ", "{cpu}");
    }
}

#[test]
fn a_struct_argument_leaves_the_floats_before_it_alone() {
    let clif = "function %ours(f64, f32, i64 sarg(200), i64) -> f64 system_v {
            fn0 = %theirs(f32, f64, i64, i64 sarg(200)) -> f64 system_v
        block0(v0: f64, v1: f32, v2: i64, v3: i64):
            v4 = call fn0(v1, v0, v3, v2)
            return v4
        }";
    let main = r#"#include <stdio.h>
        struct big { long words[25]; };
        double ours(double, float, struct big, long);
        double theirs(float a, double b, long c, struct big big) {
            long sum = 0;
            for (int i = 0; i < 25; i++) sum += (i + 1) * big.words[i];
            printf("%.2f %.2f %ld %ld ", a, b, c, sum);
            return a + b;
        }
        int main(void) {
            struct big big;
            for (int i = 0; i < 25; i++) big.words[i] = i + 1;
            printf("%.2f", ours(1.25, 2.5f, big, 7));
        }"#;
    for cpu in Arch::Ppc64.cpus() {
        assert_eq!(
            run_with_c(cpu, &emit(module(cpu), clif), main),
            "2.50 1.25 7 5525 3.75",
            "{cpu}"
        );
    }
}
