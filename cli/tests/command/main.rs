//! The command, as its users call it.

mod bad_input;
mod compile;
mod listings;
mod manual;
mod page;
mod run;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

const CLEAR: &str = include_str!("../../../examples/clear.clif");

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A function that loads `count` values from its argument, makes a call, and stores them again.
fn crowded(count: usize) -> String {
    let each = |line: fn(usize) -> String| (1..=count).map(line).collect::<String>();
    let loads = each(|n| format!("v{n} = load.i64 v0+{}\n", n * 24));
    let stores = each(|n| format!("store v{n}, v0+{}\n", n * 40));
    format!(
        "function %crowded(i64) {{\nfn0 = %other()\nblock0(v0: i64):\n{loads}call fn0()\n{stores}return\n}}\n"
    )
}

/// A folder in which `powerlift` is a command.
struct Shell(TempDir);

struct Outcome {
    status: Option<i32>,
    out: String,
    errors: String,
}

impl Shell {
    fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        shell.add("clear.clif", CLEAR);
        shell
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn run(&self, script: &str) -> Outcome {
        let binaries = Path::new(env!("CARGO_BIN_EXE_powerlift")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-e", "-o", "pipefail", "-c", script])
            .env("PATH", path);
        let Output {
            status,
            stdout,
            stderr,
        } = bash.current_dir(&self.0).output().unwrap();
        Outcome {
            status: status.code(),
            out: String::from_utf8_lossy_owned(stdout),
            errors: String::from_utf8_lossy_owned(stderr),
        }
    }

    /// What `script` prints. It must succeed without a message.
    #[track_caller]
    fn output(&self, script: &str) -> String {
        let Outcome {
            status,
            out,
            errors,
        } = self.run(script);
        assert!(
            status == Some(0) && errors.is_empty(),
            "{script}: {status:?}\n{out}{errors}"
        );
        out
    }

    #[track_caller]
    fn assert_fails(&self, script: &str, expected: i32, words: &[&str]) {
        let Outcome { status, errors, .. } = self.run(script);
        assert_eq!(status, Some(expected), "{script}: {errors}");
        for sign_of_panic in ["panicked", "a fault in Powerlift"] {
            assert!(!errors.contains(sign_of_panic), "{script}: {errors}");
        }
        assert!(
            words.iter().all(|word| errors.contains(word)),
            "{words:?} are not all in: {errors}"
        );
    }
}
