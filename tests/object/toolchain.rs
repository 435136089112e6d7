//! Builds and runs C programs for a target. Any warning is a failure.

use crate::debugger::{gnu_triple, qemu};
use powerlift::{Arch, Cpu};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// The options that make GCC use GNU ld, and lld.
pub const LINKERS: [&str; 2] = ["-fuse-ld=bfd", "-fuse-ld=lld -B/usr/lib/llvm-22/bin"];

/// After this long, a program has hung.
const MOST_SECONDS: &str = "60";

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

    /// One that has `canaries.h` and `canaries.o`.
    pub fn with_canaries(cpu: Cpu) -> Self {
        let project = Self::new(cpu);
        project.add("canaries.h", include_str!("canaries.h"));
        project.add("canaries.S", include_str!("canaries.S"));
        project.gcc("-c canaries.S");
        project
    }

    /// What a static program of `main.c`, `code.o` and the canaries prints.
    #[track_caller]
    pub fn run_with_canaries(&self) -> String {
        self.gcc("-O0 -fno-strict-aliasing -static main.c canaries.o code.o")
            .run()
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
        match self.cpu.arch() {
            Arch::Ppc64 => compiler.args([&format!("-mcpu={}", self.cpu), "-mfloat128"]),
            // It has a canary, since other platforms reserve it.
            Arch::Aarch64 => compiler.arg("-ffixed-x18"),
        };
        self.succeed(
            compiler
                .args(["-O2", "-Wall"])
                .args(arguments.split_whitespace()),
        );
        self
    }

    /// The mnemonics of an object's code.
    pub fn mnemonics(&self, object: &str) -> Vec<String> {
        let options = ["--disassemble", "--no-show-raw-insn", object];
        let text = self.succeed(Command::new("llvm-objdump-22").args(options));
        let instructions = text.lines().filter_map(|line| line.split('\t').nth(1));
        let mnemonics = instructions.filter_map(|text| text.split(' ').next());
        mnemonics.map(String::from).collect()
    }

    /// The registers whose places an object's unwind tables give.
    pub fn saved_registers(&self, object: &str) -> BTreeSet<String> {
        let text = self.succeed(Command::new("llvm-dwarfdump-22").args(["--eh-frame", object]));
        let rules = text.lines().filter(|line| line.contains("DW_CFA_offset"));
        let registers = rules.filter_map(|line| line.split_whitespace().nth(1));
        registers.map(String::from).collect()
    }

    /// What `a.out` prints.
    #[track_caller]
    pub fn run(&self) -> String {
        let (qemu, mut command) = (qemu(self.cpu), Command::new("timeout"));
        command.arg(MOST_SECONDS).arg(qemu.get_program());
        self.succeed(
            command
                .args(qemu.get_args())
                .args(["-E", "LD_LIBRARY_PATH=.", "a.out"]),
        )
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
