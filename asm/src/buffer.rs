//! The bytes so far, with their labels, and the branches that must reach those.

use crate::listing::{Item, Line, Reference, Step};
use crate::{CompiledFunction, Listing};
use powerlift_isa::mir::NONE;
use powerlift_isa::{Inst, PhysReg};

/// A place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(pub(crate) u32);

/// A field that holds a label's distance in words.
#[derive(Clone, Copy)]
struct Fixup {
    offset: u32,
    label: Label,
    position: u8,
    width: u8,
    /// Which of the function's relaxable references it is, or `NONE`.
    site: u32,
}

/// A jump table's entry, which holds a label's distance from the table.
#[derive(Clone, Copy)]
struct Entry {
    offset: u32,
    label: Label,
    table: Label,
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) output: CompiledFunction,
    labels: Vec<u32>,
    fixups: Vec<Fixup>,
    entries: Vec<Entry>,
    prefixed: Vec<(u32, Label)>,
    /// Relocations against the function itself, whose addends are these labels.
    own_relocations: Vec<(usize, Label)>,
    /// For each relaxable reference, whether an earlier attempt found that it needs its long form.
    far_sites: Vec<bool>,
    sites: u32,
    attempts: u32,
    /// The instruction that ends the code, while nothing else refers to that place.
    pub(crate) fusable: Option<Inst>,
}

impl Buffer {
    pub(crate) fn start_function(&mut self) {
        self.far_sites.clear();
        self.attempts = 0;
    }

    /// Starts again from the first byte, with `labels` labels.
    pub(crate) fn start_attempt(&mut self, labels: usize, wants_listing: bool) {
        self.output.clear();
        self.output.listing = wants_listing.then(Listing::default);
        self.labels.clear();
        self.labels.resize(labels, NONE);
        self.fixups.clear();
        self.entries.clear();
        self.prefixed.clear();
        self.own_relocations.clear();
        self.sites = 0;
        self.attempts += 1;
        self.fusable = None;
    }

    #[inline]
    pub(crate) fn offset(&self) -> u32 {
        self.output.code.len() as u32
    }

    pub(crate) fn new_label(&mut self) -> Label {
        self.labels.push(NONE);
        Label(self.labels.len() as u32 - 1)
    }

    #[inline]
    pub(crate) fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.offset();
        self.fusable = None;
        self.list(|| Item::Label(label));
    }

    pub(crate) fn offset_of(&self, label: Label) -> u32 {
        self.labels[label.0 as usize]
    }

    #[inline]
    fn list(&mut self, item: impl FnOnce() -> Item) {
        if self.output.listing.is_some() {
            self.add_line(item());
        }
    }

    #[cold]
    fn add_line(&mut self, item: Item) {
        let offset = self.offset();
        let listing = self.output.listing.get_or_insert_default();
        if matches!(item, Item::Label(_)) {
            listing.step = Step::Other;
        }
        let step = listing.step;
        listing.lines.push(Line { offset, step, item });
    }

    /// Tells the listing what the code up to the next label is for.
    #[inline]
    pub(crate) fn mark(&mut self, step: Step) {
        if let Some(listing) = &mut self.output.listing {
            listing.step = step;
        }
    }

    pub(crate) fn push(&mut self, inst: &Inst, registers: [PhysReg; 4], reference: Reference) {
        self.push_inline(inst, registers, || reference);
    }

    #[inline(always)]
    pub(crate) fn push_inline(
        &mut self,
        inst: &Inst,
        registers: [PhysReg; 4],
        reference: impl FnOnce() -> Reference,
    ) {
        self.list(|| {
            let regs = registers.map(PhysReg::reg);
            Item::Inst(Inst { regs, ..*inst }, reference())
        });
        let encoding = inst.encode(registers);
        if inst.row().words == 2 {
            self.output
                .code
                .extend(((encoding >> 32) as u32).to_le_bytes());
        }
        self.output.code.extend((encoding as u32).to_le_bytes());
        self.fusable = None;
    }

    /// Takes back the last instruction, which is one word.
    pub(crate) fn pop(&mut self) {
        self.output.code.truncate(self.output.code.len() - 4);
        if let Some(listing) = &mut self.output.listing {
            listing.lines.pop();
        }
    }

    /// Numbers a reference that has a long form. Returns `None` if it must take that form.
    #[inline]
    pub(crate) fn short_site(&mut self) -> Option<u32> {
        self.sites += 1;
        let site = self.sites - 1;
        (self.far_sites.get(site as usize) != Some(&true)).then_some(site)
    }

    #[inline]
    pub(crate) fn push_to_label(
        &mut self,
        inst: &Inst,
        registers: [PhysReg; 4],
        label: Label,
        site: u32,
    ) {
        let (position, width) = inst.row().reach.expect("the row has a label");
        self.fixups.push(Fixup {
            offset: self.offset(),
            label,
            position,
            width,
            site,
        });
        self.push(inst, registers, Reference::Label(label));
    }

    /// Makes the last relocation refer to `label`.
    pub(crate) fn aim_relocation(&mut self, label: Label) {
        self.own_relocations
            .push((self.output.relocations.len() - 1, label));
    }

    /// Pushes a prefixed instruction whose 34 bits hold the distance to `label`.
    pub(crate) fn push_pc_relative(&mut self, inst: &Inst, label: Label) {
        self.prefixed.push((self.offset(), label));
        self.push(inst, inst.physical_regs(), Reference::Distance(label));
    }

    pub(crate) fn push_entry(&mut self, label: Label, table: Label) {
        let offset = self.offset();
        self.entries.push(Entry {
            offset,
            label,
            table,
        });
        self.push_data(&[0; 4], || Item::Entry(label, table));
    }

    pub(crate) fn push_data(&mut self, bytes: &[u8], item: impl FnOnce() -> Item) {
        self.list(item);
        self.output.code.extend_from_slice(bytes);
        self.fusable = None;
    }

    pub(crate) fn push_zeros(&mut self, count: u32) {
        if count != 0 {
            self.push_data(&[], || Item::Zeros(count));
            self.output.code.resize((self.offset() + count) as usize, 0);
        }
    }

    /// Fills in every label's uses, or else notes those that need their long form and returns false.
    pub(crate) fn resolve(&mut self) -> bool {
        let mut all_reach = true;
        for fixup in &self.fixups {
            let words = self.words_to(fixup);
            all_reach &= fixup.reaches(words);
            let field = (words as u32 & ((1 << fixup.width) - 1)) << fixup.position;
            set_bits(&mut self.output.code, fixup.offset, field);
        }
        if !all_reach {
            self.far_sites.resize(self.sites as usize, false);
            // Long forms push other labels away. A margin that grows with each attempt ends that soon.
            for fixup in self.fixups.iter().filter(|fixup| fixup.site != NONE) {
                let words = self.words_to(fixup);
                self.far_sites[fixup.site as usize] =
                    !fixup.reaches(words + (words << (2 * self.attempts)) / 32);
            }
            return false;
        }
        for entry in &self.entries {
            let distance = self
                .offset_of(entry.label)
                .wrapping_sub(self.offset_of(entry.table));
            set_bits(&mut self.output.code, entry.offset, distance);
        }
        for &(offset, label) in &self.prefixed {
            let distance = i64::from(self.offset_of(label)) - i64::from(offset);
            set_bits(
                &mut self.output.code,
                offset,
                (distance >> 16) as u32 & 0x3_ffff,
            );
            set_bits(&mut self.output.code, offset + 4, distance as u32 & 0xffff);
        }
        for &(index, label) in &self.own_relocations {
            self.output.relocations[index].addend += i64::from(self.offset_of(label));
        }
        true
    }

    #[inline]
    fn words_to(&self, fixup: &Fixup) -> i64 {
        debug_assert_ne!(
            self.offset_of(fixup.label),
            NONE,
            "{:?} is unbound",
            fixup.label
        );
        (i64::from(self.offset_of(fixup.label)) - i64::from(fixup.offset)) / 4
    }
}

impl Fixup {
    #[inline]
    fn reaches(&self, words: i64) -> bool {
        matches!(words >> (self.width - 1), 0 | -1)
    }
}

#[inline]
fn set_bits(code: &mut [u8], offset: u32, bits: u32) {
    let word = code[offset as usize..]
        .first_chunk_mut()
        .expect("it was pushed");
    *word = (u32::from_le_bytes(*word) | bits).to_le_bytes();
}
