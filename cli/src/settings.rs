//! Cranelift's settings, from the command line and from files.

use crate::arguments::SettingArguments;
use crate::input::Input;
use crate::target::{Target, usage_error};
use anyhow::{Result, bail};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Flags, SetError};
use powerlift::{Arch, isa};
use powerlift_runner::Setting;
use std::collections::HashMap;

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

/// The files' settings. One object has one of each, so two files may not disagree.
pub fn agreed_settings<'a>(inputs: &'a [Input], overrides: &[Setting]) -> Result<Vec<&'a Setting>> {
    let effect = |setting: &Setting| {
        let mut builder = settings::builder();
        (setting.apply(&mut builder)).map(|()| Flags::new(builder).to_string())
    };
    let mut agreed: HashMap<&str, (usize, &Setting)> = HashMap::new();
    for (file, input) in inputs.iter().enumerate() {
        for (line, setting) in &input.source.settings {
            let name = &setting.name;
            if let Some((other_file, other)) = agreed.insert(name, (file, setting))
                && other_file != file
                && effect(other)? != effect(setting)?
                && !overrides.iter().any(|setting| setting.name == *name)
            {
                let (other_file, value) = (inputs[other_file].name(), &other.value);
                let message = format!("{other_file} sets {name}={value}; choose with --set");
                bail!(input.error(*line, message));
            }
        }
    }
    Ok(agreed.into_values().map(|(_, setting)| setting).collect())
}
