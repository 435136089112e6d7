//! Line tables and unwind tables, as GDB and C++ read them.

use crate::debugger::debug;
use crate::toolchain::{LINKERS, Project};
use crate::{LINKED_CPUS, emit, module};
use powerlift::object::SourceLine;
use powerlift::{Arch, Cpu};

/// `outer` calls `large`, whose frame is 70 KB, which calls `callback`.
const FRAMES: &str = include_str!("../support/frames.clif");

const MAIN: &str = "long outer(long);
    __attribute__((noinline)) long callback(long *slot) { return slot[69000 / 8]; }
    int main(void) { return outer(3) != 18; }";

fn frames(cpu: Cpu) -> Project {
    let mut module = module(cpu);
    let locate = |_, location: cranelift_codegen::ir::SourceLoc| {
        let line = (!location.is_default()).then_some(location.bits())?;
        Some(SourceLine {
            file: "frames.clif".into(),
            line,
            column: 0,
        })
    };
    module.line_tables(locate).unwrap();
    let project = Project::new(cpu);
    project
        .add("code.o", emit(module, FRAMES))
        .add("main.c", MAIN);
    project
}

fn line_of(text: &str) -> usize {
    FRAMES.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn gdb_shows_a_backtrace_with_clif_lines() {
    for (cpu, linker) in LINKED_CPUS.into_iter().zip(LINKERS.into_iter().cycle()) {
        let project = frames(cpu);
        project.gcc(&format!("{linker} main.c code.o"));
        let output = debug(
            cpu,
            &project.path("a.out"),
            &[],
            "break callback\ncontinue\nbacktrace",
        );
        let expected = [
            "callback ()".to_owned(),
            format!("large () at frames.clif:{}", line_of("call fn0(v1)")),
            format!("outer () at frames.clif:{}", line_of("call fn0(v0)")),
            "main ()".to_owned(),
        ];
        let frames = output.lines().filter(|line| line.starts_with('#'));
        let frames: Vec<_> = frames
            .filter_map(|frame| frame.split(" in ").nth(1))
            .collect();
        assert_eq!(frames, expected, "{cpu}: {output}");
    }
}

/// A signal can arrive anywhere, so the caller's frame and registers must always be found.
#[test]
fn the_unwind_tables_and_back_chain_hold_at_every_instruction() {
    for cpu in LINKED_CPUS {
        let (saved, return_address, chain) = match cpu.arch() {
            Arch::Ppc64 => (
                ["r14", "r30", "r31", "f14", "f31"],
                "$lr",
                // The chain may skip no frame's worth: it must arrive at the caller's stack pointer.
                "set $link = (long)$sp
                while $link < $entry_sp && $link != 0
                    set $link = *(long *)$link
                end
                set $good = $good && $link == $entry_sp",
            ),
            Arch::Aarch64 => (["x19", "x28", "x29", "v8.d.u[0]", "v15.d.u[0]"], "$x30", ""),
        };
        let plant =
            (saved.iter().zip(1000..)).map(|(name, value)| format!("set ${name} = {value}\n"));
        let check =
            (saved.iter().zip(1000..)).map(|(name, value)| format!(" && ${name} == {value}"));
        let (plant, check): (String, String) = (plant.collect(), check.collect());
        let script = format!(
            r#"break *outer
            break *outer + 8
            continue
            delete
            {plant}
            set $entry_sp = (long)$sp
            set $return = (long){return_address}
            while (long)$pc != $return
                set $good = 1
                {chain}
                select-frame function main
                printf "holds %d\n", $good && (long)$sp == $entry_sp{check}
                select-frame 0
                stepi
            end
            echo returned\n"#
        );
        let project = frames(cpu);
        project.gcc("-static main.c code.o");
        let output = debug(cpu, &project.path("a.out"), &[], &script);
        let holds = output.matches("holds 1").count();
        assert!(
            holds > 25 && !output.contains("holds 0") && output.contains("returned"),
            "{cpu}: {output}"
        );
    }
}

#[test]
fn a_cpp_exception_crosses_the_frames() {
    let main = r#"#include <cstdio>
        extern "C" long outer(long);
        extern "C" long callback(long *slot) { throw slot[69000 / 8]; }
        int main(int count, char **) {
            double kept = count * 2.5;
            try { outer(3); } catch (long thrown) { std::printf("%ld %d %.1f", thrown, count, kept); }
        }"#;
    for cpu in LINKED_CPUS {
        let project = frames(cpu);
        project.add("main.cc", main).gcc("-c main.cc");
        for linker in LINKERS {
            let printed = project
                .gcc(&format!("{linker} main.o code.o -lstdc++"))
                .run();
            assert_eq!(printed, "3 1 2.5", "{cpu} {linker}");
        }
    }
}

#[test]
fn unwind_tables_number_the_saved_registers_as_gcc_does() {
    let each = |line: fn(usize) -> String| (10..74).map(line).collect::<String>();
    let clif = format!(
        "function %busy(i64) system_v {{\nblock0(v0: i64):\n{}{}return\n}}",
        each(|n| format!("v{n} = load.i8x16 v0+{}\nv1{n} = load.i64 v0+{n}\n", 16 * n)),
        each(|n| format!("store v{n}, v0+{}\nstore v1{n}, v0+{n}\n", 16 * n)),
    );
    let power = [("r", 14..32), ("fr", 14..32), ("v", 20..32)];
    let arm = [("x", 19..29), ("v", 8..16)];
    for (cpu, banks, options) in [
        (Cpu::Power9, &power[..], ""),
        (Cpu::Generic, &arm, "-mno-omit-leaf-frame-pointer"),
    ] {
        let names = (banks.iter())
            .flat_map(|(bank, numbers)| numbers.clone().map(move |n| format!("\"{bank}{n}\"")));
        let names = names.collect::<Vec<_>>().join(", ");
        let project = Project::new(cpu);
        project.add("code.o", emit(module(cpu), &clif));
        project.add(
            "gcc.c",
            format!("void busy(void) {{ asm volatile(\"\" ::: {names}); }}"),
        );
        project.gcc(&format!("{options} -c gcc.c"));
        let [ours, theirs] = ["code.o", "gcc.o"].map(|object| project.saved_registers(object));
        assert!(ours.len() >= 20 && ours == theirs, "{ours:?}\n{theirs:?}");
    }
}
