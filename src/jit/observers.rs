//! Tells the unwinder, perf and GDB about finalized code.

use super::host::{self, RegisteredFrames};
use crate::Arch;
use crate::module::{Symbols, Target, function_symbol};
use crate::unwind::UnwindTable;
use cranelift_module::FuncId;
use gimli::write::{Address, CallFrameInstruction, EndianVec};
use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::Range;

/// The tools that are to know the functions' names.
pub(super) struct Tools {
    pub(super) perf: bool,
    #[cfg(feature = "gdb")]
    pub(super) gdb: bool,
}

impl Tools {
    pub(super) fn from_environment() -> Self {
        Self {
            perf: std::env::var_os("PERF_BUILDID_DIR").is_some(),
            #[cfg(feature = "gdb")]
            gdb: false,
        }
    }
}

/// A function that is not finalized yet.
pub(super) struct NewFunction {
    pub(super) id: FuncId,
    /// Its addresses, with its veneers.
    pub(super) extent: Range<usize>,
    /// Whether only padding lies between it and the function before, in one buffer.
    pub(super) follows_previous: bool,
    pub(super) code_size: u32,
    pub(super) unwind: Option<Vec<(u32, CallFrameInstruction)>>,
}

/// What is registered for a run of neighbouring functions. Dropping it withdraws it.
struct Registration {
    _frames: Option<RegisteredFrames>,
    #[cfg(feature = "gdb")]
    _gdb: Option<super::gdb::SymbolFile>,
}

pub(super) struct Observers {
    arch: Arch,
    unwinds: bool,
    tools: Tools,
    /// By the address of the first function.
    registrations: BTreeMap<usize, Registration>,
}

impl Observers {
    pub(super) fn new(tools: Tools, target: &Target) -> Self {
        Self {
            arch: target.arch,
            unwinds: target.isa.flags().unwind_info() && host::runs(target.arch),
            tools,
            registrations: BTreeMap::new(),
        }
    }

    pub(super) fn announce(
        &mut self,
        symbols: &Symbols,
        functions: &[NewFunction],
    ) -> io::Result<()> {
        // libgcc searches its tables one by one, and needs them not to interleave.
        for run in functions.chunk_by(|_, next| next.follows_previous) {
            let eh_frame = self.eh_frame(run);
            let registration = Registration {
                // SAFETY: gimli wrote the table, from the assembler's programs for this code.
                _frames: (!eh_frame.is_empty())
                    .then(|| unsafe { RegisteredFrames::new(&eh_frame) }),
                #[cfg(feature = "gdb")]
                _gdb: (self.tools.gdb)
                    .then(|| super::gdb::SymbolFile::new(symbols, run, &eh_frame)),
            };
            self.registrations.insert(run[0].extent.start, registration);
        }
        if self.tools.perf {
            append_to_perf_map(symbols, functions)?;
        }
        Ok(())
    }

    /// Withdraws what was announced for these addresses.
    pub(super) fn withdraw(&mut self, addresses: Range<usize>) {
        self.registrations
            .extract_if(addresses, |_, _| true)
            .for_each(drop);
    }

    fn eh_frame(&self, functions: &[NewFunction]) -> Vec<u8> {
        if !self.unwinds {
            return Vec::new();
        }
        let mut table = UnwindTable::new(self.arch, gimli::DW_EH_PE_absptr);
        for function in functions {
            if let Some(program) = &function.unwind {
                let address = Address::Constant(function.extent.start as u64);
                table.add(address, function.code_size, program);
            }
        }
        table.write(EndianVec::new(gimli::LittleEndian)).into_vec()
    }
}

/// The code outlives a module that is merely dropped, and so must its tables.
impl Drop for Observers {
    fn drop(&mut self) {
        std::mem::take(&mut self.registrations)
            .into_values()
            .for_each(std::mem::forget);
    }
}

fn append_to_perf_map(symbols: &Symbols, functions: &[NewFunction]) -> io::Result<()> {
    let mut lines = Vec::new();
    for NewFunction { id, extent, .. } in functions {
        let name = symbols.name(function_symbol(*id)).replace('\n', " ");
        writeln!(lines, "{:x} {:x} {name}", extent.start, extent.len())?;
    }
    // In one write, so that the lines of other modules do not cut in.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    (OpenOptions::new().create(true).append(true).open(path)?).write_all(&lines)
}
