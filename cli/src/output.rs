//! Output files, which appear whole or not at all, and messages.

use crate::input::{Diagnostic, is_standard_stream};
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub fn write(path: &Path, bytes: &[u8], inputs: &[PathBuf]) -> Result<()> {
    if is_standard_stream(path) {
        return crate::print(bytes);
    }
    // Through a symbolic link, it is the file behind it that is replaced.
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    ensure!(
        !(inputs.iter()).any(|input| fs::canonicalize(input).is_ok_and(|input| input == real)),
        "the output would overwrite the input {}",
        path.display()
    );
    let written = match real.exists() && !real.is_file() {
        true => fs::write(&real, bytes),
        false => replace(&real, bytes),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        // Its own message names the temporary file.
        .map_err(|error| io::Error::from(error.kind()))?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

pub fn report(error: &anyhow::Error) {
    match error.downcast_ref::<Diagnostic>() {
        Some(diagnostic) => note(diagnostic),
        None => note(format_args!("error: {error:#}")),
    }
}

pub fn note(message: impl Display) {
    // There is nowhere left to report a failure to write.
    _ = writeln!(io::stderr(), "{message}");
}

/// A bar on standard error, which shows only on a terminal and is gone when it is dropped.
pub fn progress(length: usize, unit: &str) -> ProgressBar {
    let template = format!("{{bar:30}} {{pos}}/{{len}} {unit} {{wide_msg}}");
    let style = ProgressStyle::with_template(&template).expect("a valid template");
    ProgressBar::new(length as u64).with_style(style)
}
