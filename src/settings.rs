//! Reads Cranelift's settings.
//!
//! Each is honoured here, belongs to a pass of Cranelift's that runs first, asks for what is always
//! so, or is refused. `docs/targets.md` lists them.

use crate::{Arch, Cpu, Features, Options, isa::arch_of};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{LibcallCallConv, StackSwitchModel, TlsModel};
use powerlift_isa::{Settings, SigningKey, Target};

pub(crate) fn target(isa: &dyn TargetIsa, options: Options) -> Result<Target, String> {
    let arch = arch_of(isa.triple())
        .ok_or_else(|| format!("Powerlift does not compile for {}", isa.triple()))?;
    let cpu = options.cpu.unwrap_or(arch.default_cpu());
    if cpu.arch() != arch {
        return Err(format!("{cpu} is not a CPU of {arch}"));
    }
    let flags = isa.flags();
    let unsupported = [
        (
            "libcall_call_conv",
            !matches!(
                flags.libcall_call_conv(),
                LibcallCallConv::IsaDefault | LibcallCallConv::SystemV
            ),
        ),
        (
            "tls_model",
            !matches!(flags.tls_model(), TlsModel::None | TlsModel::ElfGd),
        ),
        (
            "stack_switch_model",
            flags.stack_switch_model() != StackSwitchModel::None,
        ),
        ("machine_code_cfg_info", flags.machine_code_cfg_info()),
        (
            "enable_compact_unwind_abi",
            flags.enable_compact_unwind_abi(),
        ),
        (
            "probestack_size_log2",
            flags.enable_probestack() && !(8..=30).contains(&flags.probestack_size_log2()),
        ),
        (
            "log2_min_function_alignment",
            flags.log2_min_function_alignment() > 16,
        ),
        (
            "bb_padding_log2_minus_one",
            flags.bb_padding_log2_minus_one() > 25,
        ),
    ];
    if let Some((name, _)) = unsupported.into_iter().find(|&(_, is_set)| is_set) {
        return Err(format!(
            "the setting `{name}` has a value that Powerlift does not support"
        ));
    }

    let enabled = enabled_isa_flags(isa);
    let is_set = |name: &str| enabled.contains(&name);
    let key = if is_set("sign_return_address_with_bkey") {
        SigningKey::B
    } else {
        SigningKey::A
    };
    let settings = Settings {
        placement: options.placement,
        bare_integers: options.bare_integers,
        interrupt: options.interrupt,
        has_pinned_register: flags.enable_pinned_reg(),
        allows_return_area: flags.enable_multi_ret_implicit_sret(),
        has_thread_locals: flags.tls_model() == TlsModel::ElfGd,
        preserves_frame_pointers: flags.preserve_frame_pointers(),
        has_unwind_info: flags.unwind_info(),
        // `Probestack` has no convention on these targets, so both strategies probe in line.
        probe_interval: flags
            .enable_probestack()
            .then(|| 1 << flags.probestack_size_log2()),
        function_alignment: 1 << flags.log2_min_function_alignment(),
        block_padding: (1_u32 << flags.bb_padding_log2_minus_one() >> 1).next_multiple_of(4),
        uses_speculation_barriers: is_set("use_csdb"),
        uses_bti: is_set("use_bti"),
        signing_key: is_set("sign_return_address").then_some(key),
        signs_leaves: is_set("sign_return_address") && is_set("sign_return_address_all"),
    };
    Ok(Target {
        arch,
        features: features(isa, cpu),
        settings,
    })
}

/// The CPU's features, and those that the ISA's flags add.
pub(crate) fn features(isa: &dyn TargetIsa, cpu: Cpu) -> Features {
    let named = |flag: &str| Features::from_name(&flag.strip_prefix("has_")?.to_uppercase());
    cpu.features()
        | enabled_isa_flags(isa)
            .into_iter()
            .filter_map(named)
            .collect()
}

/// The names of the flags that are on. Those of the stand-in for POWER mean nothing.
pub(crate) fn enabled_isa_flags(isa: &dyn TargetIsa) -> Vec<&'static str> {
    let mut flags = isa.isa_flags();
    flags.retain(|flag| {
        flag.as_bool() == Some(true) && arch_of(isa.triple()) == Some(Arch::Aarch64)
    });
    flags.iter().map(|flag| flag.name).collect()
}
