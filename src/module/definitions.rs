//! Definitions that come as bytes, with Cranelift's relocations.

use super::function_symbol;
use crate::{Arch, CompiledFunction, Relocation, RelocationKind, Symbol};
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::binemit::Reloc;
use cranelift_module::{DataDeclaration, DataDescription, Init, ModuleReloc, ModuleRelocTarget};

/// How each function begins that the stand-in for a POWER ISA compiled.
const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();

/// A data object whose description is checked.
pub(crate) struct Data<'a> {
    pub(crate) size: usize,
    /// `None` if it is all zeros.
    pub(crate) contents: Option<&'a [u8]>,
    pub(crate) alignment: u64,
    pub(crate) relocations: Vec<Relocation>,
    pub(crate) writable: bool,
    pub(crate) tls: bool,
    pub(crate) section: Option<&'a str>,
    pub(crate) used: bool,
}

impl<'a> Data<'a> {
    pub(super) fn new(
        declared: &DataDeclaration,
        description: &'a DataDescription,
    ) -> Result<Self> {
        let (size, contents) = match &description.init {
            Init::Uninitialized => bail!("its description has no contents"),
            Init::Zeros { size } => (*size, None),
            Init::Bytes { contents } => (contents.len(), Some(&**contents)),
        };
        let relocations: Vec<_> = (description.all_relocs(Reloc::Abs8))
            .map(|reloc| relocation(&reloc, RelocationKind::Abs64, size))
            .collect::<Result<_>>()?;
        let holds_words = declared.writable || !relocations.is_empty();
        let alignment = description.align.unwrap_or(if holds_words { 8 } else { 1 });
        check_alignment(alignment)?;
        let section = description.custom_section.as_deref();
        ensure!(
            !section.is_some_and(|name| name.contains('\0')),
            "its section's name holds a null byte"
        );
        ensure!(
            !(declared.tls && section.is_some()),
            "thread-local data cannot choose its section"
        );
        Ok(Self {
            size,
            contents,
            alignment: alignment.max(1),
            relocations,
            writable: declared.writable,
            tls: declared.tls,
            section,
            used: description.used,
        })
    }
}

/// A function that was compiled elsewhere. On POWER it must neither need nor change r2.
pub(super) fn from_bytes(
    arch: Arch,
    alignment: u64,
    bytes: &[u8],
    relocs: &[ModuleReloc],
) -> Result<CompiledFunction> {
    ensure!(
        arch != Arch::Ppc64 || !bytes.starts_with(&BTI_C),
        "this is AArch64 code, from `Context::compile` on a POWER ISA; use `define_function`"
    );
    let relocations = relocs.iter().map(|reloc| {
        let kind = kind_of(arch, reloc.kind)
            .with_context(|| format!("{arch} has no relocation {:?}", reloc.kind))?;
        relocation(reloc, kind, bytes.len())
    });
    Ok(CompiledFunction {
        code: bytes.to_vec(),
        alignment: check_alignment(alignment)?.max(4),
        relocations: relocations.collect::<Result<_>>()?,
        ..CompiledFunction::default()
    })
}

fn check_alignment(alignment: u64) -> Result<u32> {
    (u32::try_from(alignment).ok())
        .filter(|alignment| alignment.count_ones() <= 1)
        .with_context(|| format!("its alignment, {alignment}, is not a power of two below 4 GiB"))
}

fn kind_of(arch: Arch, reloc: Reloc) -> Option<RelocationKind> {
    use RelocationKind::*;
    Some(match reloc {
        Reloc::Abs8 => Abs64,
        _ if arch != Arch::Aarch64 => return None,
        Reloc::Arm64Call => Aarch64Call26,
        Reloc::Aarch64AdrPrelPgHi21 => Aarch64Page21,
        Reloc::Aarch64AddAbsLo12Nc => Aarch64AddLo12,
        Reloc::Aarch64AdrGotPage21 => Aarch64GotPage21,
        Reloc::Aarch64Ld64GotLo12Nc => Aarch64GotLo12,
        Reloc::Aarch64TlsDescAdrPage21 => Aarch64TlsDescPage21,
        Reloc::Aarch64TlsDescLd64Lo12 => Aarch64TlsDescLoadLo12,
        Reloc::Aarch64TlsDescAddLo12 => Aarch64TlsDescAddLo12,
        Reloc::Aarch64TlsDescCall => Aarch64TlsDescCall,
        _ => return None,
    })
}

fn relocation(reloc: &ModuleReloc, kind: RelocationKind, size: usize) -> Result<Relocation> {
    let width = if kind == RelocationKind::Abs64 { 8 } else { 4 };
    ensure!(
        reloc.offset as usize + width <= size,
        "the relocation at offset {} is outside its {size} bytes",
        reloc.offset
    );
    let (symbol, offset) = symbol_of(&reloc.name);
    Ok(Relocation {
        offset: reloc.offset,
        kind,
        symbol,
        addend: reloc.addend.wrapping_add(offset.into()),
    })
}

/// The symbol that `target` names, and the offset from it.
pub(crate) fn symbol_of(target: &ModuleRelocTarget) -> (Symbol, u32) {
    match *target {
        ModuleRelocTarget::User { namespace, index } => (Symbol::User { namespace, index }, 0),
        ModuleRelocTarget::LibCall(libcall) => (Symbol::LibCall(libcall), 0),
        ModuleRelocTarget::KnownSymbol(known) => (Symbol::Known(known), 0),
        ModuleRelocTarget::FunctionOffset(id, offset) => (function_symbol(id), offset),
    }
}
