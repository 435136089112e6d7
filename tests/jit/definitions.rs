//! What holds with either back end.

use crate::support::{assert_error, constant, declare, define, successor};
use crate::{add, builder, call, function, module_with};
use cranelift_module::{Linkage, Module};
use powerlift::jit::JITModule;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

#[test]
fn one_thread_runs_code_while_another_defines_more() {
    let mut module = module_with(builder(), &(constant("zero", 0) + &successor("f0", "zero")));
    let first = function(&module, "f0");
    let done = AtomicBool::new(false);
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                assert_eq!(first(0), 1);
            }
        });
        // The module moves to one thread, and its code runs on another.
        scope.spawn(move || {
            for index in 1..=200 {
                let name = format!("f{index}");
                add(&mut module, &successor(&name, &format!("f{}", index - 1)));
                sender.send(function(&module, &name)).unwrap();
            }
        });
        let results: Vec<_> = receiver.iter().map(|function| function(0)).collect();
        done.store(true, Ordering::Relaxed);
        assert_eq!(results, Vec::from_iter(2..=201));
    });
}

#[test]
fn a_batch_is_defined_like_its_functions() {
    let mut module = JITModule::new(builder());
    let chain = (1..50).map(|index| successor(&format!("f{index}"), &format!("f{}", index - 1)));
    let mut batch = declare(
        &mut module,
        &(constant("f0", 100) + &chain.collect::<String>()),
    );
    module.define_functions(&mut batch).unwrap();
    module.finalize_definitions().unwrap();
    assert_eq!(call(&module, "f49"), 149);
}

#[test]
fn misuse_names_the_symbol() {
    let mut module = module_with(builder(), &constant("taken", 1));
    assert_error(
        define(&mut module, &constant("taken", 2)),
        &["Duplicate", "taken"],
    );
    let other = module.make_signature();
    assert_error(
        module.declare_function("taken", Linkage::Export, &other),
        &["taken", "incompatible"],
    );
    assert_error(
        module.declare_data("taken", Linkage::Local, true, false),
        &["taken"],
    );
    declare(&mut module, &successor("caller", "imported"));
    assert_error(
        define(&mut module, &constant("imported", 2)),
        &["import", "imported"],
    );
    assert_eq!(call(&module, "taken"), 1);
}

#[test]
fn code_outlives_a_dropped_module() {
    let module = module_with(builder(), &constant("seven", 7));
    let seven = function(&module, "seven");
    drop(module);
    assert_eq!(seven(0), 7);
}

#[cfg(feature = "compiled-code")]
#[test]
fn the_context_holds_the_code_and_its_facts() {
    use cranelift_codegen::ir::{SourceLoc, TrapCode};
    let mut module = JITModule::new(builder());
    let clif = "function %checked(i64) -> i64 system_v {
        block0(v0: i64):
            trapz v0, user7
            return v0
        }"
    .to_owned()
        + &successor("caller", "labs");
    let mut functions = declare(&mut module, &clif);
    for (id, ctx) in &mut functions {
        ctx.set_disasm(true);
        module.define_function(*id, ctx).unwrap();
    }
    module.finalize_definitions().unwrap();

    let compiled = functions[0].1.compiled_code().unwrap();
    let code = compiled.code_buffer();
    let address = crate::address_of(&module, "checked");
    // SAFETY: the function is that long, and readable.
    assert_eq!(code, unsafe {
        std::slice::from_raw_parts(address, code.len())
    });
    let listing = compiled.vcode.as_ref().unwrap();
    assert!(listing.contains(if cfg!(target_arch = "powerpc64") {
        "blr"
    } else {
        "ret"
    }));
    let [trap] = compiled.buffer.traps() else {
        panic!("one instruction traps");
    };
    assert_eq!(trap.code, TrapCode::unwrap_user(7));
    let mut ranges = compiled.buffer.get_srclocs_sorted().iter();
    let source = ranges.find(|range| (range.start..range.end).contains(&trap.offset));
    assert_eq!(source.unwrap().loc, SourceLoc::new(3));
    assert_eq!(
        functions[1]
            .1
            .compiled_code()
            .unwrap()
            .buffer
            .call_sites()
            .count(),
        1
    );
}

#[cfg(feature = "wasmtime-unwinder")]
#[test]
fn wasmtimes_unwinder_finds_the_handler_and_the_frame() {
    use cranelift_module::default_libcall_names;
    let clif = "set preserve_frame_pointers
        function %guarded() -> i64 system_v {
            ss0 = explicit_slot 48
            sig0 = (i64) -> i64 system_v
            fn0 = %labs sig0
        block0:
            v0 = stack_addr.i64 ss0
            try_call fn0(v0), sig0, block1, [ tag7: block2(exn0) ]
        block1:
            v1 = get_frame_pointer.i64
            v2 = get_stack_pointer.i64
            v3 = isub v1, v2
            return v3
        block2(v4: i64):
            return v4
        }";
    let flags = [("preserve_frame_pointers", "true")];
    let builder = powerlift::jit::JITBuilder::with_flags(&flags, default_libcall_names());
    let module = module_with(builder.unwrap(), clif);
    let start = crate::address_of(&module, "guarded") as usize;
    let (base, table) = module.lookup_wasmtime_exception_data(start + 4).unwrap();
    let [(_, frame_offset, handlers)] = &Vec::from_iter(table.into_iter())[..] else {
        panic!("one call has handlers");
    };
    assert_eq!((base, handlers[0].tag), (start, Some(7)));
    assert_eq!(frame_offset.map(i64::from), Some(call(&module, "guarded")));
    assert!(module.lookup_wasmtime_exception_data(start - 1).is_none());
}
