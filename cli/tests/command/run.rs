//! `powerlift run`.

use crate::Shell;

const MISHAPS: &str = "function %mishap(i64) -> i64 {
block0(v0: i64):
    v1 = ireduce.i32 v0
    br_table v1, block4, [block1, block2, block3]
block1:
    trap user9
block2:
    v2 = load.i64 notrap v0
    return v2
block3:
    jump block3
block4:
    return v0
}
; run: %mishap(0) == 0
; run: %mishap(1) == 1
; run: %mishap(2) == 2
; run: %mishap(3) == 4
; run: %mishap(5) == 5
; print: %mishap(6)
";

#[test]
fn each_mishap_fails_its_line_and_the_rest_go_on() {
    let shell = Shell::new();
    shell.add("m.clif", MISHAPS);
    for target in ["ppc64le", "aarch64"] {
        let outcome = shell.run(&format!(
            "powerlift run m.clif --target {target} --timeout 1"
        ));
        let lines: Vec<_> = outcome
            .out
            .lines()
            .filter(|line| !line.contains(" | "))
            .collect();
        let starts = [
            "m.clif:15: failed: expected 0, got the trap user9",
            "m.clif:16: failed: expected 1, got a crash: SIGSEGV at mishap+",
            "m.clif:17: failed: expected 2, got a hang",
            "m.clif:18: failed: expected 4, got 3",
            "%mishap(6) -> 6",
            "1 passed, 4 failed, 0 skipped",
        ];
        assert_eq!(
            (outcome.status, lines.len()),
            (Some(1), starts.len()),
            "{lines:#?}"
        );
        assert!(
            lines
                .iter()
                .zip(starts)
                .all(|(line, start)| line.starts_with(start)),
            "{lines:#?}"
        );
        assert!(outcome.out.contains("18 | ; run: %mishap(3) == 4"));
    }
}

#[test]
fn folders_run_on_every_cpu() {
    let shell = Shell::new();
    shell.output("mkdir -p deep/er && cp clear.clif deep/er && echo junk > deep/notes.txt");
    let summary = |options| shell.output(&format!("powerlift run {options}"));
    assert_eq!(
        summary(". --target all -O speed"),
        "36 passed, 0 failed, 0 skipped\n"
    );
    assert_eq!(
        summary("deep --target ppc64le --cpu all"),
        "9 passed, 0 failed, 0 skipped\n"
    );
    assert_eq!(
        summary("- --cpu neoverse-n1 < clear.clif"),
        "3 passed, 0 failed, 0 skipped\n"
    );
}

#[test]
fn a_file_that_cannot_run_does_not_stop_the_others() {
    let shell = Shell::new();
    let calls_nothing = "function %f() -> i64 {
        fn0 = %clear_page() -> i64
    block0:
        v0 = call fn0()
        return v0
    }
    ; run: %f() == 0";
    shell.add("a.clif", calls_nothing).add("b.clif", "function");
    let outcome = shell.run("powerlift run a.clif b.clif clear.clif --target ppc64le");
    assert_eq!(
        (outcome.status, &*outcome.out),
        (Some(1), "3 passed, 0 failed, 1 skipped\n")
    );
    for message in [
        "a.clif:4: error: in `f`: `clear_page` is not defined",
        "b.clif:1: error",
    ] {
        assert!(outcome.errors.contains(message), "{}", outcome.errors);
    }
}

#[test]
fn only_qemu_is_needed() {
    let shell = Shell::new();
    let target = match powerlift::native::cpu().map(powerlift::Cpu::arch) {
        Some(powerlift::Arch::Ppc64) => "aarch64",
        _ => "ppc64le",
    };
    let run = format!("PATH=$PWD ./powerlift run clear.clif --target {target}");
    shell.output("ln -s $(command -v powerlift) .");
    shell.assert_fails(&run, 1, &[&format!("qemu-{target}"), "install"]);
    shell.output(&format!("ln -s $(command -v qemu-{target}) . && {run}"));
}

#[test]
fn an_endless_loop_ends_when_the_command_is_killed() {
    let shell = Shell::new();
    let endless = "function %endless() -> i8 {
    block0:
        jump block1
    block1:
        jump block1
    }
    ; run";
    shell.add("endless.clif", endless);
    for target in ["ppc64le", "aarch64"] {
        shell.output(&format!(
            r#"powerlift run endless.clif --target {target} --timeout 1000 > /dev/null &
            command=$!
            disown
            until guest=$(pgrep -P $command) && [ "$(cut -d' ' -f14 /proc/$guest/stat)" -gt 30 ]; do
                kill -0 $command
                sleep 0.05
            done
            kill -KILL $command
            for _ in $(seq 600); do
                grep -qs '^State:.[RSD]' /proc/$guest/status || exit 0
                sleep 0.05
            done
            kill -KILL $guest
            exit 1"#
        ));
    }
}
