//! `--emit html`, in Chromium.

use crate::{Shell, crowded};
use serde_json::{Value, json};

const SUM: &str = r#"; </script><script>document.title = "taken"</script> <!-- v2
function %sum(i64, i64) -> i64 {
block0(v0: i64, v1: i64):
    v2 = iconst.i64 0
    jump block1(v0, v2)

block1(v3: i64, v4: i64):
    ; <img src=x> &amp; "quoted"
    v5 = load.i64 v3 ; <b>v4</b>
    v6 = imul v4, v5
    v7 = iconst.i64 24
    v17 -> v7
    v8 = iadd v3, v17
    v9 = icmp ult v8, v1
    brif v9, block1(v8, v6), block2

block2:
    return v6
}
"#;

const LIT_ROWS: [&str; 4] = [
    "#clif .row.lit .text",
    "#selected .row.lit .text",
    "#allocated .row.lit .text",
    "#assembly .row.lit .text",
];

fn page_of(clif: &str, options: &str) -> Shell {
    let shell = Shell::new();
    shell.add("page.clif", clif);
    shell.output(&format!(
        "powerlift compile page.clif --emit html {options}"
    ));
    shell
}

/// The texts of each selector's elements, after the actions of `visitor.js`.
fn visit<const N: usize>(shell: &Shell, actions: Value, selectors: [&str; N]) -> [Vec<String>; N] {
    let page = String::from_utf8(shell.read("page.html")).unwrap();
    let (visitor, selectors) = (include_str!("visitor.js"), json!(selectors[..]));
    let call = format!("visit({actions}, {selectors})");
    shell.add(
        "visit.html",
        format!("{page}<script>{visitor}{call}</script>"),
    );
    let outcome = shell.run(
        r#"[ "$(id -u)" != 0 ] || as_root=--no-sandbox
        chromium $as_root --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --user-data-dir=profile \
            --enable-logging=stderr --window-size=1600,1000 --dump-dom "file://$PWD/visit.html""#,
    );
    let report = (outcome.out.trim().strip_suffix("</html>")).and_then(|dom| dom.rsplit_once('>'));
    let report = report.unwrap_or_else(|| panic!("{}", outcome.errors)).1;
    let bytes: Vec<u8> = serde_json::from_str(report).expect(&outcome.errors);
    let texts: Vec<_> = serde_json::from_slice(&bytes).unwrap();
    texts.try_into().unwrap()
}

fn mnemonics(rows: &[String]) -> Vec<&str> {
    rows.iter()
        .filter_map(|row| row.split(' ').next())
        .collect()
}

#[test]
fn a_value_lights_up_in_every_column_and_chart() {
    let shell = page_of(SUM, "--cpu power8");
    let click = json!([{ "click": "#clif .value", "text": "v5" }]);
    let [clif, selected, allocated, assembly] = LIT_ROWS;
    let selectors = [
        clif,
        selected,
        allocated,
        assembly,
        ".range.lit",
        ".block.lit + text",
        ".loop",
    ];
    let [clif, machine @ .., ranges, block, loops] = visit(&shell, click, selectors);
    assert_eq!(mnemonics(&clif), ["v5", "v6"]);
    for column in machine {
        assert_eq!(mnemonics(&column), ["ld", "mulld"]);
    }
    assert_eq!((ranges.len(), loops.len()), (1, 1));
    assert!(block[0].ends_with(" block1"), "{block:?}");
}

#[test]
fn an_instruction_leads_to_its_source_its_rule_and_its_bytes() {
    let shell = page_of(SUM, "--cpu power8");
    let click = json!([{ "click": "#assembly .text", "text": "mul" }]);
    let selectors = [
        LIT_ROWS[0],
        LIT_ROWS[3],
        "#assembly .row.lit .margin",
        "#selected .row.lit .note",
        "#details pre",
    ];
    let [clif, assembly, margin, place, rules] = visit(&shell, click, selectors);
    assert_eq!(mnemonics(&clif), ["v6"]);

    let (file, line) = place[0].split_once(':').unwrap();
    let file = std::fs::read_to_string(crate::repository().join("lower/rules").join(file)).unwrap();
    let rule = file
        .lines()
        .nth(line.parse::<usize>().unwrap() - 1)
        .unwrap();
    assert!(rule.contains("imul") && rules.iter().any(|shown| shown.starts_with(rule)));

    let assemble = format!(
        "echo '{}' | llvm-mc-22 --triple=powerpc64le --show-encoding",
        assembly[0]
    );
    let bytes = margin[0].rsplit(' ').next().unwrap();
    let encoding = shell.output(&assemble).replace("0x", "").replace(',', "");
    assert!(
        encoding.contains(&format!("[{bytes}]")),
        "{bytes} {encoding}"
    );
}

#[test]
fn a_folded_constant_lights_up_the_code_that_holds_it() {
    let shell = page_of(SUM, "--cpu power9");
    let [assembly] = visit(&shell, json!([{ "find": "v17" }]), [LIT_ROWS[3]]);
    assert!(
        matches!(&assembly[..], [only] if only.contains("24")),
        "{assembly:?}"
    );
}

#[test]
fn the_inputs_text_stays_text() {
    for level in ["none", "speed"] {
        let shell = page_of(SUM, &format!("--cpu generic -O {level}"));
        let selectors = [
            "head title",
            "#clif .prose .text",
            "#clif .note",
            "main :is(img, b), .note .value:is(#clif *)",
        ];
        let [title, prose, notes, markup] = visit(&shell, json!([]), selectors);
        assert_eq!(title, ["sum · Powerlift"]);
        let lines: Vec<_> = SUM.lines().map(str::trim).collect();
        assert!(
            prose
                .iter()
                .map(|own| own.trim())
                .eq([lines[0], lines[1], lines[7]]),
            "{prose:?}"
        );
        assert_eq!(notes.concat(), "; <b>v4</b>");
        assert!(markup.is_empty());
    }
}

#[test]
fn a_spilled_value_moves_to_a_slot_and_back() {
    let shell = page_of(&(crowded(24) + SUM), "--cpu generic");
    let actions = json!([
        { "pick": "sum" },
        { "pick": "crowded" },
        { "find": "spill" },
        { "click": "#allocated .spill .value" },
    ]);
    let selectors = ["option", "#details p", ".transfer.spill", LIT_ROWS[0]];
    let [options, remarks, spills, clif] = visit(&shell, actions, selectors);
    assert_eq!(options, ["crowded", "sum"]);
    assert!(
        remarks[1].starts_with("It lives in x") && remarks[1].contains(", slot "),
        "{remarks:?}"
    );
    assert!(!spills.is_empty() && clif[0].contains("load"), "{clif:?}");
}

#[test]
fn a_large_function_is_drawn_only_where_it_is_in_sight() {
    let sums: String = (1..=20_000)
        .map(|n| format!("v{n} = imul v{}, v0\n", n - 1))
        .collect();
    let clif = format!("function %long(i64) -> i64 {{\nblock0(v0: i64):\n{sums}return v20000\n}}");
    let shell = page_of(&(clif + "\n" + SUM), "--cpu power8 --function long");
    let actions = json!([{ "find": "v15000" }, { "scrollToEnd": "assembly" }]);
    let selectors = [
        "option",
        ".row, .range",
        LIT_ROWS[1],
        ".range.lit",
        "#assembly .text",
    ];
    let [options, drawn, selected, ranges, assembly] = visit(&shell, actions, selectors);
    assert_eq!(options, ["long"]);
    assert!(drawn.len() < 500);
    assert_eq!((mnemonics(&selected), ranges.len()), (vec!["mulld"; 2], 1));
    assert_eq!(assembly.last().unwrap(), "blr");
}
