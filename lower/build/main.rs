//! Compiles the rules.

mod dialect;
mod nodes;

use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("Cargo sets it"));
    let (out, tables) = (variable("OUT_DIR"), variable("DEP_POWERLIFT_TABLES_DIR"));
    let table = fs::read_to_string("rules/nodes.table")?;
    let kinds = nodes::parse(&table);
    fs::write(out.join("nodes.rs"), nodes::rust(&kinds))?;
    fs::write(out.join("nodes.isle"), nodes::isle(&kinds))?;

    let mut rules = Vec::new();
    for folder in ["shared", "ppc64", "aarch64"] {
        let mut paths = vec![out.join("nodes.isle"), "rules/prelude.isle".into()];
        if folder != "shared" {
            paths.extend([
                "rules/selection.isle".into(),
                tables.join(format!("{folder}.isle")),
            ]);
            let constructors = format!("{folder}_constructors.rs");
            fs::copy(tables.join(&constructors), out.join(constructors))?;
        }
        paths.extend(files_in(&Path::new("rules").join(folder))?);
        match dialect::compile(&paths, &mut rules) {
            Ok(code) => fs::write(out.join(format!("{folder}.rs")), code)?,
            Err(errors) => {
                eprintln!("{errors}");
                process::exit(1);
            }
        }
    }
    let rules =
        (rules.iter().map(|(file, line)| describe(file, *line))).collect::<io::Result<String>>()?;
    fs::write(out.join("rules.rs"), format!("&[{rules}]"))?;
    println!("cargo::rerun-if-changed=rules");
    println!("cargo::rerun-if-changed={}", tables.display());
    Ok(())
}

/// The `Rule` that starts on that line, and goes on for as long as lines are indented.
fn describe(file: &str, line: usize) -> io::Result<String> {
    let source = fs::read_to_string(file)?;
    let mut lines = source.lines().skip(line - 1);
    let first = lines.next().into_iter();
    let text: Vec<_> = first
        .chain(lines.take_while(|line| line.starts_with(' ')))
        .collect();
    // Generated files go by their names alone, so that no build folder ends up in the library.
    let file = Path::new(file)
        .strip_prefix("rules")
        .unwrap_or(Path::new("tables"));
    let text = text.join("\n");
    Ok(format!(
        "Rule {{ file: {file:?}, line: {line}, text: {text:?} }},"
    ))
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        (fs::read_dir(folder)?.map(|entry| Ok(entry?.path()))).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
