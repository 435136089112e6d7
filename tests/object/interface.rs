//! The module's own promises: the same bytes every time, and errors that name the symbol.

use crate::support::{assert_error, constant, declare, define, function_id, successor};
use crate::{builder, emit, module};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::settings::{self, Flags};
use cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleReloc, default_libcall_names,
};
use powerlift::object::object::read::elf::ElfFile64;
use powerlift::object::object::{Endianness, Object};
use powerlift::object::{ObjectBuilder, ObjectModule};
use powerlift::{Backend, Cpu};

#[test]
fn a_batch_gives_the_bytes_of_one_thread() {
    let calls = (0..300).map(|index| successor(&format!("f{index}"), &format!("f{}", index * 7)));
    let clif = include_str!("library.clif").to_owned() + &calls.collect::<String>();
    for cpu in Cpu::ALL {
        let one_by_one = emit(module(cpu), &clif);
        for threads in [1, 4] {
            let mut module = module(cpu);
            let mut batch = declare(&mut module, &clif);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            (pool
                .unwrap()
                .install(|| module.define_functions(&mut batch)))
            .unwrap();
            assert!(module.finish().emit().unwrap() == one_by_one, "{cpu}");
        }
    }
}

#[test]
fn a_batch_with_a_fault_defines_nothing() {
    let mut module = module(Cpu::Power9);
    let clif = constant("good", 1) + &constant("twice", 2);
    let mut batch = declare(&mut module, &clif);
    batch.extend(declare(&mut module, &constant("twice", 3)));
    assert_error(module.define_functions(&mut batch), &["Duplicate", "twice"]);
    batch.pop();
    batch[1].1.func.signature.returns.clear();
    assert_error(
        module.define_functions(&mut batch),
        &["twice", "incompatible"],
    );
    define(&mut module, &clif).unwrap();
}

#[test]
fn misuse_names_the_symbol() {
    let mut module = module(Cpu::Generic);
    assert_error(
        module.declare_data("a\0b", Linkage::Local, true, false),
        &["a\\0b", "null"],
    );
    let data = module
        .declare_data("shared", Linkage::Local, true, false)
        .unwrap();
    assert_error(
        module.declare_data("shared", Linkage::Local, true, true),
        &["shared"],
    );
    let mut description = DataDescription::new();
    assert_error(
        module.define_data(data, &description),
        &["`shared`", "no contents"],
    );
    description.define_zeroinit(8);
    let stranger = module.declare_func_in_data(FuncId::from_u32(9), &mut description);
    description.write_function_addr(0, stranger);
    assert_error(
        module.define_data(data, &description),
        &["Undeclared", "funcid9"],
    );
    description.write_function_addr(1, stranger);
    assert_error(
        module.define_data(data, &description),
        &["`shared`", "outside"],
    );
    assert_error(
        module.define_function_bytes(FuncId::from_u32(9), 4, &[], &[]),
        &["funcid9"],
    );
    assert_error(module.try_finish(), &["`shared`", "not defined"]);
    assert_error(
        builder(Cpu::Generic).cpu(Cpu::Power9),
        &["power9", "aarch64"],
    );
}

#[test]
fn cranelifts_aarch64_code_is_taken_only_for_aarch64() {
    let define_bytes = |cpu| {
        let mut module = module(cpu);
        define(&mut module, &constant("callee", 1)).unwrap();
        let (id, mut ctx) = declare(&mut module, &successor("top", "callee")).remove(0);
        ctx.compile(module.isa(), &mut ControlPlane::default())
            .unwrap();
        let compiled = ctx.compiled_code().unwrap();
        let relocs = compiled.buffer.relocs().iter();
        let relocs: Vec<_> = relocs
            .map(|r| ModuleReloc::from_mach_reloc(r, &ctx.func, id))
            .collect();
        module.define_function_bytes(id, 4, compiled.code_buffer(), &relocs)?;
        Ok(module.finish().emit().unwrap())
    };
    assert_error(define_bytes(Cpu::Power8), &["`top`", "AArch64 code"]);
    let main = "long top(void); int main(void) { __builtin_printf(\"%ld\", top()); }";
    let object = define_bytes(Cpu::Generic).unwrap();
    assert_eq!(
        crate::toolchain::run_with_c(Cpu::Generic, &object, main),
        "2"
    );
}

#[test]
fn a_foreign_relocation_is_refused() {
    let mut module = module(Cpu::Power8);
    declare(&mut module, &constant("raw", 0));
    let id = function_id(&module, "raw");
    let call = ModuleReloc {
        offset: 0,
        kind: Reloc::Arm64Call,
        name: id.into(),
        addend: 0,
    };
    assert_error(
        module.define_function_bytes(id, 4, &[0; 4], &[call]),
        &["`raw`", "Arm64Call"],
    );
}

#[test]
fn unwind_tables_can_be_left_out() {
    for wanted in [true, false] {
        let mut builder = builder(Cpu::Power8);
        if !wanted {
            builder.unwind_info(false);
        }
        let bytes = emit(ObjectModule::new(builder), &successor("caller", "callee"));
        let file = ElfFile64::<Endianness>::parse(&*bytes).unwrap();
        assert_eq!(file.section_by_name(".eh_frame").is_some(), wanted);
    }
}

#[test]
fn other_triples_go_to_cranelift() {
    let formats: [(_, &[u8]); 2] = [
        ("aarch64-apple-darwin", b"\xcf\xfa\xed\xfe"),
        ("aarch64-pc-windows-msvc", b"\x64\xaa"),
    ];
    for (triple, magic) in formats {
        let isa = powerlift::isa::lookup_by_name(triple).unwrap();
        let isa = isa.finish(Flags::new(settings::builder())).unwrap();
        let mut module =
            ObjectModule::new(ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap());
        assert_eq!(module.backend(), Backend::Cranelift);
        assert_error(module.listing(), &["`listing`", "Cranelift"]);
        define(&mut module, &constant("one", 1)).unwrap();
        assert!(module.finish().emit().unwrap().starts_with(magic));
    }
}

#[test]
fn gaps_in_a_functions_numbering_import_nothing() {
    let clif = "function %f() -> i64 system_v {
            gv2 = symbol %data
            fn3 = %g() system_v
        block0:
            call fn3()
            v0 = symbol_value.i64 gv2
            return v0
        }";
    let mut module = module(Cpu::Generic);
    define(&mut module, clif).unwrap();
    let declared = module.declarations();
    assert_eq!(declared.get_functions().count(), 2);
    assert_eq!(declared.get_data_objects().count(), 1);
}
