//! Calls a program's functions in a guest.

use crate::glue::SLOT_SIZE;
use crate::guest::{self, Event, Guest, StartError};
use crate::{Program, runtime};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::TrapCode;
use powerlift::Cpu;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// Why a call has no results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// A signal arose at an instruction in the trap table.
    #[error("the trap {0}")]
    Trap(TrapCode),
    /// Any other signal arose, or the guest was lost.
    #[error("a crash: {0}")]
    Crash(String),
    /// It ran past the time limit.
    #[error("a hang: no result within {0:?}")]
    Hang(Duration),
    /// The function, or one that it needs, is among [`Program::errors`].
    #[error("a function that was not compiled")]
    NotCompiled,
}

/// A process that runs code for one CPU. It lasts across calls and programs.
pub struct Runner {
    cpu: Cpu,
    /// Absent after a hang, until the next call.
    guest: Option<Guest>,
    loaded: Option<u64>,
    timeout: Duration,
    log: Option<NamedTempFile>,
}

impl Runner {
    /// The guest's address for the memory of [`call_with_memory`](Self::call_with_memory).
    pub const MEMORY_ADDRESS: u64 = guest::SCRATCH.address;

    /// The most memory that a call can be given. Accesses just outside this much always fault.
    pub const MEMORY_SIZE: usize = guest::SCRATCH.size as usize;

    /// How long a call may take, unless [`set_timeout`](Self::set_timeout) says otherwise.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

    /// Starts a guest: natively if the host can run `cpu`'s code, and otherwise under QEMU.
    pub fn new(cpu: Cpu) -> Result<Self, StartError> {
        Self::start(cpu, None)
    }

    /// Starts a slower guest, always under QEMU, that can say what it has [`executed`](Self::executed).
    pub fn with_log(cpu: Cpu) -> Result<Self, StartError> {
        let log = NamedTempFile::new().map_err(|error| StartError::Failed(cpu, error.into()))?;
        Self::start(cpu, Some(log))
    }

    fn start(cpu: Cpu, log: Option<NamedTempFile>) -> Result<Self, StartError> {
        Ok(Self {
            cpu,
            guest: Some(Guest::start(cpu, log.as_ref().map(NamedTempFile::path))?),
            loaded: None,
            timeout: Self::DEFAULT_TIMEOUT,
            log,
        })
    }

    /// The function and offset of each instruction in the basic blocks that have been entered.
    ///
    /// It must be asked once for each program, before a call of the next.
    pub fn executed(&mut self, program: &Program) -> io::Result<Vec<(usize, u32)>> {
        let text = io::read_to_string(self.log.as_mut().ok_or(ErrorKind::Unsupported)?)?;
        let place = |line: &str| {
            let (address, _) = line.strip_prefix("0x")?.split_once(':')?;
            program.function_at(u64::from_str_radix(address, 16).ok()?)
        };
        Ok(text.lines().filter_map(place).collect())
    }

    /// Sets how long each call may take.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Calls the function of that index, on a stack of 64 MiB.
    ///
    /// # Panics
    ///
    /// If the program is for another CPU, or the number of arguments is wrong.
    pub fn call(
        &mut self,
        program: &Program,
        function: usize,
        arguments: &[DataValue],
    ) -> Result<Vec<DataValue>, Failure> {
        self.call_with_memory(program, function, arguments, &mut [])
    }

    /// As [`call`](Self::call), with `memory` at [`MEMORY_ADDRESS`](Self::MEMORY_ADDRESS).
    /// It is read back after a trap too.
    pub fn call_with_memory(
        &mut self,
        program: &Program,
        function: usize,
        arguments: &[DataValue],
        memory: &mut [u8],
    ) -> Result<Vec<DataValue>, Failure> {
        assert_eq!(program.cpu(), self.cpu, "the program is for another CPU");
        assert_eq!(arguments.len(), program.signature(function).params.len());
        assert!(memory.len() <= Self::MEMORY_SIZE, "too much memory");
        let entry = program.trampoline(function).ok_or(Failure::NotCompiled)?;

        // The guest is put back only if it is still in step with the host.
        let mut guest = match self.guest.take() {
            Some(guest) => guest,
            None => {
                self.loaded = None;
                Guest::start(self.cpu, self.log.as_ref().map(NamedTempFile::path))
                    .map_err(|error| Failure::Crash(error.to_string()))?
            }
        };
        let mut exchange = || {
            if self.loaded.replace(program.id) != Some(program.id) {
                guest.load(&program.image)?;
            }
            guest.write(guest::VALUES.address, &to_slots(arguments))?;
            guest.write(Self::MEMORY_ADDRESS, memory)?;
            let event = run(&mut guest, entry, Instant::now() + self.timeout)?;
            guest.read(Self::MEMORY_ADDRESS, memory)?;
            outcome(&guest, event, program, function)
        };
        let outcome = exchange().map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Failure::Hang(self.timeout),
            _ => Failure::Crash(error.to_string()),
        })?;
        self.guest = Some(guest);
        outcome
    }
}

/// Runs from `entry`, and serves the guest's calls of the host, until any other event.
fn run(guest: &mut Guest, entry: u64, deadline: Instant) -> io::Result<Event> {
    let mut event = guest.enter(entry, deadline)?;
    while event.kind == Event::HOST_CALL {
        runtime::perform(guest, event.detail as usize, event.address)?;
        event = guest.resume(deadline)?;
    }
    Ok(event)
}

fn outcome(
    guest: &Guest,
    event: Event,
    program: &Program,
    function: usize,
) -> io::Result<Result<Vec<DataValue>, Failure>> {
    if event.kind == Event::RETURNED {
        let returns = &program.signature(function).returns;
        let mut slots = vec![0; returns.len() * SLOT_SIZE];
        guest.read(guest::VALUES.address, &mut slots)?;
        let results = (slots.chunks(SLOT_SIZE).zip(returns))
            .map(|(slot, result)| DataValue::read_from_slice_le(slot, result.value_type));
        return Ok(Ok(results.collect()));
    }
    let (signal, address) = guest.signal(event)?;
    Ok(Err(match program.locate(address) {
        Some((_, _, Some(code))) => Failure::Trap(code),
        Some((name, offset, None)) => Failure::Crash(format!("{signal} at {name}+{offset:#x}")),
        None => Failure::Crash(format!("{signal} at {address:#x}")),
    }))
}

fn to_slots(values: &[DataValue]) -> Vec<u8> {
    let mut slots = vec![0; values.len() * SLOT_SIZE];
    for (slot, value) in slots.chunks_mut(SLOT_SIZE).zip(values) {
        value.write_to_slice_le(slot);
    }
    slots
}
