//! Targets and CPUs, as the command line names them.

use crate::arguments::Arguments;
use clap::CommandFactory;
use clap::error::ErrorKind;
use powerlift::{Arch, Cpu, isa};
use std::fmt::Display;

const SHORT_NAMES: [(&str, Arch); 4] = [
    ("ppc64le", Arch::Ppc64),
    ("powerpc64le", Arch::Ppc64),
    ("aarch64", Arch::Aarch64),
    ("arm64", Arch::Aarch64),
];

#[derive(Clone)]
pub struct Target {
    pub arch: Arch,
    triple: String,
}

impl Target {
    fn linux(arch: Arch) -> Self {
        let triple = arch.triple().to_owned();
        Self { arch, triple }
    }

    pub fn isa_builder(&self) -> isa::Builder {
        isa::lookup_by_name(&self.triple).expect("the triple is one of Powerlift's")
    }
}

#[derive(Clone)]
pub enum Choice<T> {
    One(T),
    All,
}

pub type TargetChoice = Choice<Target>;
pub type CpuChoice = Choice<Cpu>;

pub fn parse_target(text: &str) -> Result<Target, String> {
    if let Some(&(_, arch)) = SHORT_NAMES.iter().find(|(name, _)| *name == text) {
        return Ok(Target::linux(arch));
    }
    let arch = text.parse().ok().and_then(|triple| isa::arch_of(&triple));
    let triple = text.to_owned();
    arch.map(|arch| Target { arch, triple }).ok_or_else(|| {
        let names = SHORT_NAMES.iter().map(|(name, _)| *name);
        unknown("targets", text, names.chain(Arch::ALL.map(Arch::triple)))
    })
}

pub fn parse_cpu(text: &str) -> Result<Cpu, String> {
    Cpu::from_name(text).ok_or_else(|| unknown("CPUs", text, Cpu::ALL.map(Cpu::name)))
}

pub fn parse_target_choice(text: &str) -> Result<TargetChoice, String> {
    parse_choice(text, parse_target)
}

pub fn parse_cpu_choice(text: &str) -> Result<CpuChoice, String> {
    parse_choice(text, parse_cpu)
}

fn parse_choice<T>(text: &str, one: fn(&str) -> Result<T, String>) -> Result<Choice<T>, String> {
    match text {
        "all" => Ok(Choice::All),
        _ => one(text).map(Choice::One),
    }
}

fn unknown(kind: &str, text: &str, names: impl IntoIterator<Item = &'static str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let list = format!("the {kind} are {}", names.join(", "));
    match nearest(&text.to_lowercase(), names) {
        Some(nearest) => format!("did you mean {nearest}?\n\n{list}"),
        None => list,
    }
}

/// The name that `text` is likeliest to be a mistyping of.
pub fn nearest<T: AsRef<str>>(text: &str, names: impl IntoIterator<Item = T>) -> Option<T> {
    (names.into_iter())
        .map(|name| (strsim::jaro_winkler(name.as_ref(), text), name))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|x, y| x.0.total_cmp(&y.0))
        .map(|(_, name)| name)
}

/// Fills in what the command line leaves out. Ends the process if that cannot be done.
pub fn select(target: Option<&Target>, cpu: Option<Cpu>) -> (Target, Cpu) {
    let target = target.cloned().unwrap_or_else(|| {
        let cpu = cpu.or_else(powerlift::native::cpu).unwrap_or_else(|| {
            usage_error("this host is not a target; add --target ppc64le or --target aarch64")
        });
        Target::linux(cpu.arch())
    });
    let (arch, cpu) = (target.arch, cpu.unwrap_or(target.arch.default_cpu()));
    if cpu.arch() != arch {
        let cpus: Vec<_> = arch.cpus().map(Cpu::name).collect();
        usage_error(format!(
            "{cpu} is a CPU of {}; those of {arch} are {}",
            cpu.arch(),
            cpus.join(", ")
        ));
    }
    (target, cpu)
}

/// As [`select`], where either may be `all`.
pub fn select_many(target: Option<&TargetChoice>, cpu: Option<&CpuChoice>) -> Vec<(Target, Cpu)> {
    let one_target = match target {
        Some(Choice::One(target)) => Some(target),
        _ => None,
    };
    match (target, cpu) {
        (_, Some(&Choice::One(cpu))) => vec![select(one_target, Some(cpu))],
        (Some(Choice::All), _) | (_, Some(Choice::All)) => (Cpu::ALL.into_iter())
            .filter(|cpu| one_target.is_none_or(|target| target.arch == cpu.arch()))
            .map(|cpu| select(one_target, Some(cpu)))
            .collect(),
        (_, None) => vec![select(one_target, None)],
    }
}

pub fn usage_error(message: impl Display) -> ! {
    (Arguments::command().error(ErrorKind::ValueValidation, message)).exit()
}

/// What `powerlift targets` prints.
pub fn table() -> String {
    let mut table = String::new();
    for arch in Arch::ALL {
        let short = SHORT_NAMES.iter().filter(|(_, named)| *named == arch);
        let short: Vec<_> = short.map(|(name, _)| *name).collect();
        table += &format!("{} ({})\n", arch.triple(), short.join(", "));
        for cpu in arch.cpus() {
            let features = cpu.features();
            let names: Vec<_> = features.iter_names().map(|(name, _)| name).collect();
            let features = match cpu == arch.default_cpu() {
                true => "the default".to_owned(),
                false => format!("adds {}", names.join(", ").to_lowercase()),
            };
            table += &format!("  {cpu:<13}{features}\n");
        }
    }
    table
}
