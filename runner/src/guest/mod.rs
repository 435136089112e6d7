//! The process in which programs run.
//!
//! Its standard input is a socket for requests and events (see `serve.clif`). Its standard output
//! is a file that backs all its writable memory, so the host reads and writes that directly.

mod executable;
mod linux;
mod quadword;

pub(crate) use executable::SERVE;

use linux::Linux;
use powerlift::{Arch, Cpu};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The largest page of either architecture.
const PAGE: u64 = 64 << 10;
const MIB: u64 = 1 << 20;

/// The address of the memory file's first byte. It needs over 32 bits, and fits in 39.
const SHARED: u64 = 0x20_0000_0000;
/// Far below the rest, so that an overflowing frame of any size lands in unmapped memory.
const STACK: Region = Region::at(0, 64 * MIB);
const SIGNAL_STACK: Region = Region::at(65 * MIB, MIB);
/// Arguments and results.
pub(crate) const VALUES: Region = Region::at(67 * MIB, 4 * MIB);
pub(crate) const SCRATCH: Region = Region::at(72 * MIB, 16 * MIB);
const REGIONS: [Region; 4] = [STACK, SIGNAL_STACK, VALUES, SCRATCH];
/// Where in the file an image waits to be loaded.
const IMAGE_OFFSET: u64 = 96 * MIB;
/// The address of the loaded image.
pub(crate) const CODE: u64 = 0x30_0000_0000;

const MEMORY_FD: u64 = 1;
const ERRORS_FD: u64 = 2;
const SYSCALL_TIMEOUT: Duration = Duration::from_secs(60);

// Linux's constants, which the two architectures share.
const F_SETFL: u64 = 4;
const F_SETOWN: u64 = 8;
const O_ASYNC: u64 = 0x2000;
const PROT_READ_WRITE: u64 = 0x3;
const PROT_READ_EXEC: u64 = 0x5;
const MAP_SHARED_FIXED: u64 = 0x11;
const MAP_PRIVATE_FIXED_ANONYMOUS: u64 = 0x32;
const SA_SIGINFO_ONSTACK_NODEFER: u64 = 0x4800_0004;
const SIGNALS: [(u64, &str); 5] = [
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (7, "SIGBUS"),
    (8, "SIGFPE"),
    (11, "SIGSEGV"),
];

/// Memory that the guest shares with the host.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) address: u64,
    pub(crate) size: u64,
}

impl Region {
    const fn at(offset: u64, size: u64) -> Self {
        Self {
            address: SHARED + offset,
            size,
        }
    }
}

/// The arguments with which the guest reached `serve`, as a signal handler or by a call.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    /// One of the constants, a signal's number, or 0 with a request's result in `detail`.
    pub(crate) kind: u64,
    pub(crate) detail: u64,
    pub(crate) address: u64,
}

impl Event {
    pub(crate) const RETURNED: u64 = 0x100;
    pub(crate) const HOST_CALL: u64 = 0x101;
}

/// The QEMU program and the `-cpu` model that run a CPU's code.
pub fn qemu_for(cpu: Cpu) -> (&'static str, &'static str) {
    (Linux::on(cpu.arch()).qemu, linux::qemu_model(cpu))
}

/// Why there is no process to run code in.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// QEMU is not installed.
    #[error("{0} is not on PATH; install the package qemu-user")]
    NoQemu(&'static str),
    /// Anything else.
    #[error("cannot start a process for {0}: {1}")]
    Failed(Cpu, Box<dyn std::error::Error + Send + Sync>),
}

pub(crate) struct Guest {
    arch: Arch,
    linux: &'static Linux,
    process: Child,
    socket: UnixStream,
    memory: File,
    code_size: u64,
}

impl Guest {
    /// With a `log`, it runs under QEMU, which lists there each instruction that it first reaches.
    pub(crate) fn start(cpu: Cpu, log: Option<&Path>) -> Result<Self, StartError> {
        let failed = |error: io::Error| StartError::Failed(cpu, error.into());
        let linux = Linux::on(cpu.arch());
        let bytes = executable::build(cpu.arch()).map_err(|e| StartError::Failed(cpu, e))?;
        let path = save_executable(&bytes).map_err(failed)?;
        let native = powerlift::native::cpu().is_some_and(|host| {
            log.is_none() && host.arch() == cpu.arch() && host.features().contains(cpu.features())
        });
        let mut command = Command::new(if native { &*path } else { linux.qemu.as_ref() });
        if let Some(log) = log {
            command.args(["-d", "in_asm", "-D"]).arg(log);
        }
        if !native {
            command.args(["-cpu", linux::qemu_model(cpu)]).arg(&path);
        }

        let (socket, guest_socket) = UnixStream::pair().map_err(failed)?;
        let memory = tempfile::tempfile().map_err(failed)?;
        memory.set_len(IMAGE_OFFSET).map_err(failed)?;
        command.stdin(OwnedFd::from(guest_socket));
        command.stdout(memory.try_clone().map_err(failed)?);
        let process = match command.stderr(Stdio::piped()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound && !native => {
                return Err(StartError::NoQemu(linux.qemu));
            }
            process => process.map_err(failed)?,
        };
        // The command holds the guest's end of the socket, which must close when the guest dies.
        drop(command);
        let mut guest = Self {
            arch: cpu.arch(),
            linux,
            process,
            socket,
            memory,
            code_size: 0,
        };
        guest.prepare().map_err(failed)?;
        Ok(guest)
    }

    fn prepare(&mut self) -> io::Result<()> {
        self.receive(Instant::now() + SYSCALL_TIMEOUT)?;
        let linux = self.linux;
        // If the host is killed, its end of this pipe closes, and SIGIO ends even an endless loop.
        self.syscall(
            linux.fcntl,
            &[ERRORS_FD, F_SETOWN, self.process.id().into()],
        )?;
        self.syscall(linux.fcntl, &[ERRORS_FD, F_SETFL, O_ASYNC])?;
        for Region { address, size } in REGIONS {
            let (protection, flags) = (PROT_READ_WRITE, MAP_SHARED_FIXED);
            let offset = address - SHARED;
            self.syscall(
                linux.mmap,
                &[address, size, protection, flags, MEMORY_FD, offset],
            )?;
        }
        let stack = [SIGNAL_STACK.address, 0, SIGNAL_STACK.size];
        self.write(VALUES.address, stack.map(u64::to_le_bytes).as_flattened())?;
        self.syscall(linux.sigaltstack, &[VALUES.address])?;
        // The handler never returns, so its signal must not be blocked.
        let action = [SERVE, SA_SIGINFO_ONSTACK_NODEFER, 0, 0];
        self.write(VALUES.address, action.map(u64::to_le_bytes).as_flattened())?;
        for (signal, _) in SIGNALS {
            self.syscall(linux.sigaction, &[signal, VALUES.address, 0, 8])?;
        }
        Ok(())
    }

    /// Puts `image` at [`CODE`].
    pub(crate) fn load(&mut self, image: &[u8]) -> io::Result<()> {
        let image = match self.arch {
            Arch::Ppc64 => self.with_working_quadwords(image)?,
            Arch::Aarch64 => image.into(),
        };
        self.map_code(&image)
    }

    /// The pages are fresh, so the kernel flushes the caches.
    fn map_code(&mut self, image: &[u8]) -> io::Result<()> {
        let linux = self.linux;
        let length = image.len() as u64;
        let size = length.next_multiple_of(PAGE);
        if self.code_size > size {
            self.syscall(linux.munmap, &[CODE, self.code_size])?;
        }
        self.code_size = size;
        self.memory.write_all_at(image, IMAGE_OFFSET)?;
        let flags = MAP_PRIVATE_FIXED_ANONYMOUS;
        self.syscall(linux.mmap, &[CODE, size, PROT_READ_WRITE, flags, u64::MAX])?;
        if self.syscall(linux.pread, &[MEMORY_FD, CODE, length, IMAGE_OFFSET])? != length {
            return Err(io::Error::other("the program is too large to load"));
        }
        self.syscall(linux.mprotect, &[CODE, size, PROT_READ_EXEC])?;
        Ok(())
    }

    /// Abandons whatever the guest was doing, and jumps to `function` on an empty stack.
    pub(crate) fn enter(&mut self, function: u64, deadline: Instant) -> io::Result<Event> {
        // POWER's callees write to their caller's frame.
        let stack_pointer = STACK.address + STACK.size - 256;
        self.request(
            &[executable::SWITCH_STACK, function, stack_pointer],
            deadline,
        )
    }

    /// Returns from the latest call of `serve`.
    pub(crate) fn resume(&mut self, deadline: Instant) -> io::Result<Event> {
        self.request(&[], deadline)
    }

    /// The name of the signal that caused `event`, and the address of its instruction.
    pub(crate) fn signal(&self, event: Event) -> io::Result<(&'static str, u64)> {
        let (_, name) = (SIGNALS.into_iter())
            .find(|&(number, _)| u64::from(event.kind as u32) == number)
            .ok_or_else(|| io::Error::other("the guest sent an unknown event"))?;
        let mut address = [0; 8];
        self.read(event.address + self.linux.context_pc, &mut address)?;
        Ok((name, u64::from_le_bytes(address)))
    }

    pub(crate) fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let offset = file_offset(address, bytes.len() as u64)?;
        self.memory.read_exact_at(bytes, offset)
    }

    pub(crate) fn read_vec(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        file_offset(address, length)?;
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let offset = file_offset(address, bytes.len() as u64)?;
        self.memory.write_all_at(bytes, offset)
    }

    fn syscall(&mut self, number: u64, arguments: &[u64]) -> io::Result<u64> {
        let mut request = [executable::SYSCALL, 0, 0, 0, 0, 0, 0, number];
        request[1..][..arguments.len()].copy_from_slice(arguments);
        let event = self.request(&request, Instant::now() + SYSCALL_TIMEOUT)?;
        match event.detail as i64 {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            _ => Ok(event.detail),
        }
    }

    fn request(&mut self, words: &[u64], deadline: Instant) -> io::Result<Event> {
        let mut request = [0; 8];
        request[..words.len()].copy_from_slice(words);
        let sent = (self.socket).write_all(request.map(u64::to_le_bytes).as_flattened());
        sent.map_err(|_| self.last_words())?;
        self.receive(deadline)
    }

    fn receive(&mut self, deadline: Instant) -> io::Result<Event> {
        let patience = deadline.saturating_duration_since(Instant::now());
        if patience.is_zero() {
            return Err(ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(patience))?;
        let mut words = [[0; 8]; 3];
        let received = self.socket.read_exact(words.as_flattened_mut());
        received.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => self.last_words(),
            _ => error,
        })?;
        let [kind, detail, address] = words.map(u64::from_le_bytes);
        Ok(Event {
            kind,
            detail,
            address,
        })
    }

    /// Says why the process is gone.
    fn last_words(&mut self) -> io::Error {
        let stderr = self.process.stderr.take().map(io::read_to_string);
        let message = stderr.and_then(Result::ok).unwrap_or_default();
        match self.process.wait() {
            Ok(status) => {
                io::Error::other(format!("the guest ended ({status}) {}", message.trim()))
            }
            Err(error) => error,
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // Either fails only if the process has been reaped already.
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn save_executable(bytes: &[u8]) -> io::Result<tempfile::TempPath> {
    let mut file = tempfile::Builder::new()
        .prefix("powerlift-guest")
        .permissions(Permissions::from_mode(0o700))
        .tempfile()?;
    file.write_all(bytes)?;
    Ok(file.into_temp_path())
}

fn file_offset(address: u64, length: u64) -> io::Result<u64> {
    let inside = |region: &Region| {
        let offset = address.wrapping_sub(region.address);
        offset <= region.size && length <= region.size - offset
    };
    match length {
        0 => Ok(0),
        _ if REGIONS.iter().any(inside) => Ok(address - SHARED),
        _ => Err(io::Error::other(format!(
            "an access to {length} bytes at {address:#x}, outside the guest's memory"
        ))),
    }
}
