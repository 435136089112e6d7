//! Bad input gets its place and its cause, and costs the user nothing.

use crate::{CLEAR, Shell};

#[test]
fn a_bad_file_is_located_and_leaves_the_output_alone() {
    let mistyped = CLEAR.replace("iadd v1, v0", "iadd v1, v3");
    let cases: [(&[u8], &[&str]); 12] = [
        (b"", &["bad.clif:1: error", "no function"]),
        (&CLEAR.as_bytes()[..200], &["bad.clif:7: error"]),
        (
            b"\x7fELF\x02\x01\x01\0\0\0\xff",
            &["bad.clif:1: error", "not UTF-8 text"],
        ),
        (
            b"; v3000000000\nfunction %f() {\nblock0:\nv4000000000 = iconst.i8 0\nreturn\n}",
            &["bad.clif:4: error", "v4000000000 is past", "limit"],
        ),
        (
            b"function %f() {\nblock0:\nreturn\n\nfunction %g() {\nblock0:\nreturn\n}",
            &["bad.clif:3: error", "expected block header"],
        ),
        (
            b"\nfunction %f() {\ndt0 = i32*gv0\n}",
            &["bad.clif:2: error", "expected vector type"],
        ),
        (
            b"function %f() {\nblock0:\njump block94967295\n}",
            &["bad.clif:3: error", "block94967295 is past"],
        ),
        (b"set speed=9\n", &["bad.clif:1: error", "speed"]),
        (
            b"function %f() {\nblock0:\n    v0 = \x1b[2J\n}",
            &["bad.clif:3: error", "v0 = \u{fffd}[2J"],
        ),
        (
            mistyped.as_bytes(),
            &["bad.clif:19: error", "19 |     v2 = iadd v1, v3"],
        ),
        (
            &CLEAR.repeat(2).into_bytes(),
            &["bad.clif:30: error", "already defined on line 2"],
        ),
        (
            CLEAR.as_bytes(),
            &["clear.clif:2: error", "already defined at bad.clif:2"],
        ),
    ];
    let shell = Shell::new();
    for (contents, words) in cases {
        shell.add("bad.clif", contents).add("out.o", "precious");
        shell.assert_fails(
            "powerlift compile bad.clif clear.clif --target ppc64le -o out.o",
            1,
            words,
        );
        assert_eq!(shell.read("out.o"), b"precious");
    }
}

#[test]
fn what_the_verifier_lets_through_is_refused() {
    let cases = [
        (
            "stack_limit = gv0",
            "",
            ":1: error: in `f`: its `stack_limit`",
        ),
        (
            "",
            ", stack_map=[i64 @ ss1+0]",
            ":6: error: in `f`: the stack map's i64 at ss1+0",
        ),
        (
            "",
            ", stack_map=[i64 @ ss0+4]",
            ":6: error: in `f`: the stack map's i64 at ss0+4",
        ),
    ];
    let shell = Shell::new();
    for (declaration, stack_map, message) in cases {
        let clif = format!(
            "function %f() {{\nss0 = explicit_slot 8\nfn0 = %g() system_v\n{declaration}
            block0:\ncall fn0(){stack_map}\nreturn\n}}"
        );
        shell.add("bad.clif", clif);
        shell.assert_fails("powerlift compile bad.clif --target ppc64le", 1, &[message]);
    }
}

#[test]
fn a_name_that_is_only_a_number_stays_apart_from_the_others() {
    let clif = "function %f() -> i64 {
            gv0 = symbol userextname0
            fn0 = %g()
        block0:
            call fn0()
            v0 = symbol_value.i64 gv0
            return v0
        }";
    let shell = Shell::new();
    shell.add("odd.clif", clif);
    let listing = shell.output("powerlift compile odd.clif --target aarch64 --emit asm");
    assert!(
        listing.contains("bl g") && listing.contains(":got:userextname0"),
        "{listing}"
    );
}

#[test]
fn a_call_must_fit_its_callee() {
    let shell = Shell::new();
    shell.add(
        "bad.clif",
        CLEAR.replace("%clear_page(i64) {", "%clear_page(i64) tail {"),
    );
    for command in ["compile", "run"] {
        let words = ["bad.clif:22: error", "`clear_page`", "tail"];
        shell.assert_fails(
            &format!("powerlift {command} bad.clif --target aarch64"),
            1,
            &words,
        );
    }
}

#[test]
fn a_bad_command_line_says_what_would_do() {
    let cases: [(_, &[&str]); 7] = [
        ("--target ppc64el", &["did you mean ppc64le?"]),
        (
            "--target x86_64-unknown-linux-gnu",
            &["the targets are ppc64le"],
        ),
        ("--target ppc64le --cpu pwr9", &["did you mean power9?"]),
        ("--target aarch64 --cpu power9", &["generic, neoverse-n1"]),
        ("--target aarch64 -O 2", &["none, speed"]),
        ("--target ppc64le --set has_lse", &["has_lse"]),
        (
            "--target aarch64 --set opt_level=high",
            &["opt_level=high", "speed_and_size"],
        ),
    ];
    let shell = Shell::new();
    for (options, words) in cases {
        for command in ["compile", "run"] {
            shell.assert_fails(
                &format!("powerlift {command} clear.clif {options}"),
                2,
                words,
            );
        }
    }
}

#[test]
fn trouble_with_files_is_reported() {
    let cases: [(_, &[&str]); 7] = [
        ("/dev/zero", &["cannot read /dev/zero", "512 MiB"]),
        ("missing.clif", &["cannot read missing.clif"]),
        (
            "clear.clif -o /dev/full",
            &["cannot write /dev/full", "No space"],
        ),
        (
            "clear.clif --emit asm > /dev/full",
            &["standard output", "No space"],
        ),
        (
            "clear.clif -o nowhere/out.o",
            &["cannot write nowhere/out.o"],
        ),
        ("clear.clif -o ./clear.clif", &["would overwrite the input"]),
        (".", &["cannot read ."]),
    ];
    let shell = Shell::new();
    for (arguments, words) in cases {
        shell.assert_fails(
            &format!("powerlift compile --target aarch64 {arguments}"),
            1,
            words,
        );
    }
    assert_eq!(shell.read("clear.clif"), CLEAR.as_bytes());
}

#[test]
fn a_write_that_fails_halfway_leaves_nothing_behind() {
    let shell = Shell::new();
    shell.add("out.o", "precious");
    let limited =
        "trap '' XFSZ; ulimit -f 1; powerlift compile clear.clif --target ppc64le -g -o out.o";
    shell.assert_fails(limited, 1, &["cannot write out.o"]);
    assert_eq!(
        shell.output("cat out.o; ls -A"),
        "preciousclear.clif\nout.o\n"
    );
}
