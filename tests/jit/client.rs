// A client that calls every public method of `jit`, `object` and `native`. See `drop_in.rs`.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value, types::I64,
};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch};
use cranelift_module::{
    DataDescription, FuncId, FuncOrDataId, Linkage, Module, default_libcall_names,
};
use jit::{ArenaMemoryProvider, JITBuilder, JITModule, SystemMemoryProvider};
use object::object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};
use object::{ObjectBuilder, ObjectModule};

type Unary = extern "C" fn(i64) -> i64;

const RETURN: &[u8] = cfg_select! {
    target_arch = "powerpc64" => &0x4e80_0020_u32.to_le_bytes(),
    target_arch = "aarch64" => &0xd65f_03c0_u32.to_le_bytes(),
    target_arch = "x86_64" => &[0xc3],
};

extern "C" fn plus<const N: i64>(value: i64) -> i64 {
    value + N
}

fn host_isa(settings: &[(&str, &str)]) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    for (name, value) in settings {
        flags.set(name, value).unwrap();
    }
    let mut isa = native::builder_with_options(false).unwrap();
    assert_eq!(isa.triple(), native::builder().unwrap().triple());
    native::infer_native_flags(&mut isa).unwrap();
    isa.finish(settings::Flags::new(flags)).unwrap()
}

fn declare(module: &mut dyn Module, name: Option<&str>, linkage: Linkage) -> FuncId {
    let mut signature = module.make_signature();
    module.clear_signature(&mut signature);
    signature.params.push(AbiParam::new(I64));
    signature.returns.push(AbiParam::new(I64));
    match name {
        Some(name) => module.declare_function(name, linkage, &signature).unwrap(),
        None => module.declare_anonymous_function(&signature).unwrap(),
    }
}

fn define(
    module: &mut dyn Module,
    id: FuncId,
    body: impl FnOnce(&mut dyn Module, &mut FunctionBuilder<'_>, Value) -> Value,
) {
    let mut ctx = module.make_context();
    ctx.func.signature = module
        .declarations()
        .get_function_decl(id)
        .signature
        .clone();
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut ctx.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let argument = builder.block_params(entry)[0];
    let result = body(module, &mut builder, argument);
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    match id.as_u32() % 2 {
        0 => module.define_function(id, &mut ctx),
        _ => module.define_function_with_control_plane(id, &mut ctx, &mut ControlPlane::default()),
    }
    .unwrap();
    module.clear_context(&mut ctx);
}

fn call(module: &mut dyn Module, builder: &mut FunctionBuilder<'_>, id: FuncId, x: Value) -> Value {
    let callee = module.declare_func_in_func(id, builder.func);
    let call = builder.ins().call(callee, &[x]);
    builder.inst_results(call)[0]
}

/// Ten times a number from 1 to 5, and 0 for any other.
fn pick(_: &mut dyn Module, builder: &mut FunctionBuilder<'_>, x: Value) -> Value {
    let mut switch = Switch::new();
    let cases: Vec<_> = (1..=5).map(|case| (case, builder.create_block())).collect();
    for &(case, block) in &cases {
        switch.set_entry(case as u128, block);
    }
    let otherwise = builder.create_block();
    switch.emit(builder, x, otherwise);
    for (case, block) in cases {
        builder.switch_to_block(block);
        let result = builder.ins().iconst(I64, case * 10);
        builder.ins().return_(&[result]);
    }
    builder.switch_to_block(otherwise);
    builder.ins().iconst(I64, 0)
}

/// Fills a buffer with sevens, copies it, and reads four bytes at an offset.
fn fill_and_copy(module: &mut dyn Module, builder: &mut FunctionBuilder<'_>, x: Value) -> Value {
    let (config, flags) = (module.target_config(), MemFlagsData::trusted());
    let [from, to] = [(); 2].map(|()| {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 256, 3);
        let slot = builder.create_sized_stack_slot(slot);
        builder.ins().stack_addr(I64, slot, 0)
    });
    builder.emit_small_memset(config, from, 7, 256, 8, flags);
    builder.emit_small_memory_copy(config, to, from, 24, 8, 8, true, flags);
    let address = builder.ins().iadd(to, x);
    builder.ins().uload32(flags, address, 0)
}

pub fn run_jits() -> [[i64; 10]; 4] {
    let tuned = host_isa(&[
        ("opt_level", "speed_and_size"),
        ("preserve_frame_pointers", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("log2_min_function_alignment", "6"),
        ("regalloc_checker", "true"),
        ("enable_llvm_abi_extensions", "true"),
    ]);
    let mut in_arena = JITBuilder::with_isa(tuned, default_libcall_names());
    in_arena.memory_provider(Box::new(
        ArenaMemoryProvider::new_with_size(4 << 20).unwrap(),
    ));
    let mut from_system = JITBuilder::new(default_libcall_names()).unwrap();
    from_system.memory_provider(Box::new(SystemMemoryProvider::new()));
    let plain = JITBuilder::new(default_libcall_names()).unwrap();
    let fast = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names()).unwrap();
    assert!(jit::VERSION.starts_with("0.135."));
    [plain, fast, in_arena, from_system].map(run_jit)
}

fn run_jit(mut builder: JITBuilder) -> [i64; 10] {
    builder
        .symbol("given", plus::<0> as *const u8)
        .symbols([
            ("given", plus::<1> as *const u8),
            ("listed", plus::<10> as _),
        ])
        .symbol_lookup_fn(Box::new(|name| (name == "found").then_some(plus::<0> as _)))
        .symbol_lookup_fn(Box::new(|name| {
            (name == "found").then_some(plus::<100> as _)
        }));
    let mut module = JITModule::new(builder);
    assert_eq!(module.isa().pointer_type(), I64);

    let imports = ["labs", "given", "listed", "found"];
    let imports = imports.map(|name| declare(&mut module, Some(name), Linkage::Import));
    let chain = declare(&mut module, Some("chain"), Linkage::Export);
    define(&mut module, chain, |module, builder, x| {
        imports
            .iter()
            .fold(x, |x, &id| call(module, builder, id, x))
    });
    let picker = declare(&mut module, None, Linkage::Local);
    define(&mut module, picker, pick);
    module.finalize_definitions().unwrap();

    // A second round, on another thread, which refers to the first.
    let mut module = std::thread::spawn(move || module).join().unwrap();
    let counter = module
        .declare_data("counter", Linkage::Local, true, false)
        .unwrap();
    let mut data = DataDescription::new();
    data.define(106_i64.to_le_bytes().into());
    module.define_data(counter, &data).unwrap();
    let table = module.declare_anonymous_data(false, false).unwrap();
    data.clear();
    data.define_zeroinit(16);
    data.set_align(16);
    let first = module.declare_func_in_data(picker, &mut data);
    data.write_function_addr(0, first);
    let second = module.declare_data_in_data(counter, &mut data);
    data.write_data_addr(8, second, 5);
    module.define_data(table, &data).unwrap();

    let raw = declare(&mut module, Some("raw"), Linkage::Hidden);
    module.define_function_bytes(raw, 16, RETURN, &[]).unwrap();
    let count = declare(&mut module, Some("count"), Linkage::Local);
    define(&mut module, count, |module, builder, x| {
        call(module, builder, raw, x);
        let counter = module.declare_data_in_func(counter, builder.func);
        let address = builder.ins().symbol_value(I64, counter);
        let old = builder.ins().load(I64, MemFlagsData::trusted(), address, 0);
        let new = builder.ins().iadd(old, x);
        builder
            .ins()
            .store(MemFlagsData::trusted(), new, address, 0);
        new
    });
    let copier = declare(&mut module, Some("copier"), Linkage::Preemptible);
    define(&mut module, copier, fill_and_copy);
    let absent = declare(&mut module, Some("no_such_symbol"), Linkage::Preemptible);
    module.finalize_definitions().unwrap();
    assert_eq!(module.get_name("count"), Some(FuncOrDataId::Func(count)));

    // SAFETY: every function was declared as `Unary`.
    let unary = |address| unsafe { std::mem::transmute::<*const u8, Unary>(address) };
    let run = |id, argument| unary(module.get_finalized_function(id))(argument);
    let (table, table_size) = module.get_finalized_data(table);
    // SAFETY: the table holds two aligned pointers.
    let [first, second] = unsafe { table.cast::<[*const u8; 2]>().read() };
    let results = [
        run(chain, -1000),
        unary(first)(3),
        run(picker, 6),
        run(count, 1),
        run(count, 1),
        unary(module.get_address(&imports[0].into()))(-42),
        second as i64 - module.get_address(&counter.into()) as i64,
        run(copier, 20),
        table_size as i64,
        module.get_address(&absent.into()).is_null().into(),
    ];
    #[cfg(feature = "wasmtime-unwinder")]
    {
        let start = module.get_finalized_function(picker) as usize;
        let (found, _) = module.lookup_wasmtime_exception_data(start + 1).unwrap();
        assert_eq!(found, start);
    }
    // SAFETY: nothing of the module is used again.
    unsafe { module.free_memory() };
    results
}

pub fn describe_object() -> Vec<String> {
    let isa = host_isa(&[("is_pic", "true"), ("tls_model", "elf_gd")]);
    let mut builder = ObjectBuilder::new(isa, "client", default_libcall_names()).unwrap();
    builder
        .per_function_section(true)
        .per_data_object_section(true)
        .unwind_info(true);
    let mut module = ObjectModule::new(builder);
    assert!(object::VERSION.starts_with("0.135."));

    let slot = module
        .declare_data("slot", Linkage::Export, true, true)
        .unwrap();
    let mut data = DataDescription::new();
    data.define([1; 8].into());
    module.define_data(slot, &data).unwrap();
    let counter = module
        .declare_data("counter", Linkage::Export, true, false)
        .unwrap();
    data.clear();
    data.define_zeroinit(8);
    module.define_data(counter, &data).unwrap();

    let imported = declare(&mut module, Some("imported"), Linkage::Import);
    let picker = declare(&mut module, Some("pick"), Linkage::Export);
    define(&mut module, picker, pick);
    let optional = declare(&mut module, Some("optional"), Linkage::Preemptible);
    module
        .define_function_bytes(optional, 4, RETURN, &[])
        .unwrap();
    let private = declare(&mut module, Some("private"), Linkage::Local);
    define(&mut module, private, |module, builder, _| {
        let slot = module.declare_data_in_func(slot, builder.func);
        let address = builder.ins().tls_value(I64, slot);
        call(module, builder, imported, address)
    });
    let hook = module
        .declare_data("hook", Linkage::Hidden, false, false)
        .unwrap();
    data.clear();
    data.define([0; 8].into());
    data.set_custom_section(".hooks");
    data.set_used(true);
    let target = module.declare_func_in_data(private, &mut data);
    data.write_function_addr(0, target);
    module.define_data(hook, &data).unwrap();

    let mut product = module.finish();
    assert_eq!(
        product.object.symbol(product.function_symbol(picker)).name,
        b"pick"
    );
    assert_eq!(product.object.symbol(product.data_symbol(counter)).size, 8);
    assert_eq!(
        product.functions[imported].map(|(_, defined)| defined),
        Some(false)
    );
    assert_eq!(
        product.data_objects[hook].map(|(_, defined)| defined),
        Some(true)
    );
    (product.object).add_section(
        Vec::new(),
        ".client".into(),
        object::object::SectionKind::Other,
    );
    describe_symbols(&product.emit().unwrap())
}

fn describe_symbols(bytes: &[u8]) -> Vec<String> {
    let file =
        object::object::read::elf::ElfFile64::<object::object::Endianness>::parse(bytes).unwrap();
    assert!(
        [".client", ".eh_frame"]
            .iter()
            .all(|name| file.section_by_name(name).is_some())
    );
    let is_the_clients = |name: &str| name.starts_with(char::is_alphabetic);
    let mut lines = Vec::new();
    for symbol in file
        .symbols()
        .filter(|symbol| symbol.kind() != SymbolKind::File)
    {
        let name = symbol.name().unwrap();
        let mut line = format!("{name}: {:?}, {:?}", symbol.kind(), symbol.scope());
        if symbol.is_weak() {
            line += ", weak";
        }
        if let Some(index) = symbol.section_index() {
            let section = file.section_by_index(index).unwrap();
            line += ", in .";
            line += section.name().unwrap().split('.').nth(1).unwrap();
            let retain = u64::from(elf::SHF_GNU_RETAIN);
            if matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & retain != 0) {
                line += ", retained";
            }
        }
        lines.extend(is_the_clients(name).then_some(line));
    }
    lines.sort();
    lines
}
