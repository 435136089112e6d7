//! Protection, freeing and redefinition.

use crate::support::{assert_error, constant, declare, define, function_id, successor};
use crate::{Function, add, address_of, builder, call, module_with};
use cranelift_codegen::Context;
use cranelift_module::{DataDescription, DataId, Module};
use powerlift::jit::{JITModule, SystemMemoryProvider};
use region::Protection;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// What this thread has taken from the heap, less what it has given back.
    static HEAP_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.set(HEAP_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.set(HEAP_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn redefine(module: &mut JITModule, clif: &str) {
    for (id, mut ctx) in declare(module, clif) {
        // SAFETY: no code of the module is running.
        unsafe { module.redefine_function(id, &mut ctx) }.unwrap();
    }
    module.finalize_definitions().unwrap();
}

/// A data object of two pointers to the function `name`.
fn pointers_to(module: &mut JITModule, name: &str, writable: bool) -> DataId {
    let id = module.declare_anonymous_data(writable, false).unwrap();
    let mut data = DataDescription::new();
    data.define_zeroinit(16);
    let function = module.declare_func_in_data(function_id(module, name), &mut data);
    data.write_function_addr(0, function);
    data.write_function_addr(8, function);
    module.define_data(id, &data).unwrap();
    id
}

/// QEMU's list of mappings merges neighbours that differ only in being executable, so ask no more.
/// It is right only while no other test runs, which `scripts/test` sees to.
fn is_writable(address: *const u8) -> bool {
    region::query(address).unwrap().is_writable()
}

#[test]
fn no_page_is_writable_and_executable() {
    let mut module = JITModule::new(builder());
    define(&mut module, &constant("one", 1)).unwrap();
    let code = module.get_address(&function_id(&module, "one").into());
    let data = [false, true].map(|writable| pointers_to(&mut module, "one", writable));
    assert_eq!(
        region::query(code).unwrap().protection(),
        Protection::READ_WRITE
    );
    module.finalize_definitions().unwrap();
    assert_eq!((is_writable(code), call(&module, "one")), (false, 1));
    let data = data.map(|id| is_writable(module.get_finalized_data(id).0));
    assert_eq!(data, [false, true]);
}

#[test]
fn data_gets_any_alignment() {
    let mut module = JITModule::new(builder());
    for alignment in [1, 1 << 20, 8, 1 << 16] {
        let id = module.declare_anonymous_data(true, false).unwrap();
        let mut data = DataDescription::new();
        data.define([3; 5].into());
        data.set_align(alignment);
        module.define_data(id, &data).unwrap();
        module.finalize_definitions().unwrap();
        let (address, size) = module.get_finalized_data(id);
        assert_eq!(address as u64 % alignment, 0);
        // SAFETY: the object is that long.
        assert_eq!(unsafe { std::slice::from_raw_parts(address, size) }, [3; 5]);
    }
}

#[test]
fn redefining_100_functions_1000_times_leaves_memory_flat() {
    let version = |value: i64| {
        (0..100)
            .map(|index| constant(&format!("f{index}"), value + index))
            .collect::<String>()
    };
    let mut module = module_with(builder(), &(version(0) + &successor("caller", "f99")));
    let versions = [1000, 2000].map(|value| declare(&mut module, &version(value)));
    let mut ctx = Context::new();
    let mut usage = Vec::with_capacity(1000);
    for round in 0..1000 {
        for (index, (id, template)) in versions[round % 2].iter().enumerate() {
            ctx.clear();
            ctx.func.clone_from(&template.func);
            // SAFETY: no code of the module is running.
            unsafe { module.redefine_function(*id, &mut ctx) }.unwrap();
            // Groups of many sizes share pages, and so die at different times.
            if index % (7 + round % 50) == 0 || index == 99 {
                module.finalize_definitions().unwrap();
            }
        }
        assert_eq!(call(&module, "caller"), [1100, 2100][round % 2]);
        usage.push((module.mapped_bytes().unwrap(), HEAP_BYTES.get()));
    }
    let peak = |rounds: &[(usize, isize)]| {
        let (mapped, heap): (Vec<_>, Vec<_>) = rounds.iter().copied().unzip();
        (
            mapped.into_iter().max().unwrap(),
            heap.into_iter().max().unwrap(),
        )
    };
    let (early, late) = (peak(&usage[..100]), peak(&usage[100..]));
    println!("peak (mapped, heap) bytes: {early:?} in rounds 1 to 100, {late:?} after");
    assert!(
        late.0 <= early.0 && late.1 <= early.1 + 4096,
        "{early:?} grew to {late:?}"
    );
}

#[test]
fn code_and_data_follow_a_redefinition() {
    let mut module = module_with(
        builder(),
        &(constant("base", 1) + &successor("early", "base")),
    );
    let [fixed, changing] =
        [false, true].map(|writable| pointers_to(&mut module, "base", writable));
    module.finalize_definitions().unwrap();
    let [fixed, changing] =
        [fixed, changing].map(|id| module.get_finalized_data(id).0 as *mut Function);
    // SAFETY: the object is writable, and holds two pointers.
    unsafe { changing.write(crate::function(&module, "early")) };

    redefine(&mut module, &constant("base", 10));
    add(
        &mut module,
        &(successor("late", "base") + &constant("other", 99)),
    );
    // This one calls, so on POWER it has another kind of entry point.
    redefine(&mut module, &successor("base", "other"));
    assert_eq!((call(&module, "early"), call(&module, "late")), (101, 101));
    // SAFETY: each object holds two pointers to functions.
    let results =
        [fixed, changing].map(|words| unsafe { [words.read()(0), words.add(1).read()(0)] });
    assert_eq!(results, [[100, 100], [101, 100]]);
    assert!(!is_writable(address_of(&module, "early")) && !is_writable(fixed.cast()));
}

#[test]
fn a_freed_function_gives_its_page_to_the_next() {
    let mut module = module_with(builder(), &constant("first", 1));
    let (id, address) = (function_id(&module, "first"), address_of(&module, "first"));
    // SAFETY: the function is not in use.
    unsafe { module.free_function(id) }.unwrap();
    assert_eq!(module.locate(address as usize).unwrap(), None);
    add(&mut module, &constant("second", 2));
    assert_eq!(
        (address_of(&module, "second"), call(&module, "second")),
        (address, 2)
    );
}

#[test]
fn a_function_can_be_freed_before_it_is_finalized() {
    let mut module = JITModule::new(builder());
    define(&mut module, &constant("draft", 1)).unwrap();
    redefine(&mut module, &constant("draft", 2));
    assert_eq!(call(&module, "draft"), 2);
}

#[test]
fn a_freed_callee_must_be_defined_again() {
    let mut module = module_with(
        builder(),
        &(constant("labs", 1) + &successor("caller", "labs")),
    );
    let id = function_id(&module, "labs");
    // SAFETY: no code of the module runs until it is finalized.
    unsafe {
        module.free_function(id).unwrap();
        assert_error(module.free_function(id), &["`labs`", "not defined"]);
    }
    assert_error(
        module.finalize_definitions(),
        &["`caller`", "`labs` was freed"],
    );
    add(&mut module, &constant("labs", 5));
    assert_eq!(call(&module, "caller"), 6);
}

#[test]
fn a_failed_redefinition_keeps_the_old_code() {
    let mut module = module_with(builder(), &constant("kept", 1));
    let (id, mut ctx) = declare(&mut module, &constant("kept", 2)).remove(0);
    let block = ctx.func.layout.entry_block().unwrap();
    let last = ctx.func.layout.last_inst(block).unwrap();
    ctx.func.layout.remove_inst(last);
    // SAFETY: the function is not in use.
    assert_error(
        unsafe { module.redefine_function(id, &mut ctx) },
        &["Verifier"],
    );
    assert_eq!(call(&module, "kept"), 1);
}

#[test]
fn a_providers_memory_is_not_freed_in_parts() {
    let mut builder = builder();
    builder.memory_provider(Box::new(SystemMemoryProvider::new()));
    let mut module = module_with(builder, &constant("one", 1));
    let id = function_id(&module, "one");
    // SAFETY: the function is not in use.
    assert_error(unsafe { module.free_function(id) }, &["`one`", "provider"]);
}
