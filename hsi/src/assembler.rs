//! Turns NPU assembly into instructions, and back.
//!
//! ```
//! let source = ".equ BUFFER 0x100\nload region=0 sram=BUFFER bytes=64  ; one run";
//! let program: Result<Vec<_>, _> = firstlight_hsi::assembler::assemble(source).collect();
//! assert_eq!(program.unwrap()[0][0], 0x01);
//! ```

use core::fmt;

use crate::Geometry;
use crate::instruction::{
    Encoded, Field, INSTRUCTION_BYTES, Instruction, OPCODES, Opcode, OutOfRange,
};
use crate::rules::Violation;

/// The prefix of an instruction that may break a rule.
const UNCHECKED: &str = ".unchecked";
const MAX_CONSTANTS: usize = 128;

/// A mistake in assembly, and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {mistake}")]
pub struct Error<'a> {
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// What is wrong there.
    pub mistake: Mistake<'a>,
}

/// What can be wrong in assembly. A message quotes only the start of a long word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Mistake<'a> {
    #[error("'{0:.60}' is no instruction")]
    Mnemonic(&'a str),
    #[error("expected NAME=VALUE, found '{0:.60}'")]
    Syntax(&'a str),
    #[error("{mnemonic} has no operand '{name:.60}'")]
    Operand { mnemonic: &'a str, name: &'a str },
    #[error("'{0:.60}' is given twice")]
    Twice(&'a str),
    #[error("{mnemonic} needs the operand '{name}'")]
    Missing { mnemonic: &'a str, name: &'a str },
    #[error("'{0:.60}' is neither a number nor a constant defined above")]
    Value(&'a str),
    #[error(transparent)]
    Range(OutOfRange),
    #[error(transparent)]
    Rule(Violation),
    #[error("expected an instruction after {UNCHECKED}")]
    NothingUnchecked,
    #[error("expected .equ NAME VALUE, with a name that starts with a letter")]
    Constant,
    #[error("a program may define at most {MAX_CONSTANTS} constants")]
    TooManyConstants,
}

/// A mistake, and the piece of the line that it is about.
struct Located<'a> {
    piece: &'a str,
    mistake: Mistake<'a>,
}

impl<'a> Mistake<'a> {
    fn at(self, piece: &'a str) -> Located<'a> {
        Located { piece, mistake: self }
    }
}

/// Assembles `source`, giving an instruction or an error for each line that has either. It leaves the
/// [rules](crate::rules) to the NPU, so that a test can see them enforced there.
pub fn assemble(source: &str) -> impl Iterator<Item = Result<Encoded, Error<'_>>> {
    Assembler::default().lines(source)
}

/// Assembles `source` for the default NPU with these extensions, and reports each broken [rule](crate::rules) too.
pub fn assemble_checked<'a>(
    source: &'a str,
    extensions: &'a [&Opcode],
) -> impl Iterator<Item = Result<Encoded, Error<'a>>> {
    assemble_for(source, extensions, Geometry::DEFAULT)
}

/// As [`assemble_checked`], for an NPU of this geometry.
pub fn assemble_for<'a>(
    source: &'a str,
    extensions: &'a [&Opcode],
    geometry: Geometry,
) -> impl Iterator<Item = Result<Encoded, Error<'a>>> {
    let constants = Constants { geometry, ..Constants::default() };
    Assembler { extensions, checks_rules: true, constants }.lines(source)
}

#[derive(Default)]
struct Assembler<'a> {
    extensions: &'a [&'a Opcode],
    checks_rules: bool,
    constants: Constants<'a>,
}

impl<'a> Assembler<'a> {
    fn lines(mut self, source: &'a str) -> impl Iterator<Item = Result<Encoded, Error<'a>>> {
        // A line ends with LF, CR LF or CR.
        let lines = source.trim_start_matches('\u{feff}').lines().flat_map(|text| text.split('\r'));
        lines.zip(1..).filter_map(move |(text, line)| {
            let result = self.statement(text).map_err(|Located { piece, mistake }| {
                let before = &text[..piece.as_ptr().addr() - text.as_ptr().addr()];
                Error { line, column: before.chars().count() + 1, mistake }
            });
            result.transpose()
        })
    }

    fn statement(&mut self, text: &'a str) -> Result<Option<Encoded>, Located<'a>> {
        let code = text.split_once(';').map_or(text, |(code, _)| code);
        let mut words =
            code.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
        match words.next() {
            None => Ok(None),
            Some(directive @ ".equ") => match (words.next(), words.next(), words.next()) {
                (Some(name), Some(value), None) => {
                    self.constants.define(name, value).map(|()| None)
                }
                _ => Err(Mistake::Constant.at(directive)),
            },
            Some(directive @ UNCHECKED) => {
                let mnemonic = words.next().ok_or(Mistake::NothingUnchecked.at(directive))?;
                self.instruction(mnemonic, words, false).map(Some)
            }
            Some(mnemonic) => self.instruction(mnemonic, words, self.checks_rules).map(Some),
        }
    }

    fn instruction(
        &self,
        mnemonic: &'a str,
        operands: impl Iterator<Item = &'a str>,
        checks_rules: bool,
    ) -> Result<Encoded, Located<'a>> {
        let mut opcodes = OPCODES.iter().chain(self.extensions.iter().copied());
        let opcode = opcodes.find(|opcode| opcode.mnemonic == mnemonic);
        let opcode = opcode.ok_or(Mistake::Mnemonic(mnemonic).at(mnemonic))?;
        let field_named = |name| opcode.fields().find(|field| field.name == name);
        let mut encoded = [0; INSTRUCTION_BYTES];
        encoded[0] = opcode.code;
        let mut put = |field: &'static Field, value, piece| {
            field.put(&mut encoded, value).map_err(|error| Mistake::Range(error).at(piece))
        };
        // The text of each operand's value, by the operand's first byte.
        let mut given = [None; INSTRUCTION_BYTES];
        for word in operands {
            let (name, text) = word.split_once('=').ok_or(Mistake::Syntax(word).at(word))?;
            let field = field_named(name).ok_or(Mistake::Operand { mnemonic, name }.at(name))?;
            if given[field.offset].replace(text).is_some() {
                return Err(Mistake::Twice(name).at(name));
            }
            put(field, self.constants.evaluate(text)?, text)?;
        }
        for field in opcode.fields().filter(|field| given[field.offset].is_none()) {
            let missing = Mistake::Missing { mnemonic, name: field.name }.at(mnemonic);
            put(field, field.default.ok_or(missing)?, mnemonic)?;
        }
        if checks_rules && let Err(violation) = opcode.check(&encoded, self.constants.geometry) {
            let value = violation.operand().and_then(|name| given[field_named(name)?.offset]);
            return Err(Mistake::Rule(violation).at(value.unwrap_or(mnemonic)));
        }
        Ok(encoded)
    }
}

#[derive(Default)]
struct Constants<'a> {
    defined: heapless::LinearMap<&'a str, i64, MAX_CONSTANTS>,
    geometry: Geometry,
}

impl<'a> Constants<'a> {
    fn define(&mut self, name: &'a str, value: &'a str) -> Result<(), Located<'a>> {
        if !name.starts_with(char::is_alphabetic) {
            return Err(Mistake::Constant.at(name));
        }
        match self.defined.insert(name, self.evaluate(value)?) {
            Ok(None) => Ok(()),
            Ok(Some(_)) => Err(Mistake::Twice(name).at(name)),
            Err(_) => Err(Mistake::TooManyConstants.at(name)),
        }
    }

    /// A number or a constant, or a sum of their products.
    fn evaluate(&self, text: &'a str) -> Result<i64, Located<'a>> {
        let product = |term: &str| {
            term.split('*').try_fold(1_i64, |product, it| product.checked_mul(self.value(it)?))
        };
        let sum = || text.split('+').try_fold(0_i64, |sum, term| sum.checked_add(product(term)?));
        self.value(text).or_else(sum).ok_or(Mistake::Value(text).at(text))
    }

    fn value(&self, word: &str) -> Option<i64> {
        let number = match word.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok().map(i64::from),
            None => word.parse().ok(),
        };
        // A program's own constant comes before a predefined one of the same name.
        number.or_else(|| self.defined.get(word).copied()).or_else(|| match word {
            "TILE" => Some(self.geometry.tile().into()),
            "BANK" => Some(self.geometry.bank_bytes().into()),
            "SRAM" => Some(self.geometry.sram_bytes().into()),
            _ => None,
        })
    }
}

impl Opcode {
    /// Assembly that gives the bytes of one of its instructions again, even if that breaks a rule.
    pub fn disassemble(&self, encoded: &Encoded, geometry: Geometry) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            if self.check(encoded, geometry).is_err() {
                write!(f, "{UNCHECKED} ")?;
            }
            f.write_str(self.mnemonic)?;
            let values = self.fields().map(|field| (field, field.get(encoded)));
            values
                .filter(|(field, value)| field.default != Some(*value))
                .try_for_each(|(field, value)| write!(f, " {}={value}", field.name))
        })
    }
}

/// The instruction in assembly.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opcode = self.operation.opcode();
        match self.encode() {
            Ok(encoded) => opcode.disassemble(&encoded, Geometry::DEFAULT).fmt(f),
            Err(error) => write!(f, "{} ; {error}", opcode.mnemonic),
        }
    }
}
