//! Exceptions, stack maps and patchable calls, used by the runtime of `walker.h`.

use crate::support::declare;
use crate::toolchain::Project;
use crate::{builder_for, flags};
use cranelift_codegen::settings::Configurable;
use powerlift::object::ObjectModule;
use powerlift::{CallSite, CompiledFunction, Handler};
use powerlift_runner::{Source, defined_name};

/// A call site, as an initialiser of `struct site`.
fn describe(name: &str, code: &CompiledFunction, site: &CallSite) -> String {
    let indices = |range: &std::ops::Range<u32>| range.start as usize..range.end as usize;
    let handlers = code.handlers[indices(&site.handlers)].iter();
    let handlers = handlers.map(|handler| match handler {
        Handler::Tag(tag, offset) => format!("{{TAG, {offset}, {}}},", tag.as_u32()),
        Handler::Default(offset) => format!("{{DEFAULT, {offset}}},"),
        Handler::Context(offset) => format!("{{CONTEXT, {offset}}},"),
    });
    let references = code.stack_maps[indices(&site.stack_map)].iter();
    let references = references.map(|entry| format!("{{REFERENCE, {}}},", entry.sp_offset));
    let patch = (site.patchable.iter()).map(|r| format!("{{PATCH, {}, {}}},", r.start, r.end));
    let entries: String = handlers.chain(references).chain(patch).collect();
    let (offset, size) = (site.return_offset, code.frame_size);
    format!("{{{name}, {offset}, {size}, {{{entries}}}}},\n")
}

/// `main` must print `expected`. It sees each function as taking and returning `long`s.
fn assert_prints(clif: &str, main: &str, expected: &str) {
    let functions = Source::parse(clif.as_bytes()).unwrap().functions;
    for cpu in crate::LINKED_CPUS {
        for level in ["none", "speed"] {
            let mut flags = flags(false);
            flags.set("opt_level", level).unwrap();
            let mut module = ObjectModule::new(builder_for(cpu, flags));
            let (mut source, mut sites) = (String::from("#include \"walker.h\"\n"), String::new());
            for ((id, mut ctx), function) in declare(&mut module, clif).into_iter().zip(&functions)
            {
                let name = defined_name(function);
                let code = module.define_and_inspect(id, &mut ctx).unwrap();
                source += &format!("long {name}(long, long);\n");
                sites.extend(code.call_sites.iter().map(|s| describe(&name, code, s)));
            }
            source += &format!("const struct site sites[] = {{{sites} {{0}}}};\n{main}");
            let project = Project::with_canaries(cpu);
            project.add("walker.h", include_str!("walker.h"));
            project.add("code.o", module.finish().emit().unwrap());
            let printed = project.add("main.c", source).run_with_canaries();
            assert_eq!(printed, expected, "{cpu} at {level}");
        }
    }
}

/// Makes 24 integers and 24 floats from the i64 `v0` where `$KEEP` stands, and at `$SUM` adds them up
/// in `v599`, to `1200 * v0`. They come from memory, so the mid-end cannot make them again.
fn with_live_values(clif: &str) -> String {
    let (mut keep, mut sum) = (String::from("v99 = stack_addr.i64 ss9\n"), String::new());
    for n in 1..=24 {
        keep += &format!(
            "v1{n:02} = iconst.i64 {n}
            v2{n:02} = imul v0, v1{n:02}
            store v2{n:02}, v99
            call fn9()
            v3{n:02} = load.i64 v99
            v6{n:02} = fcvt_from_sint.f64 v3{n:02}
            v7{n:02} = fadd v6{n:02}, v6{n:02}
            v4{n:02} = fadd v7{n:02}, v6{n:02}\n"
        );
        sum += &format!(
            "v8{n:02} = fcvt_to_sint.i64 v4{n:02}
            v9{n:02} = iadd.i64 v3{n:02}, v8{n:02}
            v5{n:02} = iadd v5{:02}, v9{n:02}\n",
            n - 1
        );
    }
    let declarations = "ss9 = explicit_slot 8\nfn9 = %clobber() system_v";
    (clif.replace("$KEEP", &keep).replace("$NEEDS", declarations))
        .replace("$SUM", &format!("v500 = iconst.i64 0\n{sum}v599 -> v524"))
}

const TEN: &str = "i64, i64, i64, i64, i64, i64, i64, i64, i64, i64";

#[test]
fn a_throw_reaches_its_handler_with_payloads_and_live_values() {
    let clif = format!(
        "function %catcher(i64, i64) -> i64 system_v {{
            sig0 = ({TEN}) -> i64 tail
            $NEEDS
            fn0 = %rethrower sig0
        block0(v0: i64, v1: i64):
            $KEEP
            v2 = iconst.i64 77
            try_call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0, v1), sig0, block1(ret0), [
                context v2, tag1: block2(v2, exn0, exn1),
                context v0, tag1: block2(v0, exn0, exn1), tag2: block2(v1, exn1, exn0),
                default: block3
            ]
        block1(v3: i64):
            $SUM
            v4 = iadd v599, v3
            return v4
        block2(v5: i64, v6: i64, v7: i64):
            call fn9()
            v8 = iconst.i64 100
            v9 = imul v5, v8
            v10 = iadd v9, v6
            v11 = imul v10, v8
            v12 = iadd v11, v7
            v13 = imul v12, v8
            v14 = imul v13, v8
            jump block1(v14)
        block3:
            v15 = f64const 0x1.23456789p0
            v16 = fcvt_to_sint.i64 v15
            jump block1(v16)
        }}
        function %rethrower({TEN}) -> i64 tail {{
            sig0 = (i64, i64) -> i64 tail
            $NEEDS
            fn0 = %grower sig0
            fn1 = %throw(i64, i64, i64) system_v
        block0(v0: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64, v6: i64, v7: i64, v8: i64, v9: i64):
            $KEEP
            v10 = func_addr.i64 fn0
            try_call_indirect v10(v8, v9), sig0, block1(ret0), [tag3: block2(exn0, exn1)]
        block1(v11: i64):
            return v11
        block2(v12: i64, v13: i64):
            $SUM
            v14 = iconst.i64 2
            v15 = iconst.i64 1200
            v16 = udiv v599, v15
            v17 = iadd v13, v16
            call fn1(v14, v12, v17)
            trap user1
        }}
        function %grower(i64, i64) -> i64 tail {{
            fn0 = %thrower({TEN}) -> i64 tail
        block0(v0: i64, v1: i64):
            return_call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0, v1)
        }}
        function %thrower({TEN}) -> i64 tail {{
            $NEEDS
            fn0 = %throw(i64, i64, i64) system_v
        block0(v10: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64, v6: i64, v7: i64, v8: i64, v9: i64):
            v0 = bnot v10
            $KEEP
            brif v9, block1, block2
        block1:
            v11 = iconst.i64 42
            call fn0(v9, v8, v11)
            jump block2
        block2:
            $SUM
            return v599
        }}
        function %direct(i64, i64) -> i64 system_v {{
            sig0 = (i64, i64, i64) system_v
            $NEEDS
            fn0 = %throw sig0
        block0(v0: i64, v1: i64):
            $KEEP
            try_call fn0(v1, v0, v1), sig0, block1, [default: block2(exn1)]
        block1:
            trap user1
        block2(v2: i64):
            $SUM
            v3 = iadd v599, v2
            return v3
        }}"
    );
    let main = r#"int main(void) {
        for (long tag = 0; tag < 5; tag++) {
            printf("%ld ", GUARDED(catcher)(5, tag));
            CHECK_CANARIES("catcher");
        }
        printf("%ld", GUARDED(direct)(5, 9));
        CHECK_CANARIES("direct");
    }"#;
    let expected = "-1200 505426000 242056000 347056000 6001 6009";
    assert_prints(&with_live_values(&clif), main, expected);
}

/// Each of `n` frames holds two references, and calls the collector before and within the next.
#[test]
fn a_collector_rewrites_every_mapped_reference() {
    let clif = format!(
        "function %start(i64, i64) -> i64 system_v {{
            fn0 = %hold({TEN}) -> i64 tail
        block0(v0: i64, v1: i64):
            v2 = call fn0(v1, v1, v1, v1, v1, v1, v1, v1, v1, v0)
            return v2
        }}
        function %hold({TEN}) -> i64 tail {{
            ss0 = explicit_slot 8, align = 8
            ss1 = explicit_slot 40000, align = 16
            sig0 = ({TEN}) -> i64 tail
            $NEEDS
            fn0 = %hold sig0
            fn1 = %collect() system_v
            fn2 = %calloc(i64, i64) -> i64 system_v
        block0(v0: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64, v6: i64, v7: i64, v8: i64, v9: i64):
            brif v9, block1, block3
        block1:
            $KEEP
            v10 = iconst.i64 8
            v11 = call fn2(v10, v10)
            v12 = call fn2(v10, v10)
            v13 = stack_addr.i64 ss0
            v14 = stack_addr.i64 ss1+39992
            store v11, v13
            store v12, v14
            call fn1(), stack_map=[i64 @ ss0+0]
            v15 = iconst.i64 -1
            v16 = iadd.i64 v9, v15
            try_call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0, v16), sig0, block2(ret0), [], stack_map=[i64 @ ss0+0, i64 @ ss1+39992]
        block2(v17: i64):
            v18 = load.i64 v13
            v19 = load.i64 v14
            v20 = load.i64 v18
            v21 = load.i64 v19
            $SUM
            v22 = iadd v20, v21
            v23 = iadd v22, v17
            v24 = iadd v23, v599
            return v24
        block3:
            return v9
        }}"
    );
    // The frame at depth d of 5 sees its first object move 6 - d times, and its second 5 - d times.
    let main =
        r#"int main(void) { printf("%ld", GUARDED(start)(5, 1)); CHECK_CANARIES("start"); }"#;
    assert_prints(&with_live_values(&clif), main, "6025");
}

#[test]
fn patchable_calls_can_be_taken_out() {
    for convention in ["preserve_all", "system_v", "tail"] {
        let clif = format!(
            "function %caller(i64, i64) -> i64 system_v {{
                $NEEDS
                fn0 = colocated patchable %hook({TEN}) {convention}
            block0(v0: i64, v1: i64):
                $KEEP
                call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0, v1)
                call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0, v1)
                $SUM
                return v599
            }}
            function %hook({TEN}) {convention} {{
                fn0 = %clobber() system_v
            block0(v0: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64, v6: i64, v7: i64, v8: i64, v9: i64):
                call fn0()
                v10 = load.i64 v9
                v11 = iadd v10, v8
                store v11, v9
                return
            }}"
        );
        let main = r#"int main(void) {
            for (int round = 0; round < 2; round++, patch_out()) {
                long total = 0, result = GUARDED(caller)(3, (long)&total);
                CHECK_CANARIES("caller");
                printf("%ld %ld ", result, total);
            }
        }"#;
        assert_prints(&with_live_values(&clif), main, "3600 6 3600 0 ");
    }
}
