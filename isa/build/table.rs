//! Parses instruction tables. `tables/README.md` gives their syntax.

use std::rc::Rc;

type Result<T> = std::result::Result<T, String>;

#[derive(Default)]
pub struct Table {
    pub fields: Vec<Rc<Field>>,
    pub rows: Vec<Row>,
}

pub struct Field {
    pub name: String,
    pub kind: Kind,
}

pub enum Kind {
    Register(Register),
    Immediate(Immediate),
    /// The CLIF types that a row takes.
    Types(Vec<Choice>),
    /// Text that the named function makes from the type.
    Text(String),
    /// Where a label or symbol goes, and its `position:width` if the assembler fills it in.
    Reference(Option<(u32, u32)>),
}

/// A type, the bits that select it, and the feature that it needs, if any.
pub struct Choice {
    pub ty: String,
    pub bits: u64,
    pub feature: Option<String>,
}

pub struct Register {
    pub is_def: bool,
    pub is_use: bool,
    pub class: String,
    /// A one at each position that holds the number's low five bits.
    pub low: u32,
    /// The bits that hold its sixth.
    pub high: u32,
    pub spelling: String,
    pub attributes: Vec<String>,
}

pub struct Immediate {
    /// The field whose values and type this one shares, which may be itself.
    pub like: String,
    /// Each `(position, width)`, from the low bits up.
    pub parts: Vec<(u32, u32)>,
    pub values: Values,
}

#[derive(Clone)]
pub enum Values {
    Range {
        low: String,
        high: String,
        step: String,
        stored_as: Option<String>,
    },
    Names(Vec<(String, String)>),
    Codec,
}

pub enum Piece {
    Literal(String),
    Field(Rc<Field>),
}

pub struct Row {
    pub name: String,
    pub types: Option<Rc<Field>>,
    pub encoding: u64,
    pub words: usize,
    pub text: String,
    pub template: Vec<Piece>,
    pub attributes: Vec<String>,
}

impl Immediate {
    /// Whether rules must prove that a value fits before they can use it.
    pub fn is_typed(&self) -> bool {
        self.like.starts_with(char::is_uppercase)
    }

    pub fn rust_type(&self) -> &str {
        if self.is_typed() { &self.like } else { "i64" }
    }

    pub fn depends_on_type(&self) -> bool {
        match &self.values {
            Values::Range { high, .. } => high.contains(char::is_alphabetic),
            Values::Names(_) => false,
            Values::Codec => true,
        }
    }
}

impl Row {
    /// Each field once, in the order of the assembly text.
    pub fn fields(&self) -> Vec<&Field> {
        let mut fields = Vec::<&Field>::new();
        for piece in &self.template {
            if let Piece::Field(field) = piece
                && fields.iter().all(|seen| seen.name != field.name)
            {
                fields.push(field);
            }
        }
        fields
    }

    /// The register fields that pass `filter`.
    pub fn registers(&self, filter: fn(&Register) -> bool) -> Vec<(&str, &Register)> {
        let registers = self.fields().into_iter().filter_map(|f| match &f.kind {
            Kind::Register(register) if filter(register) => Some((f.name.as_str(), register)),
            _ => None,
        });
        registers.collect()
    }

    pub fn immediates(&self) -> impl Iterator<Item = (&str, &Immediate)> {
        self.fields().into_iter().filter_map(|f| match &f.kind {
            Kind::Immediate(immediate) => Some((f.name.as_str(), immediate)),
            _ => None,
        })
    }

    /// The name and Rust type of what the instruction is made from, apart from what it defines.
    pub fn inputs(&self) -> Vec<(String, &str)> {
        let ty = self.types.iter().map(|_| ("ty".to_owned(), "Type"));
        let operands = self.fields().into_iter().filter_map(|f| match &f.kind {
            Kind::Register(register) if register.is_use => Some((variable(&f.name) + "_in", "Reg")),
            Kind::Immediate(immediate) => Some((variable(&f.name), immediate.rust_type())),
            _ => None,
        });
        ty.chain(operands).collect()
    }

    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.iter().any(|own| own == attribute)
    }

    /// The value of `key=value` on the row, or else on a register that it defines.
    pub fn value_of(&self, key: &str) -> Option<&str> {
        let defs = self.registers(|register| register.is_def);
        let inherited = defs.into_iter().flat_map(|(_, def)| &def.attributes);
        (self.attributes.iter().chain(inherited))
            .find_map(|attribute| attribute.strip_prefix(key)?.strip_prefix('='))
    }
}

/// A field's name in Rust, in snake case.
pub fn variable(field: &str) -> String {
    let mut name = String::new();
    let mut after_lowercase = false;
    for letter in field.chars() {
        if letter.is_uppercase() && after_lowercase {
            name.push('_');
        }
        after_lowercase = letter.is_lowercase();
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Table {
    pub fn read_line(&mut self, line: &str) -> Result<()> {
        let line = line.split("//").next().unwrap_or_default();
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            [] => {}
            [name, types, encoding, ..] if name.starts_with(char::is_uppercase) => {
                let row = self.row(name, types, encoding, &words[3..].join(" "))?;
                self.rows.push(row);
            }
            [keyword, name, ref rest @ ..] if self.field(name).is_err() => {
                let (name, kind) = (name.to_owned(), self.kind(keyword, name, rest)?);
                self.fields.push(Rc::new(Field { name, kind }));
            }
            _ => return Err("this is neither a row nor a new field".into()),
        }
        Ok(())
    }

    fn field(&self, name: &str) -> Result<Rc<Field>> {
        let field = self.fields.iter().find(|field| field.name == name);
        field.cloned().ok_or(format!("there is no field {name}"))
    }

    fn kind(&self, keyword: &str, name: &str, words: &[&str]) -> Result<Kind> {
        let immediate = |like: &str, parts: &str, values| {
            let parts = parts.split(',').map(part).collect::<Result<_>>()?;
            let like = like.to_owned();
            Ok(Kind::Immediate(Immediate {
                like,
                parts,
                values,
            }))
        };
        match (keyword, words) {
            ("def" | "use" | "mod", [class, positions, spelling, attributes @ ..]) => {
                let (mut low, mut high) = (0, 0);
                for position in positions.split(',') {
                    let (five, sixth) = position.split_once('/').unzip();
                    low |= 1 << number(five.unwrap_or(position))?;
                    high |= sixth.map(number).transpose()?.map_or(0, |bit| 1 << bit);
                }
                Ok(Kind::Register(Register {
                    is_def: keyword != "use",
                    is_use: keyword != "def",
                    class: class.to_string(),
                    low,
                    high,
                    spelling: spelling.to_string(),
                    attributes: attributes.iter().map(|word| word.to_string()).collect(),
                }))
            }
            ("int", [parts, range, options @ ..]) => immediate(name, parts, ints(range, options)?),
            ("names", [parts, names @ ..]) => {
                let entry = |word: &&str| match word.split_once('=') {
                    Some((name, text)) => (name.to_owned(), text.to_owned()),
                    None => (word.to_uppercase(), word.to_string()),
                };
                immediate(
                    name,
                    parts,
                    Values::Names(names.iter().map(entry).collect()),
                )
            }
            ("codec", [parts]) => immediate(name, parts, Values::Codec),
            ("like", [parts, other]) => match &self.field(other)?.kind {
                Kind::Immediate(model) => immediate(other, parts, model.values.clone()),
                _ => Err(format!("{other} is not an immediate")),
            },
            ("types", entries) => {
                let entry = |word: &&str| {
                    let (choice, feature) = word.split_once('+').unzip();
                    let choice = choice.unwrap_or(word);
                    let (ty, bits) = choice.split_once('=').unwrap_or((choice, "0"));
                    Ok(Choice {
                        ty: ty.to_uppercase(),
                        bits: hex(bits)?,
                        feature: feature.map(str::to_uppercase),
                    })
                };
                let entries = entries.iter().map(entry).collect::<Result<_>>()?;
                Ok(Kind::Types(entries))
            }
            ("text", [function]) => Ok(Kind::Text(function.to_string())),
            ("reference", [bits]) => Ok(Kind::Reference(Some(part(bits)?))),
            ("reference", []) => Ok(Kind::Reference(None)),
            _ => Err(format!("this is not how `{keyword}` declares a field")),
        }
    }

    fn row(&self, name: &str, types: &str, encoding: &str, rest: &str) -> Result<Row> {
        let (text, attributes) = rest.split_once('|').unwrap_or((rest, ""));
        let mut template = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let word_end = rest.find(|c: char| !c.is_alphanumeric() && c != '_');
            let (word, after) = rest.split_at(word_end.unwrap_or(rest.len()).max(1));
            // The first word is a mnemonic, even if a field has its name.
            match self.field(word) {
                Ok(field) if rest != text.trim() => template.push(Piece::Field(field)),
                _ if matches!(word, "<" | ">") => {}
                _ => match template.last_mut() {
                    Some(Piece::Literal(literal)) => literal.push_str(word),
                    _ => template.push(Piece::Literal(word.to_owned())),
                },
            }
            rest = after;
        }
        Ok(Row {
            name: name.to_owned(),
            types: (types != "-").then(|| self.field(types)).transpose()?,
            encoding: if encoding == "-" { 0 } else { hex(encoding)? },
            words: encoding.len() / 8,
            text: text.trim().to_owned(),
            template,
            attributes: attributes.split_whitespace().map(str::to_owned).collect(),
        })
    }
}

fn ints(range: &str, options: &[&str]) -> Result<Values> {
    let (low, high) = range.split_once("..").ok_or("a range is LOW..HIGH")?;
    let (step, stored_as) = match options {
        [] => ("1", None),
        ["step", step] => (*step, None),
        ["as", expression @ ..] => ("1", Some(expression.join(" "))),
        _ => return Err("only `step` or `as` can follow a range".into()),
    };
    Ok(Values::Range {
        low: low.to_owned(),
        high: high.to_owned(),
        step: step.to_owned(),
        stored_as,
    })
}

fn part(text: &str) -> Result<(u32, u32)> {
    let (position, width) = text.split_once(':').ok_or("bits are POSITION:WIDTH")?;
    Ok((number(position)?, number(width)?))
}

fn number(text: &str) -> Result<u32> {
    text.parse().map_err(|error| format!("{text}: {error}"))
}

fn hex(text: &str) -> Result<u64> {
    u64::from_str_radix(&text.replace('_', ""), 16).map_err(|error| format!("{text}: {error}"))
}
