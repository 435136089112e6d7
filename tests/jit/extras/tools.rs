//! Naming functions to perf and GDB.

use crate::support::constant;
use crate::{address_of, builder, module_with};

#[test]
fn perf_gets_a_map() {
    let mut builder = builder();
    builder.perf_map(true).unwrap();
    let module = module_with(builder, &constant("profiled", 1));
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let start = format!("{:x} ", address_of(&module, "profiled") as usize);
    assert!(
        map.lines()
            .any(|line| line.starts_with(&start) && line.ends_with(" profiled")),
        "{map}"
    );
}

/// Runs itself again under GDB, and stops where the JIT's code calls back.
#[cfg(feature = "gdb")]
#[test]
fn gdb_shows_the_frames_by_name() {
    const NAME: &str = "extras::tools::gdb_shows_the_frames_by_name";
    /// Tells the test that it is the one being debugged.
    const MARK: &str = "under-gdb";
    #[unsafe(no_mangle)]
    extern "C" fn called_from_the_jit() -> i64 {
        std::hint::black_box(1)
    }
    let mut builder = builder();
    builder.gdb_symbols(true).unwrap();
    builder.symbol("callback", called_from_the_jit as *const u8);
    let successor = crate::support::successor;
    let clif = successor("jitted_inner", "callback") + &successor("jitted_outer", "jitted_inner");
    let module = module_with(builder, &clif);
    assert_eq!(crate::call(&module, "jitted_outer"), 3);
    let cpu = module.cpu().unwrap();
    // SAFETY: nothing of the module is used again.
    unsafe { module.free_memory() };
    if std::env::args().any(|argument| argument == MARK) {
        return;
    }

    let program = std::env::current_exe().unwrap();
    let script = "break called_from_the_jit\ncontinue\nbacktrace 4";
    let output = crate::debugger::debug(cpu, &program, &[NAME, "--skip", MARK], script);
    let frames: Vec<_> = output
        .lines()
        .filter(|line| line.starts_with('#'))
        .collect();
    let expected = [
        "called_from_the_jit",
        "jitted_inner",
        "jitted_outer",
        "gdb_shows_the_frames_by_name",
    ];
    assert_eq!(frames.len(), expected.len(), "{output}");
    assert!(
        frames
            .iter()
            .zip(expected)
            .all(|(frame, name)| frame.contains(name)),
        "{output}"
    );
}
