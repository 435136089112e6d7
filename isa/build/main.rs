//! Turns the instruction tables into Rust and into ISLE declarations.

mod isle;
mod rust;
mod table;

use std::path::{Path, PathBuf};
use std::{env, fs, io};
use table::Table;

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let mut rows = String::new();
    let mut first_op = 0;
    for module in ["pseudo", "ppc64", "aarch64"] {
        let table = read_tables(&Path::new("tables").join(module))?;
        let write = |suffix, text| fs::write(out.join(format!("{module}{suffix}")), text);
        write(".rs", rust::module(&table, first_op))?;
        write(".isle", isle::declarations(&table))?;
        write("_constructors.rs", isle::constructors(&table, module))?;
        rows += &rust::rows(&table, module);
        first_op += table.rows.len();
    }
    let rows = format!("static ROWS: [Row; {first_op}] = [{rows}];");
    fs::write(out.join("rows.rs"), rows)?;
    println!("cargo::rerun-if-changed=tables");
    println!("cargo::metadata=dir={}", out.display());
    Ok(())
}

fn read_tables(folder: &Path) -> io::Result<Table> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_key(|path| (!path.ends_with("fields.table"), path.clone()));
    let mut table = Table::default();
    for path in paths {
        for (index, line) in fs::read_to_string(&path)?.lines().enumerate() {
            table.read_line(line).map_err(|cause| {
                io::Error::other(format!("{}:{}: {cause}", path.display(), index + 1))
            })?;
        }
    }
    Ok(table)
}
