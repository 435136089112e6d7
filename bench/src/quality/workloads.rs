//! The programs and kernels, and how each becomes CLIF.

use crate::unit::{Unit, read_text};
use crate::{cache, wasm};
use anyhow::{Context, Result};
use cargo_metadata::MetadataCommand;
use itertools::Itertools;
use std::path::PathBuf;
use xshell::cmd;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Group {
    /// `kernels/NAME.clif`.
    Kernels,
    /// `programs/NAME.c`.
    Programs,
    /// Programs that nothing is tuned on.
    HeldOut,
}

pub struct Workload {
    pub name: &'static str,
    pub group: Group,
    /// A crate, and its folder of C that the program includes.
    library: Option<(&'static str, &'static str)>,
}

const fn workload(name: &'static str, group: Group) -> Workload {
    Workload {
        name,
        group,
        library: None,
    }
}

pub static WORKLOADS: &[Workload] = &[
    workload("saxpy", Group::Kernels),
    workload("dot", Group::Kernels),
    workload("matmul", Group::Kernels),
    workload("search", Group::Kernels),
    workload("filter", Group::Kernels),
    workload("clear", Group::Kernels),
    workload("copy", Group::Kernels),
    Workload {
        library: Some(("libsqlite3-sys", "sqlite3")),
        ..workload("sqlite", Group::Programs)
    },
    Workload {
        library: Some(("lz4-sys", "liblz4/lib")),
        ..workload("lz4", Group::Programs)
    },
    workload("orbits", Group::Programs),
    workload("image", Group::Programs),
    workload("interpreter", Group::Programs),
    workload("hashing", Group::Programs),
    workload("routes", Group::Programs),
    workload("spectrum", Group::Programs),
    workload("documents", Group::HeldOut),
    workload("digits", Group::HeldOut),
];

pub struct Built {
    pub unit: Unit,
    /// The C file whose `main` calls the unit.
    pub driver: PathBuf,
    /// What the driver reads from its standard input.
    pub input: Vec<u8>,
}

impl Workload {
    pub fn build(&self) -> Result<Built> {
        if self.group == Group::Kernels {
            let folder = cache::crate_folder().join("kernels");
            let (_, text) = read_text(&folder.join(self.name).with_extension("clif"))?;
            let unit = Unit::new(self.name, cranelift_reader::parse_functions(&text)?);
            return Ok(Built {
                unit,
                driver: folder.join("driver.c"),
                input: Vec::new(),
            });
        }
        let (unit, input) = wasm::translate(self.name, &std::fs::read(self.webassembly()?)?)?;
        Ok(Built {
            unit,
            driver: cache::crate_folder().join("programs/runtime.c"),
            input,
        })
    }

    fn webassembly(&self) -> Result<PathBuf> {
        let folder = cache::crate_folder().join("programs");
        let source = folder.join(self.name).with_extension("c");
        let texts: Vec<_> = [&source, &folder.join("common.h")]
            .iter()
            .map(std::fs::read)
            .try_collect()?;
        let library = self
            .library
            .map(|(name, folder)| anyhow::Ok(crate_source(name)?.join(folder)))
            .transpose()?;
        // Debian installs its WASI library under the target's older name.
        let flags = [
            "--target=wasm32-wasi",
            "-Wno-deprecated",
            "-O2",
            "-msimd128",
            "-Wl,-z,stack-size=1048576,--strip-debug",
        ];
        cache::file(
            &format!("{}.wasm", self.name),
            (texts, &library, flags),
            |shell, output| {
                let includes = library
                    .iter()
                    .map(|folder| format!("-I{}", folder.display()));
                Ok(cmd!(
                    shell,
                    "clang-22 {flags...} {includes...} {source} -o {output}"
                )
                .quiet()
                .run()?)
            },
        )
    }
}

fn crate_source(name: &str) -> Result<PathBuf> {
    let metadata = MetadataCommand::new()
        .current_dir(cache::crate_folder())
        .exec()?;
    let package = metadata
        .packages
        .iter()
        .find(|package| package.name == name);
    Ok(package
        .with_context(|| format!("{name} is no dependency"))?
        .manifest_path
        .with_file_name("")
        .into())
}
