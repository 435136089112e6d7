//! Every kind of symbol, linker and program.

#[expect(dead_code, reason = "the example's `main`")]
#[path = "../../examples/greeting.rs"]
mod greeting;

use crate::support::{constant, define, successor};
use crate::toolchain::{LINKERS, Project, run_with_c};
use crate::{LINKED_CPUS, builder, builder_with, emit, module};
use cranelift_codegen::ir::{AbiParam, types::I64};
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module};
use powerlift::object::{ObjectBuilder, ObjectModule};
use powerlift::{Arch, Cpu};

const PRINTED: &str = "\
64 3.14 77 2137 32.0 64 0
counter 2137
same addresses 1 1
thread locals 682 340
";

fn declare_function(
    module: &mut ObjectModule,
    name: &str,
    linkage: Linkage,
    params: usize,
) -> FuncId {
    let mut signature = module.make_signature();
    signature.params = vec![AbiParam::new(I64); params];
    signature.returns = vec![AbiParam::new(I64)];
    module.declare_function(name, linkage, &signature).unwrap()
}

fn add_data(
    module: &mut ObjectModule,
    (name, linkage, writable, tls): (&str, Linkage, bool, bool),
    describe: impl FnOnce(&ObjectModule, &mut DataDescription),
) -> DataId {
    let id = module.declare_data(name, linkage, writable, tls).unwrap();
    let mut data = DataDescription::new();
    describe(module, &mut data);
    module.define_data(id, &data).unwrap();
    id
}

fn library(builder: ObjectBuilder) -> Vec<u8> {
    use Linkage::*;
    let mut module = ObjectModule::new(builder);
    let private = declare_function(&mut module, "private", Local, 1);
    declare_function(&mut module, "hidden", Hidden, 1);
    declare_function(&mut module, "replaceable", Preemptible, 0);
    declare_function(&mut module, "absent", Preemptible, 1);
    let word = |value: i64| {
        move |_: &ObjectModule, data: &mut DataDescription| data.define(value.to_le_bytes().into())
    };
    add_data(&mut module, ("format", Local, false, false), |_, data| {
        data.define(Box::new(*b"%ld %.2f %ld %ld %.1f %ld %ld\n\0\0"));
    });
    add_data(&mut module, ("zeros", Hidden, true, false), |_, data| {
        data.define_zeroinit(4096)
    });
    let counter = add_data(&mut module, ("counter", Export, true, false), word(100));
    add_data(&mut module, ("own_tls", Export, true, true), word(40));
    add_data(&mut module, ("blank_tls", Local, true, true), |_, data| {
        data.define_zeroinit(8)
    });
    add_data(
        &mut module,
        ("table", Export, false, false),
        |module, data| {
            data.define_zeroinit(16);
            let function = module.declare_func_in_data(private, data);
            data.write_function_addr(0, function);
            let object = module.declare_data_in_data(counter, data);
            data.write_data_addr(8, object, 8);
        },
    );
    emit(module, include_str!("library.clif"))
}

fn link_in_every_way(cpu: Cpu) {
    let mut in_sections = builder(cpu);
    in_sections
        .per_function_section(true)
        .per_data_object_section(true);
    let project = Project::new(cpu);
    project.add("program.c", include_str!("program.c"));
    project.add("fixed.o", library(builder_with(cpu, false)));
    project.add("pic.o", library(builder(cpu)));
    project.add("sections.o", library(in_sections));
    project
        .gcc("-c -fPIE program.c -o pie.o")
        .gcc("-c -fno-PIE program.c -o plain.o");
    for linker in LINKERS {
        project.gcc(&format!("{linker} -shared -z text pic.o -o libcode.so"));
        for program in [
            "-static plain.o fixed.o",
            "-no-pie plain.o fixed.o",
            "-pie -z text pie.o pic.o",
            "-pie -z text pie.o sections.o -Wl,--gc-sections",
            "-pie pie.o -L. -lcode",
            "-no-pie plain.o -L. -lcode",
        ] {
            let printed = project.gcc(&format!("{linker} {program}")).run();
            assert_eq!(printed, PRINTED, "{linker} {program}");
        }
    }
}

#[test]
fn power8_links_in_every_way() {
    link_in_every_way(Cpu::Power8);
}

#[test]
fn power9_links_in_every_way() {
    link_in_every_way(Cpu::Power9);
}

#[test]
fn power10_links_in_every_way() {
    link_in_every_way(Cpu::Power10);
}

#[test]
fn aarch64_links_in_every_way() {
    link_in_every_way(Cpu::Generic);
}

/// A function that adds the C variable `step` to what `callee` returns, loading it after the call.
fn stepper(name: &str, callee: &str) -> String {
    format!(
        "function %{name}() -> i64 system_v {{
            gv0 = symbol %step
            fn0 = %{callee}() -> i64 system_v
        block0:
            v0 = call fn0()
            v1 = symbol_value.i64 gv0
            v2 = load.i64 v1
            v3 = iadd v0, v2
            return v3
        }}\n"
    )
}

const PRINT_TOP: &str = r#"#include <stdio.h>
    long step = 10, top(void);
    long bottom(void) { return step / 10; }
    int main(void) { printf("%ld", top()); }"#;

#[test]
fn objects_for_different_power_cpus_call_each_other() {
    let project = Project::new(Cpu::Power10);
    let chain = ["top", "second", "third", "fourth", "bottom"];
    let cpus = [Cpu::Power8, Cpu::Power10, Cpu::Power9, Cpu::Power10];
    for (pair, cpu) in chain.windows(2).zip(cpus) {
        project.add(
            &format!("{}.o", pair[0]),
            emit(module(cpu), &stepper(pair[0], pair[1])),
        );
    }
    project.add("main.c", PRINT_TOP);
    for linker in LINKERS {
        project.gcc(&format!(
            "{linker} -mcpu=power8 main.c top.o second.o third.o fourth.o"
        ));
        assert_eq!(project.run(), "41", "{linker}");
    }
}

#[test]
fn a_call_crosses_more_than_128_mib() {
    for cpu in LINKED_CPUS {
        let mut module = module(cpu);
        declare_function(&mut module, "far", Linkage::Local, 0);
        declare_function(&mut module, "near", Linkage::Local, 0);
        define(
            &mut module,
            &(stepper("top", "far") + &stepper("near", "bottom")),
        )
        .unwrap();
        for index in 0..17 {
            let filler =
                declare_function(&mut module, &format!("filler{index}"), Linkage::Local, 0);
            (module.define_function_bytes(filler, 4, &vec![0; 8 << 20], &[])).unwrap();
        }
        let project = Project::new(cpu);
        project
            .add("code.o", emit(module, &stepper("far", "near")))
            .add("main.c", PRINT_TOP);
        for linker in LINKERS {
            assert_eq!(
                project.gcc(&format!("{linker} main.c code.o")).run(),
                "31",
                "{cpu} {linker}"
            );
        }
    }
}

#[test]
fn used_data_survives_garbage_collection() {
    for arch in Arch::ALL {
        let mut builder = builder(arch.default_cpu());
        builder.per_data_object_section(true);
        let mut module = ObjectModule::new(builder);
        for (name, used) in [("keep-me-please", true), ("drop-me-please", false)] {
            let id = module.declare_anonymous_data(false, false).unwrap();
            let mut data = DataDescription::new();
            data.define(name.as_bytes().into());
            data.set_used(used);
            module.define_data(id, &data).unwrap();
        }
        let project = Project::new(arch.default_cpu());
        project
            .add("code.o", emit(module, &successor("top", "bottom")))
            .add("main.c", PRINT_TOP);
        for linker in LINKERS {
            project.gcc(&format!("{linker} -Wl,--gc-sections main.c code.o"));
            let program = std::fs::read(project.path("a.out")).unwrap();
            let holds = |text: &str| String::from_utf8_lossy(&program).contains(text);
            assert!(
                holds("keep-me-please") && !holds("drop-me-please"),
                "{arch} {linker}"
            );
        }
    }
}

#[test]
fn a_module_can_define_a_library_call_itself() {
    let clif = "function %top() -> i64 system_v {
            fn0 = %CeilF64() -> i64 system_v
        block0:
            v0 = call fn0()
            return v0
        }";
    let mut module = module(Cpu::Generic);
    define(&mut module, clif).unwrap();
    declare_function(&mut module, "ceil", Linkage::Local, 0);
    let object = emit(module, &constant("ceil", 9));
    assert_eq!(run_with_c(Cpu::Generic, &object, PRINT_TOP), "9");
}

#[test]
fn the_example_greets() {
    for arch in Arch::ALL {
        let object = greeting::build(arch.triple()).unwrap();
        let printed = run_with_c(
            arch.default_cpu(),
            &object,
            include_str!("../../examples/greeting.c"),
        );
        assert_eq!(printed, "Hello, C. Your circle's area is 12.57.\n");
    }
}

/// GCC 12's runtime for POWER has no f16 routines, and POWER8 no instructions for them.
#[test]
fn f16_arithmetic_needs_no_runtime() {
    let clif = "function %square(i64) -> i64 system_v {
        block0(v0: i64):
            v1 = ireduce.i16 v0
            v2 = bitcast.f16 v1
            v3 = fmul v2, v2
            v4 = bitcast.i16 v3
            v5 = uextend.i64 v4
            return v5
        }";
    let main = r#"#include <stdio.h>
        long square(long);
        int main(void) { printf("%lx", square(0x3e00)); }"#;
    for cpu in [Cpu::Power8, Cpu::Generic] {
        assert_eq!(run_with_c(cpu, &emit(module(cpu), clif), main), "4080");
    }
}
