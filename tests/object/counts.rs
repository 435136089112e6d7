//! How many instructions some code executes, counted by stepping through it.

use crate::debugger::debug;
use crate::toolchain::Project;
use crate::{emit, module};
use powerlift::Cpu;

#[test]
fn zeroing_a_page_is_a_counted_loop() {
    let clif = "function %zero(i64) system_v {
            fn0 = %Memset(i64, i32 sext, i64) -> i64 system_v
        block0(v0: i64):
            v1 = iconst.i32 0
            v2 = iconst.i64 4096
            v3 = call fn0(v0, v1, v2)
            return
        }";
    let main = "void zero(char *); char page[4096]; int main(void) { zero(page); }";
    let script = "break *zero\ncontinue\nset $back = $lr\nwhile $pc != $back\nx/i $pc\nstepi\nend";
    for (cpu, store, most) in [(Cpu::Power8, "stxvd2x", 340), (Cpu::Power9, "stxv", 330)] {
        let project = Project::new(cpu);
        project.add("code.o", emit(module(cpu), clif));
        project.add("main.c", main).gcc("-static main.c code.o");
        let output = debug(cpu, &project.path("a.out"), &[], script);
        let executed: Vec<_> = (output.lines().filter(|line| line.starts_with("=>")))
            .filter_map(|line| line.split_once(":\t")?.1.split_whitespace().next())
            .collect();
        let count = |name| executed.iter().filter(|&&other| other == name).count();
        println!("{cpu} executes {} instructions", executed.len());
        assert_eq!([store, "mtctr", "bl"].map(count), [256, 1, 0], "{output}");
        assert!(count("bdnz") > 1 && executed.len() <= most);
    }
}
