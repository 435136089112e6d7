//! References from code to symbols.

use powerlift_isa::Symbol;

/// A place in the code to fill in once a symbol's address is known. It holds zeros until then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where the instruction or word is.
    pub offset: u32,
    /// What goes there.
    pub kind: RelocationKind,
    /// Whose address.
    pub symbol: Symbol,
    /// What to add to the address.
    pub addend: i64,
}

/// What a relocation computes. Each is the ELF relocation named beside it.
///
/// Code for [`Placement::Memory`](powerlift_isa::Placement) has only `Abs64`, the calls, the
/// jumps, and `Ppc64Rel16` and `Ppc64Toc16` against [`Symbol::Toc`] and [`Symbol::Own`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// `R_AARCH64_ABS64` or `R_PPC64_ADDR64`
    Abs64,
    /// `R_AARCH64_CALL26`
    Aarch64Call26,
    /// `R_AARCH64_JUMP26`
    Aarch64Jump26,
    /// `R_AARCH64_ADR_PREL_PG_HI21`
    Aarch64Page21,
    /// `R_AARCH64_ADD_ABS_LO12_NC`
    Aarch64AddLo12,
    /// `R_AARCH64_ADR_GOT_PAGE`
    Aarch64GotPage21,
    /// `R_AARCH64_LD64_GOT_LO12_NC`
    Aarch64GotLo12,
    /// `R_AARCH64_TLSDESC_ADR_PAGE21`
    Aarch64TlsDescPage21,
    /// `R_AARCH64_TLSDESC_LD64_LO12`
    Aarch64TlsDescLoadLo12,
    /// `R_AARCH64_TLSDESC_ADD_LO12`
    Aarch64TlsDescAddLo12,
    /// `R_AARCH64_TLSDESC_CALL`
    Aarch64TlsDescCall,
    /// `R_PPC64_REL24`, on `bl` or `b`, to the local entry point. Unless the callee is
    /// [`Final`](powerlift_isa::Binding) in an object, the `bl` is followed by a `nop`.
    Ppc64Rel24,
    /// `R_PPC64_REL24_NOTOC`, from code that keeps no TOC pointer
    Ppc64Rel24NoToc,
    /// `R_PPC64_REL16_HA`
    Ppc64Rel16Ha,
    /// `R_PPC64_REL16_LO`
    Ppc64Rel16Lo,
    /// `R_PPC64_TOC16_HA`
    Ppc64Toc16Ha,
    /// `R_PPC64_TOC16_LO`
    Ppc64Toc16Lo,
    /// `R_PPC64_GOT16_HA`
    Ppc64Got16Ha,
    /// `R_PPC64_GOT16_LO_DS`
    Ppc64Got16LoDs,
    /// `R_PPC64_PCREL34`
    Ppc64Pcrel34,
    /// `R_PPC64_GOT_PCREL34`
    Ppc64GotPcrel34,
    /// `R_PPC64_GOT_TLSGD16_HA`
    Ppc64GotTlsGd16Ha,
    /// `R_PPC64_GOT_TLSGD16_LO`
    Ppc64GotTlsGd16Lo,
    /// `R_PPC64_GOT_TLSGD_PCREL34`
    Ppc64GotTlsGdPcrel34,
    /// `R_PPC64_TLSGD`, which marks the call of `__tls_get_addr` and precedes its relocation
    Ppc64TlsGd,
}
