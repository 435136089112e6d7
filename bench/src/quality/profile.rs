//! Shows where two runs of a workload differ.

use super::execution::Run;
use crate::table::Table;
use anstream::println;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::cmp::Reverse;

const MOST_ROWS: usize = 25;

/// Prints the functions in which the first run executes the most beyond the second.
pub fn compare(runs: &[Run; 2]) -> Result<()> {
    let counts = [runs[0].by_function()?, runs[1].by_function()?];
    let totals = counts.each_ref().map(|counts| counts.values().sum::<u64>());
    let [ours, peer] = runs.each_ref().map(|run| run.contender.to_string());
    let table = Table::new(
        "Instructions executed",
        [
            "function",
            &ours,
            &peer,
            "ratio",
            "excess, % of peer's total",
        ],
    );
    let rows = counts
        .iter()
        .flat_map(|counts| counts.keys())
        .unique()
        .map(|name| {
            (
                name.as_str(),
                counts
                    .each_ref()
                    .map(|counts| counts.get(name).copied().unwrap_or(0)),
            )
        });
    let rows = rows.sorted_by_key(|&(name, [ours, peer])| {
        (Reverse(ours.cast_signed() - peer.cast_signed()), name)
    });
    for (name, [ours, peer]) in rows.take(MOST_ROWS).chain([("all", totals)]) {
        let excess = (ours as f64 - peer as f64) * 100.0 / totals[1] as f64;
        let ratio = ours as f64 / peer as f64;
        table.row(
            name,
            [
                ours.to_string(),
                peer.to_string(),
                format!("{ratio:.3}"),
                format!("{excess:.2}"),
            ],
        );
    }
    Ok(())
}

/// Prints the executed instructions of a function, whose name may lack its number.
pub fn show_function(run: &Run, function: &str) -> Result<()> {
    let is_meant = |name: &String| {
        name == function
            || name
                .rsplit_once('.')
                .is_some_and(|(stem, _)| stem == function)
    };
    let symbol = run
        .by_function()?
        .into_keys()
        .find(is_meant)
        .with_context(|| format!("{function} never ran"))?;
    println!("\n{symbol} of {}", run.contender);
    for lines in run
        .disassemble(&symbol, &["-mllvm", "--ppc-asm-full-reg-names"])?
        .chunk_by(|x, y| (x.count == 0) == (y.count == 0))
    {
        if lines[0].count == 0 {
            println!("{:>12}  ({} not executed)", "", lines.len());
            continue;
        }
        for line in lines {
            println!("{:>12}  {:x}  {}", line.count, line.address, line.text);
        }
    }
    Ok(())
}
