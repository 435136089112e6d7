//! The guest's static ELF executable.

use super::linux::Linux;
use crate::program::GuestCompiler;
use cranelift_codegen::settings::{self, Flags};
use cranelift_object::object::write::elf::{FileHeader, ProgramHeader, Writer};
use cranelift_object::object::{Endianness, elf};
use powerlift::Arch;
use powerlift::link::{self, Definition, OutOfReach};
use std::error::Error;

const BASE: u64 = 0x1000_0000;
pub(super) const SYSCALL: u64 = BASE + 0x100;
pub(super) const SWITCH_STACK: u64 = BASE + 0x140;
/// The function in `serve.clif`.
pub(crate) const SERVE: u64 = BASE + 0x200;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(super) fn build(arch: Arch) -> Result<Vec<u8>> {
    let linux = Linux::on(arch);
    let serve = compile_serve(arch, linux)?;
    let size = SERVE - BASE + serve.len() as u64;
    let (e_machine, e_flags) = match arch {
        Arch::Ppc64 => (elf::EM_PPC64, 2),
        Arch::Aarch64 => (elf::EM_AARCH64, 0),
    };

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    writer.reserve_program_headers(1);
    writer.reserve_until(size as usize);
    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine,
        e_entry: SERVE,
        e_flags,
    })?;
    writer.write_program_header(&ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R | elf::PF_X,
        p_offset: 0,
        p_vaddr: BASE,
        p_paddr: BASE,
        p_filesz: size,
        p_memsz: size,
        p_align: super::PAGE,
    });
    let bytes = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
    for (address, code) in [
        (SYSCALL, bytes(linux.syscall)),
        (SWITCH_STACK, bytes(linux.switch_stack)),
        (SERVE, serve),
    ] {
        writer.pad_until((address - BASE) as usize);
        writer.write(&code);
    }
    Ok(file)
}

fn compile_serve(arch: Arch, linux: &Linux) -> Result<Vec<u8>> {
    let text = include_str!("serve.clif")
        .replace("$SYSCALL", &SYSCALL.to_string())
        .replace("$READ", &linux.read.to_string())
        .replace("$WRITE", &linux.write.to_string())
        .replace("$EXIT", &linux.exit.to_string());
    let function = cranelift_reader::parse_functions(&text)?.remove(0);
    let isa = powerlift::isa::for_arch(arch).finish(Flags::new(settings::builder()))?;
    let mut serve = GuestCompiler::new(isa, arch.default_cpu())?.compile(function, &[])?;
    let own = Definition {
        address: SERVE,
        entry_point: Some(serve.entry_point),
    };
    link::apply::<OutOfReach>(&mut serve.code, own, &serve.relocations, |symbol| {
        unreachable!("the guest refers to {symbol:?}")
    })?;
    Ok(serve.code)
}
