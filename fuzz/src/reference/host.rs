//! Runs a program through Cranelift's x86-64 back end, in a child process that is free to trap.

use crate::compile::number;
use crate::panics::without_panic;
use crate::{Families, Family, Outcome, Program};
use cranelift_codegen::ir::{
    AtomicRmwOp, Endianness, Function, InstructionData, TrapCode, types::I128,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module};
use iced_x86::{Decoder, DecoderOptions};
use itertools::Itertools;
use memmap2::MmapMut;
use powerlift_runner::{Failure, bind_names, defined_name};
use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicPtr, Ordering};

const TIME_LIMIT_SECONDS: u32 = 20;

/// The outcome for each input, unless the back end lacks something that the program uses.
pub fn run_on_host(program: &Program) -> Option<Vec<Outcome>> {
    let image = Image::compile(program)?;
    Some(
        program
            .inputs
            .iter()
            .map(|input| image.run(input))
            .collect(),
    )
}

/// The back end's code for a program, unless it lacks something that the program uses.
pub fn disassemble(program: &Program) -> Option<String> {
    let image = Image::compile(program)?;
    let listings = program
        .functions
        .iter()
        .zip(&image.functions)
        .map(|(function, (_, code))| {
            let instructions =
                Decoder::new(64, code.code_buffer(), DecoderOptions::NONE).into_iter();
            let lines = instructions.map(|inst| format!("{:4x}  {inst}\n", inst.ip()));
            format!("{}:\n{}", defined_name(function), lines.format(""))
        });
    Some(listings.collect())
}

/// Whether the back end would mistake part of a function instead of refusing it.
fn is_beyond_back_end(function: &Function) -> bool {
    let dfg = &function.dfg;
    let families: Families = dfg
        .values()
        .flat_map(|v| Family::of_type(dfg.value_type(v)))
        .collect();
    let mut insts = function
        .layout
        .blocks()
        .flat_map(|block| function.layout.block_insts(block));
    !families.is_disjoint(Family::UNCOMMON)
        || insts.any(|inst| {
            let order = dfg.insts[inst]
                .memflags()
                .and_then(|f| dfg.mem_flags[f].explicit_endianness());
            // A 128-bit atomic store or exchange can store a stale register when both its halves are one value.
            let exchanges = matches!(
                dfg.insts[inst],
                InstructionData::AtomicRmw {
                    op: AtomicRmwOp::Xchg,
                    ..
                } | InstructionData::StoreNoOffset { .. }
            );
            order == Some(Endianness::Big) || exchanges && dfg.ctrl_typevar(inst) == I128
        })
}

/// A program in executable memory.
struct Image {
    /// Present until the image is dropped.
    module: Option<JITModule>,
    functions: Vec<(FuncId, CompiledCode)>,
}

impl Image {
    fn compile(program: &Program) -> Option<Self> {
        if program.functions.iter().any(is_beyond_back_end) {
            return None;
        }
        // The back end's tail calls need frame pointers.
        let settings = vec![
            ("preserve_frame_pointers", "true"),
            ("enable_verifier", "false"),
        ];
        let flags = Program {
            settings,
            functions: Vec::new(),
            inputs: Vec::new(),
        }
        .flags(OptLevel::None);
        let isa = cranelift_native::builder().ok()?.finish(flags).ok()?;
        let builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
        let mut image = Self {
            module: Some(JITModule::new(builder)),
            functions: Vec::new(),
        };
        let module = image.module.as_mut()?;

        for function in &program.functions {
            let mut context = Context::for_function(function.clone());
            adapt(&mut context.func, program);
            let id = module
                .declare_function(
                    &defined_name(function),
                    Linkage::Local,
                    &context.func.signature,
                )
                .ok()?;
            without_panic(|| module.define_function(id, &mut context).ok()).ok()??;
            image.functions.push((id, context.take_compiled_code()?));
        }
        module.finalize_definitions().ok()?;
        Some(image)
    }

    fn address(&self, id: FuncId) -> *const u8 {
        self.module
            .as_ref()
            .expect("not yet dropped")
            .get_finalized_function(id)
    }

    fn trap_at(&self, address: u64) -> Option<TrapCode> {
        self.functions.iter().find_map(|(id, code)| {
            let offset = address.wrapping_sub(self.address(*id) as u64);
            let site = code
                .buffer
                .traps()
                .iter()
                .find(|site| u64::from(site.offset) == offset);
            site.map(|site| site.code)
        })
    }

    fn run(&self, input: &[u8]) -> Outcome {
        let file = tempfile::tempfile().expect("a temporary file");
        file.set_len(input.len() as u64 + 8)
            .expect("room for the memory");
        // SAFETY: the file has no name, and the child writes to it only while this process waits.
        let mut shared = unsafe { MmapMut::map_mut(file.as_raw_fd()) }.expect("a shared mapping");
        let (memory, answer) = shared.split_last_chunk_mut().expect("room for the answer");
        memory.copy_from_slice(input);
        let entry = self.address(self.functions.last().expect("there is an entry").0);

        let mut status = 0;
        // SAFETY: the child calls only what is safe in a signal handler, so no other thread's
        // locks matter, and whatever the generated code does stays in the child.
        unsafe {
            match libc::fork() {
                -1 => panic!("cannot fork: {}", std::io::Error::last_os_error()),
                0 => run_in_child(entry, memory, answer),
                // libFuzzer's timer interrupts the wait.
                child => while libc::waitpid(child, &mut status, 0) != child {},
            }
        }
        let answer = u64::from_le_bytes(*answer);
        let result = match status {
            0 => Ok(answer),
            _ => Err(self.trap_at(answer).map_or_else(
                || Failure::Crash(format!("wait status {status:#x}")),
                Failure::Trap,
            )),
        };
        Outcome {
            result,
            memory: memory.to_vec(),
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if let Some(module) = self.module.take() {
            // SAFETY: only children ran the code, and they have ended.
            unsafe { module.free_memory() };
        }
    }
}

/// Numbers the callees as the module does, and replaces what only AArch64 has.
fn adapt(function: &mut Function, program: &Program) {
    bind_names(function, |name| number(&program.functions, name));
    let stencil = &mut function.stencil;
    for signature in stencil
        .dfg
        .signatures
        .values_mut()
        .chain([&mut stencil.signature])
    {
        if signature.call_conv == CallConv::AppleAarch64 {
            signature.call_conv = CallConv::SystemV;
        }
    }
    // The module may place each function anywhere.
    for callee in stencil.dfg.ext_funcs.values_mut() {
        callee.colocated = false;
    }
}

/// Ends the process with the entry's result in `answer`, or with status 1 and a signal's address.
///
/// # Safety
///
/// `entry` has the signature of a program's entry, and this process is a fresh child.
unsafe fn run_in_child(entry: *const u8, memory: &mut [u8], answer: *mut [u8; 8]) -> ! {
    static ANSWER: AtomicPtr<[u8; 8]> = AtomicPtr::new(std::ptr::null_mut());

    unsafe extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a `ucontext_t`, and `ANSWER` was set before the handler was.
        unsafe {
            let registers = (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            *ANSWER.load(Ordering::Relaxed) = registers[libc::REG_RIP as usize].to_le_bytes();
            libc::_exit(1);
        }
    }

    ANSWER.store(answer, Ordering::Relaxed);
    // SAFETY: all zeros are a valid `sigaction`, and the caller vouches for `entry`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        for signal in [
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGALRM,
        ] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        libc::alarm(TIME_LIMIT_SECONDS);
        let entry: extern "C" fn(*mut u8, u64) -> u64 = std::mem::transmute(entry);
        *answer = entry(memory.as_mut_ptr(), 0).to_le_bytes();
        libc::_exit(0)
    }
}
