//! GDB's JIT interface: a list of small ELF files, and a function that it sets a breakpoint on.
//!
//! A program can define its two symbols only once, which is why this is behind a feature.

use super::observers::NewFunction;
use crate::Arch;
use crate::module::{Symbols, function_symbol};
use cranelift_object::object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use cranelift_object::object::{Endianness, elf};
use std::ptr::null_mut;
use std::sync::Mutex;

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    size: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Descriptor = Descriptor {
    version: 1,
    action: 0,
    relevant: null_mut(),
    first: null_mut(),
};

/// Guards the descriptor and every entry.
static LIST: Mutex<()> = Mutex::new(());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // This keeps the call and the stores before it, and needs no TOC. With one, POWER's callers
    // would enter past the first instruction, where the breakpoint is.
    // SAFETY: it has no instructions.
    unsafe { std::arch::asm!("", options(nostack, preserves_flags)) };
}

/// A file that GDB knows of, for as long as this lives.
pub(super) struct SymbolFile {
    entry: *mut Entry,
    _bytes: Vec<u8>,
}

// SAFETY: the entry is this value's own, and is touched only under the lock.
unsafe impl Send for SymbolFile {}

impl SymbolFile {
    pub(super) fn new(symbols: &Symbols, functions: &[NewFunction], eh_frame: &[u8]) -> Self {
        let bytes = describe(symbols, functions, eh_frame);
        let _lock = LIST.lock();
        // SAFETY: the lock is held, and each entry on the list lives until `drop` takes it off.
        let entry = unsafe {
            let next = __jit_debug_descriptor.first;
            let entry = Box::into_raw(Box::new(Entry {
                next,
                previous: null_mut(),
                file: bytes.as_ptr(),
                size: bytes.len() as u64,
            }));
            if let Some(next) = next.as_mut() {
                next.previous = entry;
            }
            __jit_debug_descriptor.first = entry;
            notify(REGISTER, entry);
            entry
        };
        Self {
            entry,
            _bytes: bytes,
        }
    }
}

impl Drop for SymbolFile {
    fn drop(&mut self) {
        let _lock = LIST.lock();
        // SAFETY: the lock is held, and the entry came from a box and is on the list.
        unsafe {
            let Entry { next, previous, .. } = *self.entry;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            notify(UNREGISTER, self.entry);
            drop(Box::from_raw(self.entry));
        }
    }
}

/// # Safety
///
/// The lock must be held.
unsafe fn notify(action: u32, entry: *mut Entry) {
    // SAFETY: the caller's promise.
    unsafe {
        __jit_debug_descriptor.action = action;
        __jit_debug_descriptor.relevant = entry;
    }
    __jit_debug_register_code();
}

/// An ELF file whose empty `.text` lies where the functions are, with their symbols and frames.
fn describe(symbols: &Symbols, functions: &[NewFunction], eh_frame: &[u8]) -> Vec<u8> {
    let names: Vec<_> = (functions
        .iter()
        .map(|f| symbols.name(function_symbol(f.id))))
    .collect();
    let start = functions[0].extent.start as u64;
    let end = functions[functions.len() - 1].extent.end as u64;

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    let text = writer.reserve_section_index();
    writer.reserve_section_index();
    let text_name = writer.add_section_name(b".text");
    let eh_frame_name = writer.add_section_name(b".eh_frame");
    let eh_frame_offset = writer.reserve(eh_frame.len(), 8);
    let mut strings = Vec::new();
    for name in &names {
        writer.reserve_symbol_index(Some(text));
        strings.push((!name.is_empty()).then(|| writer.add_string(name.as_bytes())));
    }
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let (e_machine, e_flags) = match symbols.target.arch {
        Arch::Ppc64 => (elf::EM_PPC64, 2),
        Arch::Aarch64 => (elf::EM_AARCH64, 0),
    };
    let header = FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine,
        e_entry: 0,
        e_flags,
    };
    (writer.write_file_header(&header)).expect("a vector can grow");
    writer.write_align(8);
    writer.write(eh_frame);
    writer.write_null_symbol();
    for (function, name) in functions.iter().zip(strings) {
        writer.write_symbol(&Sym {
            name,
            section: Some(text),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
            st_other: 0,
            st_shndx: 0,
            st_value: function.extent.start as u64,
            st_size: function.extent.len() as u64,
        });
    }
    writer.write_strtab();
    writer.write_shstrtab();

    let text_header = SectionHeader {
        name: Some(text_name),
        sh_type: elf::SHT_NOBITS,
        sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
        sh_addr: start,
        sh_offset: 0,
        sh_size: end - start,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 4,
        sh_entsize: 0,
    };
    writer.write_null_section_header();
    writer.write_section_header(&text_header);
    writer.write_section_header(&SectionHeader {
        name: Some(eh_frame_name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: eh_frame_offset as u64,
        sh_size: eh_frame.len() as u64,
        ..text_header
    });
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    file
}
