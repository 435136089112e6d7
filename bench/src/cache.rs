//! Files under `target/bench`, each named after all that it was made from.

use anyhow::{Context, Result};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// The folder of this crate.
pub fn crate_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn target_folder() -> PathBuf {
    crate_folder().with_file_name("target")
}

/// The file that `make` writes from these inputs, which is made only if it is not there yet.
pub fn file(
    name: &str,
    inputs: impl Hash,
    make: impl FnOnce(&Shell, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let folder = target_folder().join("bench");
    let path = folder.join(format!("{:016x}-{name}", hasher.finish()));
    if !path.exists() {
        let shell = Shell::new()?;
        let scratch = tempfile::tempdir_in(shell.create_dir(&folder)?)?;
        shell.change_dir(scratch.path());
        let unfinished = scratch.path().join(name);
        make(&shell, &unfinished).with_context(|| format!("cannot make {name}"))?;
        std::fs::rename(unfinished, &path)?;
    }
    Ok(path)
}

/// A file with these contents.
pub fn holding(name: &str, contents: &[u8]) -> Result<PathBuf> {
    file(name, contents, |shell, path| {
        Ok(shell.write_file(path, contents)?)
    })
}

/// Builds a package of the workspace, and returns the folder of its product.
pub fn cargo_build(package: &str) -> Result<PathBuf> {
    let (shell, target) = (Shell::new()?, target_folder());
    shell.change_dir(crate_folder());
    cmd!(
        shell,
        "cargo build --quiet --release --package {package} --target-dir {target}"
    )
    .quiet()
    .run()?;
    Ok(target.join("release"))
}
