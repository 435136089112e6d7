//! `powerlift compile`, and the small commands.

use crate::{CLEAR, Shell, crowded};

const CALLS_C: &str = "function %shout(i64, f64) -> i64 {
    gv0 = symbol %suffix
    fn0 = colocated %printf(i64, f64, i64) -> i32
    fn1 = %printf(i64) -> i32
    fn2 = %word_after_clearing(i64) -> i64

block0(v0: i64, v1: f64):
    v2 = iconst.i64 4096
    v3 = call fn2(v2)
    v4 = call fn0(v0, v1, v3)
    v5 = symbol_value.i64 gv0
    v6 = call fn1(v5)
    return v3
}";

const NARROW: &str = "function %negate(i32) -> i32 {
block0(v0: i32):
    v1 = ineg v0
    return v1
}";

#[test]
fn files_become_one_shared_library_that_c_can_call() {
    let shell = Shell::new();
    let main = r#"char suffix[] = "!"; long shout(char *, double);
        int main(void) { return shout("%.1f %ld", 2.5) - 42; }"#;
    shell.add("shout.clif", CALLS_C).add("main.c", main);
    for (target, gnu) in [
        ("ppc64le", "powerpc64le-linux-gnu"),
        ("aarch64", "aarch64-linux-gnu"),
    ] {
        let printed = shell.output(&format!(
            "powerlift compile shout.clif clear.clif --target {target} -O speed
            {gnu}-gcc -shared shout.o -o libshout.so
            {gnu}-gcc main.c -L. -lshout
            qemu-{target} -L /usr/{gnu} -E LD_LIBRARY_PATH=. a.out"
        ));
        assert_eq!(printed, "2.5 42!");
    }
}

#[test]
fn g_maps_code_to_the_lines_of_each_file() {
    let shell = Shell::new();
    shell.add("shout.clif", CALLS_C);
    for target in ["ppc64le", "aarch64"] {
        let dump = shell.output(&format!(
            "powerlift compile shout.clif clear.clif --target {target} -g -o both.o
            llvm-dwarfdump-22 --verify --quiet both.o
            llvm-objdump-22 --disassemble --source both.o"
        ));
        for line in [
            "function %shout",
            "v4 = call fn0(v0, v1, v3)",
            "v4 = load.i64 v2",
        ] {
            assert!(dump.contains(line), "{line} is not in {dump}");
        }
    }
}

#[test]
fn a_file_compiles_alike_however_it_was_saved_or_named() {
    let shell = Shell::new();
    shell.output("powerlift compile clear.clif --target powerpc64le-unknown-linux-gnu");
    let variants = [
        format!("\u{feff}{CLEAR}"),
        CLEAR.replace('\n', "\r\n"),
        CLEAR.replace('\n', "\r"),
        CLEAR.replace("    ", "\t"),
        CLEAR.trim_end().to_owned(),
        format!("test run\ntarget s390x\n{CLEAR}"),
    ];
    for text in variants {
        shell.add("variant.clif", text);
        shell.output("powerlift compile variant.clif --cpu power8 && cmp clear.o variant.o");
    }
    shell.output("powerlift compile - --target ppc64le -o - < clear.clif | cmp - clear.o");
}

#[test]
fn the_command_line_wins_over_a_files_settings() {
    let shell = Shell::new();
    let folds = "function %six() -> i64 {
        block0:
            v0 = iconst.i64 3
            v1 = imul v0, v0
            v2 = udiv v1, v0
            return v2
        }";
    shell.add("fast.clif", format!("set opt_level=speed\n{folds}"));
    shell.add("slow.clif", format!("set opt_level=none\n{CLEAR}"));
    let list = |options| {
        shell.output(&format!(
            "powerlift compile fast.clif --target arm64 --emit asm {options}"
        ))
    };
    assert_eq!(list(""), list("-O speed"));
    assert_ne!(list(""), list("-O none"));
    assert_eq!(
        list("--set opt_level=none"),
        list("--set opt_level=speed -O none")
    );
    let both = "powerlift compile fast.clif slow.clif --target arm64";
    shell.assert_fails(both, 1, &["slow.clif:1", "fast.clif sets opt_level=speed"]);
    shell.output(&format!("{both} -O none"));
}

#[test]
fn a_bare_integer_on_power_is_refused_for_c_and_flagged_otherwise() {
    let shell = Shell::new();
    shell.add("plain.clif", NARROW);
    shell.add("c.clif", NARROW.replace("-> i32", "-> i32 system_v"));
    shell.assert_fails(
        "powerlift compile c.clif --target ppc64le",
        1,
        &["c.clif:", "negate", "sext"],
    );
    let warning = ["plain.clif:1: warning", "--bare-integers"];
    shell.assert_fails("powerlift compile plain.clif --target ppc64le", 0, &warning);
    shell.output(
        "powerlift compile plain.clif --target aarch64
        powerlift compile plain.clif --target ppc64le --bare-integers signed
        powerlift compile c.clif --target ppc64le --bare-integers signed
        cmp plain.o c.o",
    );
}

#[test]
fn stats_count_what_was_compiled() {
    let shell = Shell::new();
    shell.add("crowded.clif", crowded(40));
    let stats = |file: &str| {
        let script = format!("powerlift compile {file} --cpu generic --stats -o out.o 2>&1");
        let table = shell.output(&script);
        move |name: &str| -> f64 {
            let rest = table.lines().find_map(|line| line.strip_prefix(name));
            let first = rest.and_then(|rest| rest.split_whitespace().next());
            first.expect(name).parse().unwrap()
        }
    };
    let figure = stats("crowded.clif");
    assert_eq!(figure("functions"), 1.0);
    assert_eq!(figure("CLIF instructions"), 82.0);
    // Of the 41 values that cross the call, ten fit in callee-saved registers.
    assert!(figure("spills") >= 31.0 && figure("reloads") >= 31.0);
    let sizes =
        shell.output("llvm-nm-22 --print-size --radix=d --defined-only --extern-only out.o");
    let size = sizes.split_whitespace().nth(1).unwrap();
    assert_eq!(Ok(figure("bytes of code")), size.parse());
    assert_eq!(figure("bytes of output"), shell.read("out.o").len() as f64);
    for stage in ["parse and verify", "lower", "allocate", "assemble"] {
        assert!(0.0 < figure(stage) && figure(stage) < figure("total"));
    }
    assert_eq!(stats("clear.clif")("spills"), 0.0);
}

#[test]
fn function_narrows_a_listing() {
    let shell = Shell::new();
    let compile = "powerlift compile clear.clif --cpu generic";
    let listing = shell.output(&format!("{compile} --emit asm --function %clear_page"));
    assert!(listing.contains("clear_page:") && !listing.contains("word_after_clearing"));
    shell.assert_fails(
        &format!("{compile} --emit html --function clean_page"),
        1,
        &["clean_page", "did you mean clear_page?"],
    );
    assert!(!shell.path("clear.html").exists());
    shell.assert_fails(&format!("{compile} --function clear_page"), 2, &["--emit"]);
}

#[test]
fn targets_help_and_completions_name_what_there_is() {
    let shell = Shell::new();
    let targets = shell.output("powerlift targets");
    assert!(
        powerlift::Cpu::ALL
            .iter()
            .all(|cpu| targets.contains(cpu.name()))
    );
    assert!(
        shell
            .output("powerlift compile --help")
            .contains("Examples:")
    );
    let complete = "source <(powerlift completions bash)
        COMP_WORDS=(powerlift compile --em) COMP_CWORD=2
        _powerlift powerlift --em compile
        echo $COMPREPLY";
    assert_eq!(shell.output(complete), "--emit\n");
}
