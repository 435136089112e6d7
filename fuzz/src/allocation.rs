//! Allocates a maze with few registers, and with operands bound to any of them.

use crate::compile::number;
use crate::generate::Choices;
use crate::maze::maze;
use powerlift_isa::mir::{Clobbers, Function};
use powerlift_isa::{Binding, Class, Cpu, PhysReg, RegSet, RegisterFile, Settings, Target, Width};
use powerlift_lower::{Lowerer, Scope};
use powerlift_regalloc::Allocator;

/// An instruction has up to four operands, which may all need the same class.
const FEWEST: u32 = 4;

/// Panics unless the checker accepts what the allocator makes of these bytes.
pub(crate) fn check(bytes: &[u8]) {
    let choices = &mut Choices::new(bytes);
    let cpu = choices.pick(&Cpu::ALL);
    let target = Target {
        arch: cpu.arch(),
        features: cpu.features(),
        settings: Settings::default(),
    };
    let file = few_registers(choices, &target);
    let program = maze(choices, 0);
    let mut source = program.functions[program.entry()].clone();
    powerlift_runner::bind_names(&mut source, |name| number(&program.functions, name));
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &|symbol| format!("{symbol:?}"),
    };
    let mut function = (Lowerer::new(target).lower(&source, scope).cloned())
        .unwrap_or_else(|refusal| panic!("{refusal}\n{source}"));
    rebind(choices, &mut function, &file);
    let mut allocator = Allocator::default();
    let allocation = allocator.allocate(&function, file);
    if let Err(violation) = powerlift_regalloc::check(&function, &file, allocation) {
        panic!("{violation}\n{file:?}\n{function}\n{allocation:?}");
    }
}

fn few_registers(choices: &mut Choices<'_>, target: &Target) -> RegisterFile {
    let usual = target.register_file(cranelift_codegen::isa::CallConv::SystemV);
    let mut allocatable = RegSet::EMPTY;
    for class in [Class::Gpr, Class::Vector16, Class::Altivec] {
        for _ in 0..FEWEST + choices.below(4) {
            let left = (usual.allocatable & class.registers()) - allocatable;
            allocatable |= choices.pick_any(left).into_iter().collect();
        }
    }
    RegisterFile {
        allocatable,
        volatile: subset(choices, allocatable),
        call_clobbers: clobbers(choices, allocatable),
        ..usual
    }
}

fn subset(choices: &mut Choices<'_>, registers: RegSet) -> RegSet {
    let chance = choices.pick(&[0, 50, 100]);
    registers.filter(|_| choices.percent(chance)).collect()
}

fn clobbers(choices: &mut Choices<'_>, registers: RegSet) -> Clobbers {
    let whole = subset(choices, registers);
    let upper_half = subset(choices, (registers & Width::Vector.bank()) - whole);
    Clobbers { whole, upper_half }
}

/// Gives each call, entry and exit its own convention within `file`.
fn rebind(choices: &mut Choices<'_>, function: &mut Function, file: &RegisterFile) {
    for binding in &mut function.bindings {
        if binding.clobbers != Clobbers::default() {
            let own = clobbers(choices, file.allocatable);
            binding.clobbers = choices.pick(&[file.call_clobbers, own]);
        }
        for operands in [binding.uses, binding.defs] {
            let mut free = file.allocatable;
            for (reg, register) in &mut function.bound[operands] {
                let bank = function.widths[reg.index()].bank();
                let chosen: Option<PhysReg> = choices.pick_any(free & bank);
                *register = chosen.expect("a maze binds at most two operands of a bank");
                free -= RegSet::of(*register);
            }
        }
    }
}
