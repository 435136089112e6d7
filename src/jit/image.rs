//! A module's definitions in memory: placing, linking and freeing them.

use super::memory::{Kind, Memory, allocation_error};
use super::observers::{NewFunction, Observers};
use super::resolver::Resolver;
use super::{Interrupt, host};
use crate::link::{self, Definition};
use crate::module::{Data, Origin, Store, Symbols, function_symbol, item_of, refusal};
use crate::{CompiledFunction, EntryPoint, Relocation, SourcePosition, Symbol, TrapSite};
use anyhow::{Context, anyhow};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use cranelift_module::{DataId, FuncId, FuncOrDataId, Linkage, ModuleError, ModuleResult};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;

/// What is at an address in a module's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeLocation {
    /// The function.
    pub function: FuncId,
    /// The distance from its first byte.
    pub offset: u32,
    /// What it means if the instruction there raises a signal.
    pub trap: Option<TrapCode>,
    /// The source location of the instruction, or the default one.
    pub source: SourceLoc,
}

/// A function or a data object in memory.
#[derive(Clone, Default)]
struct Placed {
    address: usize,
    /// With a function's veneers.
    size: usize,
    finalized: bool,
    entry_point: Option<EntryPoint>,
    relocations: Box<[Relocation]>,
    traps: Box<[TrapSite]>,
    source_positions: Box<[SourcePosition]>,
    #[cfg(feature = "wasmtime-unwinder")]
    exception_table: Box<[u8]>,
}

impl Placed {
    fn definition(&self) -> Definition {
        Definition {
            address: self.address as u64,
            entry_point: self.entry_point,
        }
    }

    /// The functions that it refers to.
    fn referents(&self) -> impl Iterator<Item = FuncId> {
        (self.relocations.iter()).filter_map(|relocation| match item_of(relocation.symbol)? {
            FuncOrDataId::Func(id) => Some(id),
            FuncOrDataId::Data(_) => None,
        })
    }
}

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Undefined,
    Placed(Placed),
    Freed,
}

pub(crate) struct Image {
    memory: Memory,
    resolver: Resolver,
    observers: Observers,
    /// The code holds its address, and may outlive the module.
    interrupt: ManuallyDrop<Option<Interrupt>>,
    functions: SecondaryMap<FuncId, Slot>,
    data_objects: SecondaryMap<DataId, Slot>,
    functions_by_address: BTreeMap<usize, FuncId>,
    new_functions: Vec<NewFunction>,
    new_data: Vec<DataId>,
    /// The finalized functions that were freed since the last finalization, and where they were.
    moved: Vec<(FuncId, usize)>,
    /// Each function, with each finalized item that refers to it. Kept from the first free on.
    referrers: Option<BTreeSet<(FuncId, FuncOrDataId)>>,
}

impl Image {
    pub(super) fn new(
        memory: Memory,
        resolver: Resolver,
        observers: Observers,
        interrupt: Option<Interrupt>,
    ) -> Self {
        Self {
            memory,
            resolver,
            observers,
            interrupt: ManuallyDrop::new(interrupt),
            functions: SecondaryMap::new(),
            data_objects: SecondaryMap::new(),
            functions_by_address: BTreeMap::new(),
            new_functions: Vec::new(),
            new_data: Vec::new(),
            moved: Vec::new(),
            referrers: None,
        }
    }

    fn slot(&self, item: FuncOrDataId) -> &Slot {
        match item {
            FuncOrDataId::Func(id) => &self.functions[id],
            FuncOrDataId::Data(id) => &self.data_objects[id],
        }
    }

    fn placed(&self, item: FuncOrDataId) -> Option<&Placed> {
        match self.slot(item) {
            Slot::Placed(placed) => Some(placed),
            Slot::Undefined | Slot::Freed => None,
        }
    }

    #[track_caller]
    pub(super) fn finalized(&self, symbols: &Symbols, symbol: Symbol) -> (*const u8, usize) {
        match item_of(symbol).and_then(|item| self.placed(item)) {
            Some(placed) if placed.finalized => (placed.address as *const u8, placed.size),
            Some(_) => panic!("`{}` is not finalized yet", symbols.name(symbol)),
            None => panic!("`{}` is not defined", symbols.name(symbol)),
        }
    }

    pub(super) fn locate(&self, address: usize) -> Option<CodeLocation> {
        let (start, &function) = self.functions_by_address.range(..=address).next_back()?;
        let placed = self.placed(FuncOrDataId::Func(function))?;
        let offset = (address - start < placed.size).then_some((address - start) as u32)?;
        let trap = placed
            .traps
            .binary_search_by_key(&offset, |trap| trap.offset);
        Some(CodeLocation {
            function,
            offset,
            trap: trap.ok().map(|index| placed.traps[index].code),
            source: crate::location_at(&placed.source_positions, offset),
        })
    }

    #[cfg(feature = "wasmtime-unwinder")]
    pub(super) fn exception_table(&self, address: usize) -> Option<(usize, &[u8])> {
        let placed = self.placed(FuncOrDataId::Func(self.locate(address)?.function))?;
        Some((placed.address, &placed.exception_table))
    }

    pub(super) fn mapped_bytes(&self) -> ModuleResult<usize> {
        match &self.memory {
            Memory::Own(buffers) => Ok(buffers.mapped_bytes()),
            Memory::Provided(..) => {
                Err(refusal(anyhow!("only the memory provider knows its size")))
            }
        }
    }

    pub(super) fn resolve(&self, symbols: &Symbols, symbol: Symbol) -> anyhow::Result<Definition> {
        let item = item_of(symbol);
        let name = match item.map(|item| self.slot(item)) {
            Some(Slot::Placed(placed)) => return Ok(placed.definition()),
            Some(Slot::Freed) => return Err(anyhow!("`{}` was freed", symbols.name(symbol))),
            Some(Slot::Undefined) | None => symbols.name(symbol),
        };
        let fallback = || match symbol {
            Symbol::Routine(routine) => routine.host_address().map(|address| address as usize),
            _ => (symbols.linkage(item?)? == Linkage::Preemptible).then_some(0),
        };
        let address = (self.resolver.find(&name).or_else(fallback)).with_context(|| {
            format!("`{name}` is defined neither in the module nor in the host")
        })?;
        Ok(Definition::foreign(address as u64))
    }

    fn new_items(&self) -> impl Iterator<Item = FuncOrDataId> {
        let functions = self
            .new_functions
            .iter()
            .map(|new| FuncOrDataId::Func(new.id));
        functions.chain(self.new_data.iter().copied().map(FuncOrDataId::Data))
    }

    pub(super) fn finalize(&mut self, symbols: &Symbols) -> ModuleResult<()> {
        for item in self.new_items() {
            // SAFETY: it has not been sealed, nor handed out to run.
            unsafe { self.link(symbols, item)? };
        }
        self.relink_moved(symbols)?;
        self.memory.seal()?;
        if !self.new_functions.is_empty() {
            host::flush_pipelines()
                .context("membarrier failed")
                .map_err(refusal)?;
        }

        let functions = self
            .new_functions
            .iter()
            .map(|new| FuncOrDataId::Func(new.id));
        for item in functions.chain(self.new_data.drain(..).map(FuncOrDataId::Data)) {
            let slot = match item {
                FuncOrDataId::Func(id) => &mut self.functions[id],
                FuncOrDataId::Data(id) => &mut self.data_objects[id],
            };
            if let Slot::Placed(placed) = slot {
                placed.finalized = true;
                if let Some(referrers) = &mut self.referrers {
                    referrers.extend(placed.referents().map(|referent| (referent, item)));
                }
            }
        }
        let announced = self.observers.announce(symbols, &self.new_functions);
        self.new_functions.clear();
        announced
            .context("cannot write perf's map")
            .map_err(refusal)
    }

    /// # Safety
    ///
    /// The item's memory must be writable, and not in use.
    unsafe fn link(&self, symbols: &Symbols, item: FuncOrDataId) -> ModuleResult<()> {
        let placed = self.placed(item).expect("only what is placed is linked");
        // SAFETY: the caller's promise, for the bytes that were allocated for the item.
        let bytes = unsafe { bytes_at(placed.address, placed.size) };
        let resolve = |symbol| self.resolve(symbols, symbol);
        link::apply(bytes, placed.definition(), &placed.relocations, resolve)
            .map_err(|cause| cannot_link(symbols, item, cause))?;
        if matches!(item, FuncOrDataId::Func(_)) {
            host::flush_instruction_cache(bytes);
        }
        Ok(())
    }

    /// Points finalized code and data at the new definitions of the functions that were freed.
    fn relink_moved(&mut self, symbols: &Symbols) -> ModuleResult<()> {
        let mut callers = BTreeSet::new();
        for index in 0..self.moved.len() {
            let (moved, old_address) = self.moved[index];
            for referrer in self.referrers_of(moved) {
                match referrer {
                    FuncOrDataId::Func(_) => _ = callers.insert(referrer),
                    FuncOrDataId::Data(_) => self.repoint(symbols, referrer, moved, old_address)?,
                }
            }
        }
        for caller in callers {
            // SAFETY: whoever freed its callee promised that no code runs until this is over.
            unsafe {
                self.unseal(caller)?;
                self.link(symbols, caller)?;
            }
        }
        self.moved.clear();
        Ok(())
    }

    fn referrers_of(&self, id: FuncId) -> Vec<FuncOrDataId> {
        let first = (id, FuncOrDataId::Func(FuncId::from_u32(0)));
        let pairs = self.referrers.iter().flat_map(|pairs| pairs.range(first..));
        pairs
            .map_while(|&(referent, item)| (referent == id).then_some(item))
            .collect()
    }

    /// Rewrites the words of `data` that point to `moved`, unless the program has changed them.
    fn repoint(
        &mut self,
        symbols: &Symbols,
        data: FuncOrDataId,
        moved: FuncId,
        old_address: usize,
    ) -> ModuleResult<()> {
        // SAFETY: data shares no buffer with code.
        unsafe { self.unseal(data)? };
        let placed = self.placed(data).expect("data is never freed");
        let symbol = function_symbol(moved);
        for relocation in placed.relocations.iter().filter(|r| r.symbol == symbol) {
            let word = |address: u64| address.wrapping_add_signed(relocation.addend).to_le_bytes();
            // SAFETY: it is unsealed, and whoever freed the function promised that no code runs.
            let bytes = unsafe { bytes_at(placed.address + relocation.offset as usize, 8) };
            if *bytes == word(old_address as u64) {
                let target = self.resolve(symbols, symbol);
                let target = target.map_err(|cause| cannot_link(symbols, data, cause))?;
                bytes.copy_from_slice(&word(target.address));
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// No code in the item's buffer may run until the next seal.
    unsafe fn unseal(&mut self, item: FuncOrDataId) -> ModuleResult<()> {
        let address = self.placed(item).expect("a referrer is placed").address;
        let buffers = self.memory.buffers().expect("a function was freed");
        // SAFETY: the caller's promise.
        unsafe { buffers.unseal(address) }.map_err(allocation_error)
    }

    pub(super) fn check_can_free(&self, symbols: &Symbols, id: FuncId) -> ModuleResult<()> {
        let cause = match self.memory {
            Memory::Provided(..) => "a memory provider frees only all or nothing",
            _ if !self.is_defined(FuncOrDataId::Func(id)) => "it is not defined",
            _ => return Ok(()),
        };
        let name = symbols.name(function_symbol(id));
        Err(refusal(anyhow!("cannot free `{name}`: {cause}")))
    }

    /// # Safety
    ///
    /// As for [`JITModule::free_function`](super::JITModule::free_function).
    pub(super) unsafe fn free(&mut self, id: FuncId) {
        let mut referrers = self
            .referrers
            .take()
            .unwrap_or_else(|| self.find_referrers());
        let Slot::Placed(placed) = std::mem::replace(&mut self.functions[id], Slot::Freed) else {
            unreachable!("`check_can_free` comes first");
        };
        for referent in placed.referents() {
            referrers.remove(&(referent, FuncOrDataId::Func(id)));
        }
        self.referrers = Some(referrers);
        self.functions_by_address.remove(&placed.address);
        if placed.finalized {
            self.moved.push((id, placed.address));
        } else if let Some(index) = self.new_functions.iter().rposition(|new| new.id == id) {
            self.new_functions.remove(index);
            if let Some(next) = self.new_functions.get_mut(index) {
                next.follows_previous = false;
            }
        }
        let buffers = self.memory.buffers().expect("`check_can_free` comes first");
        // SAFETY: the caller's promise.
        unsafe {
            buffers.free(placed.address, |addresses| {
                self.observers.withdraw(addresses)
            })
        };
    }

    fn find_referrers(&self) -> BTreeSet<(FuncId, FuncOrDataId)> {
        let functions = self.functions.keys().map(FuncOrDataId::Func);
        (functions.chain(self.data_objects.keys().map(FuncOrDataId::Data)))
            .filter_map(|item| Some((item, self.placed(item).filter(|placed| placed.finalized)?)))
            .flat_map(|(item, placed)| placed.referents().map(move |referent| (referent, item)))
            .collect()
    }

    /// # Safety
    ///
    /// Nothing in the module may be used again.
    pub(super) unsafe fn free_all(mut self) {
        self.observers.withdraw(0..usize::MAX);
        // SAFETY: the caller's promise.
        unsafe { self.memory.free_all() };
        drop(ManuallyDrop::into_inner(self.interrupt));
    }

    /// Finds a place for `size` bytes that begin with `contents`.
    fn place(
        &mut self,
        contents: &[u8],
        size: usize,
        alignment: u64,
        kind: Kind,
    ) -> ModuleResult<Placed> {
        // Each definition has an address of its own, even if it is empty.
        let size = size.max(1);
        let address = self.memory.allocate(size, alignment, kind)?;
        // SAFETY: these bytes were just allocated.
        unsafe { bytes_at(address, size)[..contents.len()].copy_from_slice(contents) };
        Ok(Placed {
            address,
            size,
            ..Placed::default()
        })
    }
}

impl Store for Image {
    const HAS_TLS: bool = false;

    fn is_defined(&self, item: FuncOrDataId) -> bool {
        self.placed(item).is_some()
    }

    fn define_function(
        &mut self,
        _symbols: &Symbols,
        id: FuncId,
        function: &CompiledFunction,
        origin: Origin,
    ) -> ModuleResult<()> {
        let size = link::size_with_veneers(function.code.len(), &function.relocations);
        let placed = Placed {
            entry_point: (origin == Origin::Compiler).then_some(function.entry_point),
            relocations: function.relocations.as_slice().into(),
            traps: function.traps.as_slice().into(),
            source_positions: function.source_positions.as_slice().into(),
            #[cfg(feature = "wasmtime-unwinder")]
            exception_table: super::exceptions::table(_symbols.target.arch, function),
            ..self.place(&function.code, size, function.alignment.into(), Kind::Code)?
        };
        // A buffer starts on a page, so a function that does not is in that of the one before.
        let follows_previous = self.new_functions.last().is_some_and(|previous| {
            previous
                .extent
                .end
                .next_multiple_of(function.alignment as usize)
                == placed.address
                && !placed.address.is_multiple_of(region::page::size())
        });
        self.new_functions.push(NewFunction {
            id,
            extent: placed.address..placed.address + placed.size,
            follows_previous,
            code_size: function.code.len() as u32,
            unwind: (origin == Origin::Compiler).then(|| function.unwind.clone()),
        });
        self.functions_by_address.insert(placed.address, id);
        self.functions[id] = Slot::Placed(placed);
        Ok(())
    }

    fn define_data(&mut self, _: &Symbols, id: DataId, data: &Data<'_>) -> ModuleResult<()> {
        let kind = if data.writable {
            Kind::Writable
        } else {
            Kind::ReadOnly
        };
        let contents = data.contents.unwrap_or_default();
        self.data_objects[id] = Slot::Placed(Placed {
            relocations: data.relocations.as_slice().into(),
            ..self.place(contents, data.size, data.alignment, kind)?
        });
        self.new_data.push(id);
        Ok(())
    }
}

fn cannot_link(symbols: &Symbols, item: FuncOrDataId, cause: anyhow::Error) -> ModuleError {
    refusal(anyhow!(
        "cannot link `{}`: {cause}",
        symbols.item_name(item)
    ))
}

/// # Safety
///
/// The bytes must be writable, and nothing else may use them while the slice lives.
unsafe fn bytes_at<'a>(address: usize, size: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size) }
}
