//! ELF's numbers for what the two architectures have.

use crate::{Arch, EntryPoint, RelocationKind};
use cranelift_object::object::write::Object;
use cranelift_object::object::{self, FileFlags, RelocationFlags, elf};

/// The `e_flags` of POWER's ELF V2.
const ABI_VERSION_2: u32 = 2;

pub(super) fn new_object(arch: Arch) -> Object<'static> {
    let architecture = match arch {
        Arch::Ppc64 => object::Architecture::PowerPc64,
        Arch::Aarch64 => object::Architecture::Aarch64,
    };
    let endian = object::Endianness::Little;
    let mut object = Object::new(object::BinaryFormat::Elf, architecture, endian);
    object.flags = file_flags(arch, elf::ELFOSABI_NONE);
    object
}

pub(super) fn file_flags(arch: Arch, os_abi: u8) -> FileFlags {
    FileFlags::Elf {
        os_abi,
        abi_version: 0,
        e_flags: match arch {
            Arch::Ppc64 => ABI_VERSION_2,
            Arch::Aarch64 => 0,
        },
    }
}

/// The bits that an entry point adds to its symbol's `st_other`.
pub(super) fn local_entry_bits(entry_point: EntryPoint) -> u8 {
    let code = match entry_point {
        EntryPoint::Single => 0,
        EntryPoint::ClobbersToc => 1,
        // The logarithm of the distance between the two entries.
        EntryPoint::GlobalAndLocal => 3,
    };
    code << elf::STO_PPC64_LOCAL_BIT
}

pub(super) fn relocation_flags(arch: Arch, kind: RelocationKind) -> RelocationFlags {
    use RelocationKind::*;
    // ELF V2 1.5 added these, and the `object` crate does not name them.
    const R_PPC64_REL24_NOTOC: u32 = 116;
    const R_PPC64_PCREL34: u32 = 132;
    const R_PPC64_GOT_PCREL34: u32 = 133;
    const R_PPC64_GOT_TLSGD_PCREL34: u32 = 148;
    let r_type = match kind {
        Abs64 if arch == Arch::Ppc64 => elf::R_PPC64_ADDR64,
        Abs64 => elf::R_AARCH64_ABS64,
        Aarch64Call26 => elf::R_AARCH64_CALL26,
        Aarch64Jump26 => elf::R_AARCH64_JUMP26,
        Aarch64Page21 => elf::R_AARCH64_ADR_PREL_PG_HI21,
        Aarch64AddLo12 => elf::R_AARCH64_ADD_ABS_LO12_NC,
        Aarch64GotPage21 => elf::R_AARCH64_ADR_GOT_PAGE,
        Aarch64GotLo12 => elf::R_AARCH64_LD64_GOT_LO12_NC,
        Aarch64TlsDescPage21 => elf::R_AARCH64_TLSDESC_ADR_PAGE21,
        Aarch64TlsDescLoadLo12 => elf::R_AARCH64_TLSDESC_LD64_LO12,
        Aarch64TlsDescAddLo12 => elf::R_AARCH64_TLSDESC_ADD_LO12,
        Aarch64TlsDescCall => elf::R_AARCH64_TLSDESC_CALL,
        Ppc64Rel24 => elf::R_PPC64_REL24,
        Ppc64Rel24NoToc => R_PPC64_REL24_NOTOC,
        Ppc64Rel16Ha => elf::R_PPC64_REL16_HA,
        Ppc64Rel16Lo => elf::R_PPC64_REL16_LO,
        Ppc64Toc16Ha => elf::R_PPC64_TOC16_HA,
        Ppc64Toc16Lo => elf::R_PPC64_TOC16_LO,
        Ppc64Got16Ha => elf::R_PPC64_GOT16_HA,
        Ppc64Got16LoDs => elf::R_PPC64_GOT16_LO_DS,
        Ppc64Pcrel34 => R_PPC64_PCREL34,
        Ppc64GotPcrel34 => R_PPC64_GOT_PCREL34,
        Ppc64GotTlsGd16Ha => elf::R_PPC64_GOT_TLSGD16_HA,
        Ppc64GotTlsGd16Lo => elf::R_PPC64_GOT_TLSGD16_LO,
        Ppc64GotTlsGdPcrel34 => R_PPC64_GOT_TLSGD_PCREL34,
        Ppc64TlsGd => elf::R_PPC64_TLSGD,
    };
    RelocationFlags::Elf { r_type }
}

/// For a 32-bit distance in `.eh_frame`, or an offset or address in a debug section.
pub(super) fn dwarf_relocation_flags(
    architecture: object::Architecture,
    relocation: &gimli::write::Relocation,
) -> RelocationFlags {
    let [distance, offset, address] = match architecture {
        object::Architecture::PowerPc64 => {
            [elf::R_PPC64_REL32, elf::R_PPC64_ADDR32, elf::R_PPC64_ADDR64]
        }
        _ => [
            elf::R_AARCH64_PREL32,
            elf::R_AARCH64_ABS32,
            elf::R_AARCH64_ABS64,
        ],
    };
    let r_type = match (relocation.eh_pe, relocation.size) {
        (Some(_), _) => distance,
        (None, 4) => offset,
        (None, _) => address,
    };
    RelocationFlags::Elf { r_type }
}
