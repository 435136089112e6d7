//! What `--stats` prints.

use powerlift::Statistics;
use std::time::Duration;

pub fn table(
    totals: &Statistics,
    reading: Duration,
    whole: Duration,
    output_size: usize,
) -> String {
    let mut stages = vec![
        ("parse and verify", reading),
        ("Cranelift's passes", totals.preparation),
        ("lower", totals.lowering),
        ("allocate", totals.allocation),
        ("assemble", totals.assembly),
    ];
    let rest = whole.saturating_sub(stages.iter().map(|(_, time)| *time).sum());
    stages.extend([("declare and write", rest), ("total", whole)]);
    let mut lines = vec![format!(
        "{:<20}{:>12}{:>16}",
        "stage", "ms", "ns/instruction"
    )];
    lines.extend(stages.into_iter().map(|(stage, time)| {
        let milliseconds = time.as_secs_f64() * 1e3;
        let each = milliseconds * 1e6 / totals.instructions as f64;
        format!("{stage:<20}{milliseconds:>12.3}{each:>16.0}")
    }));
    lines.push(String::new());
    let counts = [
        ("functions", totals.functions),
        ("CLIF instructions", totals.instructions),
        ("spills", totals.spills),
        ("reloads", totals.reloads),
        ("copies", totals.copies),
        ("bytes of code", totals.code_size),
        ("bytes of output", output_size),
    ];
    lines.extend(counts.map(|(name, count)| format!("{name:<20}{count:>12}")));
    lines.join("\n")
}
