//! Runs programs under QEMU, and under GDB through QEMU.

use powerlift::{Arch, Cpu};
use std::path::Path;
use std::process::{Command, Stdio};

/// The name of the architecture's GNU toolchain, and of its folder in `/usr`.
pub fn gnu_triple(arch: Arch) -> String {
    arch.triple().replace("-unknown", "")
}

pub fn qemu(cpu: Cpu) -> Command {
    let (program, model) = powerlift_runner::qemu_for(cpu);
    let mut command = Command::new(program);
    command.args(["-cpu", model]);
    command.args(["-L", &format!("/usr/{}", gnu_triple(cpu.arch()))]);
    command
}

/// What GDB prints for `script`, which starts before the program's first instruction.
pub fn debug(cpu: Cpu, program: &Path, arguments: &[&str], script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (socket, commands) = (folder.path().join("socket"), folder.path().join("commands"));
    let mut qemu = qemu(cpu);
    qemu.arg("-g").args([&socket, program]).args(arguments);
    let mut qemu = qemu
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("QEMU");
    while !socket.exists() {
        assert_eq!(qemu.try_wait().unwrap(), None, "QEMU ended early");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let root = gnu_triple(cpu.arch());
    let preamble = format!(
        "set sysroot /usr/{root}\ntarget remote {}",
        socket.display()
    );
    std::fs::write(&commands, format!("{preamble}\n{script}\nkill\n")).unwrap();
    let mut gdb = Command::new("gdb-multiarch");
    let output = gdb
        .args(["-nx", "-batch", "-x"])
        .args([&commands, program])
        .output();
    qemu.kill().unwrap();
    qemu.wait().unwrap();
    let output = output.expect("gdb-multiarch");
    String::from_utf8_lossy_owned([output.stdout, output.stderr].concat())
}
