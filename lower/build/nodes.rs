//! Turns `rules/nodes.table` into the node kinds, and the terms that match and make them.

pub struct Kind<'a> {
    name: &'a str,
    operands: Vec<&'a str>,
    attributes: Vec<&'a str>,
}

/// The kinds with each of these are numbered together, so that testing for one needs no table.
const RANGES: [&str; 3] = ["effect", "constant", "commutative"];

pub fn parse(table: &str) -> Vec<Kind<'_>> {
    let rows = table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"));
    let mut kinds: Vec<_> = rows
        .map(|line| {
            let (signature, attributes) = line.split_once('|').unwrap_or((line, ""));
            let mut words = signature.split_whitespace();
            Kind {
                name: words.next().expect("a row has a name"),
                operands: words.collect(),
                attributes: attributes.split_whitespace().collect(),
            }
        })
        .collect();
    kinds.sort_by_key(|kind| RANGES.map(|attribute| kind.has(attribute)));
    kinds
}

/// The type of an operand that is not a node, and the extractor that reads it.
fn immediate(operand: &str) -> Option<(&'static str, &'static str)> {
    match operand {
        "cc" => Some(("IntCC", "int_cc_of")),
        "fcc" => Some(("FloatCC", "float_cc_of")),
        "rmw" => Some(("AtomicRmwOp", "rmw_of")),
        "lane" => Some(("i64", "lane_of")),
        "offset" => Some(("i64", "offset_of")),
        "bits" => Some(("i64", "bits_of")),
        _ => None,
    }
}

impl Kind<'_> {
    fn variant(&self) -> String {
        let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
        self.name.split('_').map(capitalised).collect()
    }

    fn nodes(&self) -> Vec<&str> {
        (self.operands.iter().copied())
            .filter(|operand| immediate(operand).is_none())
            .collect()
    }

    fn typed_operands(&self) -> impl Iterator<Item = (&str, &'static str)> {
        (self.operands.iter())
            .map(|&operand| (operand, immediate(operand).map_or("Node", |(ty, _)| ty)))
    }

    fn has(&self, attribute: &str) -> bool {
        self.attributes.contains(&attribute)
    }
}

pub fn isle(kinds: &[Kind<'_>]) -> String {
    let variants: Vec<_> = kinds.iter().map(Kind::variant).collect();
    let mut isle = format!("(type Kind extern (enum {}))\n", variants.join(" "));
    for kind in kinds {
        let (name, variant, operands) = (kind.name, kind.variant(), kind.operands.join(" "));
        let types: Vec<_> = kind.typed_operands().map(|(_, ty)| ty).collect();
        let mut nodes = kind.nodes();
        nodes.resize(3, "_");
        let read = |operand: &&str| {
            immediate(operand).map(|(_, extractor)| format!("({extractor} {operand})"))
        };
        let immediates: String = kind.operands.iter().filter_map(read).collect();
        isle += &format!(
            "(decl {name} (Type {}) Node) (extern constructor {name} {name})
            (extractor ({name} ty {operands}) (and (node ty (Kind.{variant}) {}) {immediates}))\n",
            types.join(" "),
            nodes.join(" "),
        );
    }
    isle
}

pub fn rust(kinds: &[Kind<'_>]) -> String {
    let (mut variants, mut traits, mut opcodes, mut makers) =
        (String::new(), String::new(), String::new(), String::new());
    for kind in kinds {
        let (name, variant, nodes) = (kind.name, kind.variant(), kind.nodes());
        let rank = kind
            .attributes
            .iter()
            .find_map(|word| word.strip_prefix("rank="));
        variants += &format!("{variant},");
        traits += &format!(
            "Traits {{ name: {name:?}, operands: {}, rank: {}, is_shared: {}, is_cheap: {}, is_lanewise: {} }},",
            nodes.len(),
            rank.unwrap_or("0"),
            !kind.has("effect") && !kind.has("placed"),
            kind.has("cheap"),
            kind.has("lanewise"),
        );
        if !kind.has("own") {
            opcodes += &format!("kinds[Opcode::{variant} as usize] = Some(Kind::{variant});");
        }
        let parameters: String = kind
            .typed_operands()
            .map(|(operand, ty)| format!("{operand}: {ty},"))
            .collect();
        let immediates = kind
            .operands
            .iter()
            .filter(|operand| immediate(operand).is_some());
        let setters: String = immediates
            .map(|operand| format!(".with_{operand}({operand})"))
            .collect();
        makers += &format!(
            "#[inline] pub(crate) fn {name}(&mut self, ty: Type, {parameters}) -> Node {{
                self.make(Operation::new(Kind::{variant}, ty, &[{}]){setters})
            }}\n",
            nodes.join(", "),
        );
    }
    let test = |attribute: &str| {
        let members: Vec<_> = (kinds.iter().filter(|kind| kind.has(attribute)))
            .map(|kind| format!("Self::{}", kind.variant()))
            .collect();
        format!(
            "#[inline] pub(crate) fn is_{attribute}(self) -> bool {{ matches!(self, {}) }}",
            members.join("|")
        )
    };
    let tests = RANGES.map(test).concat();
    format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub(crate) enum Kind {{ {variants} }}
        static TRAITS: [Traits; {}] = [{traits}];
        impl Kind {{
            {tests}
            /// The kind that means what a CLIF opcode does.
            #[inline] pub(crate) fn of(opcode: Opcode) -> Option<Self> {{
                static KINDS: [Option<Kind>; 256] = {{ let mut kinds = [None; 256]; {opcodes} kinds }};
                KINDS[opcode as usize]
            }}
        }}
        #[allow(dead_code)] impl Graph {{ {makers} }}",
        kinds.len(),
    )
}
