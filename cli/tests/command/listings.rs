//! Listings assemble to the code, relocations and symbols of the object, with two outside
//! assemblers that accept only the stated CPU's instructions.
//!
//! `POWERLIFT_SUITES` adds files and folders of CLIF, separated as in `PATH`.

use crate::{Shell, repository};
use powerlift::object::object::read::elf::ElfFile64;
use powerlift::object::object::{
    Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind,
};
use powerlift::{Arch, Cpu};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Names that an assembler could take for something else.
const ODD_NAMES: [&str; 9] = [
    "u0:17", "%9lives", "%x0", "%sp", "%r3", "%lr", "%v1", "%lsl", "%f1",
];

/// The code of an object, and its relocations and global symbols as text.
fn contents(bytes: &[u8]) -> (Vec<u8>, Vec<String>) {
    let file = ElfFile64::<Endianness>::parse(bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let mut facts = Vec::new();
    for (offset, relocation) in text.relocations() {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            panic!("a relocation without a symbol at {offset}");
        };
        let symbol = file.symbol_by_index(index).unwrap();
        let (name, addend) = match symbol.is_local() {
            true => (".text", relocation.addend() + symbol.address() as i64),
            false => (symbol.name().unwrap(), relocation.addend()),
        };
        facts.push(format!(
            "{offset:#x}: {:?} {name}{addend:+}",
            relocation.flags()
        ));
    }
    for symbol in file
        .symbols()
        .filter(|s| s.is_global() && s.kind() == SymbolKind::Text)
    {
        let (name, address, size) = (symbol.name().unwrap(), symbol.address(), symbol.size());
        facts.push(format!("{name}: {address:#x}+{size} {:?}", symbol.flags()));
    }
    facts.sort();
    (text.data().unwrap().to_vec(), facts)
}

fn assert_assembles(file: &Path, cpu: Cpu) {
    let shell = Shell::new();
    let compile = format!(
        "powerlift compile '{}' --cpu {cpu} --bare-integers signed",
        file.display()
    );
    shell.output(&format!(
        "{compile} -o ours.o && {compile} --emit asm -o listing.s"
    ));
    let (code, facts) = contents(&shell.read("ours.o"));
    let triple = cpu.arch().triple();
    // GNU as holds to `.machine` and `.arch`. LLVM holds to `.arch`, and has all of POWER.
    let gnu = format!("{}-as --fatal-warnings", triple.replace("-unknown", ""));
    for assembler in [gnu, format!("llvm-mc-22 --filetype=obj --triple={triple}")] {
        let outcome = shell.run(&format!("{assembler} listing.s -o theirs.o"));
        let context = format!("{} for {cpu} with {assembler}", file.display());
        assert_eq!(outcome.status, Some(0), "{context}: {}", outcome.errors);
        let (their_code, their_facts) = contents(&shell.read("theirs.o"));
        let difference = code.iter().zip(&their_code).position(|(x, y)| x != y);
        assert_eq!(
            (difference, code.len()),
            (None, their_code.len()),
            "{context}"
        );
        let difference = facts.iter().zip(&their_facts).find(|(x, y)| x != y);
        assert_eq!(
            (difference, facts.len()),
            (None, their_facts.len()),
            "{context}"
        );
    }
}

#[test]
fn listings_assemble_to_the_same_object() {
    let mut roots = vec![repository().join("examples"), repository().join("tests")];
    if let Some(suites) = std::env::var_os("POWERLIFT_SUITES").filter(|suites| !suites.is_empty()) {
        roots.extend(std::env::split_paths(&suites));
    }
    let entries = roots.iter().flat_map(WalkDir::new);
    let files: Vec<PathBuf> = (entries.map(|entry| entry.unwrap().into_path()))
        .filter(|path| path.extension() == Some("clif".as_ref()))
        .collect();
    assert!(files.len() >= 3);
    files.par_iter().for_each(|file| {
        Cpu::ALL
            .into_iter()
            .for_each(|cpu| assert_assembles(file, cpu))
    });
}

#[test]
fn odd_names_stay_names() {
    let functions = ODD_NAMES
        .iter()
        .zip(ODD_NAMES.iter().cycle().skip(1))
        .map(|(name, next)| {
            format!(
                "function {name}() -> i64 {{
                fn0 = {next}() -> i64
            block0:
                v0 = call fn0()
                v1 = func_addr.i64 fn0
                return v1
            }}\n"
            )
        });
    let shell = Shell::new();
    shell.add("odd.clif", functions.collect::<String>());
    for cpu in Cpu::ALL {
        assert_assembles(&shell.path("odd.clif"), cpu);
    }
}

#[test]
fn a_listing_names_the_features_that_settings_add() {
    let add = "function %add(i64, i64) -> i64 {
    block0(v0: i64, v1: i64):
        v2 = atomic_rmw.i64 add v0, v1
        return v2
    }";
    Shell::new().add("add.clif", add).output(
        "powerlift compile add.clif --cpu generic --set has_lse --emit asm -o listing.s
        grep ldadd listing.s
        aarch64-linux-gnu-as listing.s",
    );
}

#[test]
fn the_assembler_refuses_what_the_cpu_lacks() {
    for (arch, newer) in [
        (Arch::Ppc64, "lxv 0, 0(3)"),
        (Arch::Aarch64, "ldadd x0, x1, [x2]"),
    ] {
        let assemble = format!(
            "powerlift compile clear.clif --target {arch} --emit asm > listing.s
            echo '.text; {newer}' >> listing.s
            {}-as listing.s",
            arch.triple().replace("-unknown", "")
        );
        Shell::new().assert_fails(&assemble, 1, &[newer.split(' ').next().unwrap()]);
    }
}
