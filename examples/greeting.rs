//! Makes an object with a function and a string, for `greeting.c` to call.
//!
//! ```text
//! cargo run --example greeting -- powerpc64le-unknown-linux-gnu greeting.o
//! powerpc64le-linux-gnu-gcc -static examples/greeting.c greeting.o -o greeting
//! qemu-ppc64le greeting
//! ```

use anyhow::{Result, bail};
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{DataDescription, Linkage, Module, default_libcall_names};
use powerlift::object::{ObjectBuilder, ObjectModule};

/// An object that defines `void greet(const char *name, double radius)`.
pub fn build(triple: &str) -> Result<Vec<u8>> {
    let mut flags = settings::builder();
    flags.enable("is_pic")?;
    let isa = powerlift::isa::lookup_by_name(triple)?.finish(settings::Flags::new(flags))?;
    let mut module = ObjectModule::new(ObjectBuilder::new(
        isa,
        "greeting",
        default_libcall_names(),
    )?);

    let format = module.declare_anonymous_data(false, false)?;
    let mut data = DataDescription::new();
    data.define(
        c"Hello, %s. Your circle's area is %.2f.\n"
            .to_bytes_with_nul()
            .into(),
    );
    module.define_data(format, &data)?;

    let mut signature = module.make_signature();
    signature.params = [I64, I64, F64].map(AbiParam::new).into();
    signature.returns = vec![AbiParam::new(I32).sext()];
    let printf = module.declare_function("printf", Linkage::Import, &signature)?;

    let mut ctx = module.make_context();
    ctx.func.signature.params = [I64, F64].map(AbiParam::new).into();
    let greet = module.declare_function("greet", Linkage::Export, &ctx.func.signature)?;
    let printf = module.declare_func_in_func(printf, &mut ctx.func);
    let format = module.declare_data_in_func(format, &mut ctx.func);

    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut ctx.func, &mut scratch);
    let entry = builder.create_block();
    let [name, radius] = [I64, F64].map(|ty| builder.append_block_param(entry, ty));
    builder.switch_to_block(entry);
    let pi = builder.ins().f64const(std::f64::consts::PI);
    let square = builder.ins().fmul(radius, radius);
    let area = builder.ins().fmul(pi, square);
    let format = builder.ins().symbol_value(I64, format);
    builder.ins().call(printf, &[format, name, area]);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());

    module.define_function(greet, &mut ctx)?;
    Ok(module.finish().emit()?)
}

fn main() -> Result<()> {
    let [_, triple, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: greeting TRIPLE OUTPUT.o");
    };
    Ok(std::fs::write(output, build(triple)?)?)
}
