//! Calls and data references, near and far.

use crate::support::{constant, declare, successor};
use crate::{add, address_of, builder, call, module_with};
use cranelift_module::{DataDescription, Linkage, Module, ModuleResult};
use powerlift::RelocationKind::{Aarch64Call26, Ppc64Rel24, Ppc64Rel24NoToc};
use powerlift::jit::{
    ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider, JITModule,
};
use std::io;

/// Past the reach of a call, of `adrp`, and of one TOC pointer.
const GAP: usize = 5 << 30;

/// Takes each allocation from the next arena in turn.
struct Scattered(Vec<ArenaMemoryProvider>, usize);

impl JITMemoryProvider for Scattered {
    fn allocate(&mut self, size: usize, align: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
        self.1 = (self.1 + 1) % self.0.len();
        self.0[self.1].allocate(size, align, kind)
    }

    unsafe fn free_memory(&mut self) {
        for arena in &mut self.0 {
            // SAFETY: the caller's promise.
            unsafe { JITMemoryProvider::free_memory(arena) };
        }
    }

    fn finalize(&mut self, protection: BranchProtection) -> ModuleResult<()> {
        (self.0.iter_mut()).try_for_each(|arena| JITMemoryProvider::finalize(arena, protection))
    }
}

extern "C" fn thousand() -> i64 {
    1000
}

#[test]
fn calls_and_data_reach_across_gigabytes() {
    let arenas = [(); 3].map(|()| ArenaMemoryProvider::new_with_size(GAP).unwrap());
    let mut builder = builder();
    builder.memory_provider(Box::new(Scattered(arenas.into(), 0)));
    builder.symbol("thousand", thousand as *const u8);
    let mut module = JITModule::new(builder);
    let number = module
        .declare_data("number", Linkage::Local, false, false)
        .unwrap();
    let mut data = DataDescription::new();
    data.define(20_i64.to_le_bytes().into());
    module.define_data(number, &data).unwrap();

    // Each loads after its call, which on POWER takes its own TOC pointer back.
    let adder = |name: &str, callee: &str, convention: &str| {
        format!(
            "function %{name}() -> i64 system_v {{
                gv0 = symbol colocated %number
                fn0 = colocated %{callee}() -> i64 {convention}
            block0:
                v0 = call fn0()
                v1 = symbol_value.i64 gv0
                v2 = load.i64 v1
                v3 = iadd v0, v2
                return v3
            }}\n"
        )
    };
    let jumps = "function %jumper() -> i64 tail {
            fn0 = colocated %landing() -> i64 tail
        block0:
            return_call fn0()
        }
        function %landing() -> i64 tail {
            fn0 = colocated %outer() -> i64 system_v
        block0:
            v0 = call fn0()
            return v0
        }";
    add(
        &mut module,
        &(adder("inner", "thousand", "system_v") + &adder("outer", "inner", "system_v")),
    );
    let distance =
        (address_of(&module, "inner") as usize).abs_diff(address_of(&module, "outer") as usize);
    assert!(distance > 4 << 30, "{distance}");
    assert_eq!(call(&module, "outer"), 1040);
    add(&mut module, &(adder("top", "jumper", "tail") + jumps));
    assert_eq!(call(&module, "top"), 1060);
    // SAFETY: nothing of the module is used again.
    unsafe { module.free_memory() };
}

#[test]
fn a_near_call_is_direct() {
    let mut module = module_with(builder(), &constant("callee", 1));
    let (id, mut ctx) = declare(
        &mut module,
        &(successor("caller", "near") + &constant("near", 1)),
    )
    .remove(0);
    let relocations = &module.define_and_inspect(id, &mut ctx).unwrap().relocations;
    let is_call = |kind| matches!(kind, Aarch64Call26 | Ppc64Rel24 | Ppc64Rel24NoToc);
    let offset = relocations.iter().find(|r| is_call(r.kind)).unwrap().offset;
    add(&mut module, &constant("near", 1));

    let site = address_of(&module, "caller").wrapping_add(offset as usize);
    // SAFETY: an instruction of the function is there.
    let instruction = unsafe { site.cast::<i32>().read() };
    let distance = match cfg!(target_arch = "powerpc64") {
        true => instruction << 6 >> 6 & !3,
        false => instruction << 6 >> 4,
    };
    assert_eq!(
        site.wrapping_offset(distance as isize),
        address_of(&module, "near")
    );
}
