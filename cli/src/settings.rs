//! Cranelift's settings, from the command line and from files.

use crate::arguments::SettingArguments;
use crate::target::{Target, usage_error};
use anyhow::Result;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Flags, SetError};
use powerlift::{Arch, isa};
use powerlift_runner::Setting;

/// The settings of the command line, all valid.
pub struct Overrides {
    /// Those that every target has.
    pub shared: Vec<Setting>,
    aarch64: Vec<Setting>,
}

impl Overrides {
    /// Ends the process if one is not valid for `arch`.
    pub fn new(arguments: &SettingArguments, arch: Arch) -> Self {
        let (mut shared, mut aarch64) = (Vec::new(), Vec::new());
        for setting in arguments.all() {
            let (outcome, list) = match setting.apply(&mut settings::builder()) {
                Err(SetError::BadName(_)) if arch == Arch::Aarch64 => {
                    (setting.apply(&mut isa::for_arch(arch)), &mut aarch64)
                }
                outcome => (outcome, &mut shared),
            };
            if let Err(error) = outcome {
                let Setting { name, value } = setting;
                usage_error(format!("cannot set {name}={value} for {arch}: {error}"));
            }
            list.push(setting);
        }
        Self { shared, aarch64 }
    }

    /// An ISA with the settings `base`, and these on top.
    pub fn isa<'a>(
        &'a self,
        target: &Target,
        base: impl IntoIterator<Item = &'a Setting>,
    ) -> Result<OwnedTargetIsa> {
        let mut shared = settings::builder();
        for setting in base.into_iter().chain(&self.shared) {
            setting.apply(&mut shared)?;
        }
        let mut builder = target.isa_builder();
        for setting in &self.aarch64 {
            setting.apply(&mut builder)?;
        }
        Ok(builder.finish(Flags::new(shared))?)
    }
}
