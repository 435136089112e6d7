//! Builds and runs C programs for a target. Any warning is a failure.

use crate::debugger::{gnu_triple, qemu};
use powerlift::{Arch, Cpu};
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// The options that make GCC use GNU ld, and lld.
pub const LINKERS: [&str; 2] = ["-fuse-ld=bfd", "-fuse-ld=lld -B/usr/lib/llvm-22/bin"];

/// A folder to build in.
pub struct Project {
    cpu: Cpu,
    folder: TempDir,
}

impl Project {
    pub fn new(cpu: Cpu) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { cpu, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Runs GCC with these options and files, which spaces separate.
    #[track_caller]
    pub fn gcc(&self, arguments: &str) -> &Self {
        self.compile(
            Command::new(gnu_triple(self.cpu.arch()) + "-gcc"),
            arguments,
        )
    }

    #[track_caller]
    pub fn clang(&self, arguments: &str) -> &Self {
        let mut clang = Command::new("clang-22");
        clang.arg(format!("--target={}", self.cpu.arch().triple()));
        self.compile(clang, arguments)
    }

    #[track_caller]
    fn compile(&self, mut compiler: Command, arguments: &str) -> &Self {
        if self.cpu.arch() == Arch::Ppc64 {
            compiler.arg(format!("-mcpu={}", self.cpu));
        }
        self.succeed(
            compiler
                .args(["-O2", "-Wall"])
                .args(arguments.split_whitespace()),
        );
        self
    }

    /// What `a.out` prints.
    #[track_caller]
    pub fn run(&self) -> String {
        self.succeed(qemu(self.cpu).args(["-E", "LD_LIBRARY_PATH=.", "a.out"]))
    }

    #[track_caller]
    fn succeed(&self, command: &mut Command) -> String {
        let output = command.current_dir(&self.folder).output();
        let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let [out, errors] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        let status = output.status;
        assert!(
            status.success() && errors.is_empty(),
            "{command:?}: {status}\n{out}{errors}"
        );
        out.into_owned()
    }
}

/// What a static program of `object` and the C source `main` prints.
#[track_caller]
pub fn run_with_c(cpu: Cpu, object: &[u8], main: &str) -> String {
    let project = Project::new(cpu);
    project.add("code.o", object).add("main.c", main);
    project.gcc("-static main.c code.o").run()
}
