//! An operator, and its table of options.

use alloc::format;
use alloc::string::String;

use firstlight_protocol::layer::Name;
use flatbuffers::{Follow, Verifiable};

use crate::flat::{Table, Tables};
use crate::schema::{OptionsTable, operator, operator_code};
use crate::{Result, Vector, entry, names};

/// A type that an option may have.
pub trait Scalar: for<'a> Follow<'a, Inner = Self> + Verifiable + 'static {}

impl Scalar for u8 {}
impl Scalar for i32 {}
impl Scalar for u32 {}
impl Scalar for f32 {}

/// What a file says of an operator.
#[derive(Clone, Default)]
pub struct Operator<'a> {
    /// Its kind, such as `CONV_2D`.
    pub name: String,
    /// The numbers of its input tensors. An optional one that is left out is -1.
    pub inputs: Vector<'a, i32>,
    /// The numbers of its output tensors.
    pub outputs: Vector<'a, i32>,
    /// Tensors that only give the scales of values inside an LSTM.
    pub intermediates: Vector<'a, i32>,
    /// Whether [`Model::end_at`](crate::Model::end_at) has left it out.
    pub is_cut: bool,
    /// The number of an option that is set, and that LiteRT 2.4.1's schema does not have.
    pub unknown_option: Option<u16>,
    options: Option<Table<'a>>,
}

impl<'a> Operator<'a> {
    pub(crate) fn parse(table: Table<'a>, codes: Tables<'a>) -> Result<Self> {
        let entry = entry(codes, table.number(operator::OPCODE_INDEX)?, "operator code")?;
        // Old files have only the first field, of one byte.
        let code = u32::from(entry.number::<u8>(operator_code::DEPRECATED_BUILTIN_CODE)?)
            .max(entry.number(operator_code::BUILTIN_CODE)?);
        let name = match names::operator(code) {
            Some("CUSTOM") => {
                format!("the custom operator '{}'", Name(entry.text(operator_code::CUSTOM_CODE)?))
            }
            Some(name) => name.into(),
            None => format!("operator {code}"),
        };
        // To LiteRT, another operator's table is the same as none.
        let (options, unknown_option) =
            match (OptionsTable::of(&name), table.table(operator::BUILTIN_OPTIONS)?) {
                (Some(own), Some(options))
                    if table.number::<u8>(operator::BUILTIN_OPTIONS_TYPE)? == own.tag =>
                {
                    (Some(options), options.first_field_from(own.fields))
                }
                _ => (None, None),
            };
        let (inputs, outputs) = (table.vector(operator::INPUTS)?, table.vector(operator::OUTPUTS)?);
        let intermediates = table.vector(operator::INTERMEDIATES)?;
        Ok(Self { name, inputs, outputs, intermediates, is_cut: false, unknown_option, options })
    }

    /// The option with this number in the schema's table, as [`crate::schema`] names it.
    pub fn option<T: Scalar>(&self, field: u16, default: T) -> Result<T> {
        Ok(self.options.map(|it| it.field::<T>(field)).transpose()?.flatten().unwrap_or(default))
    }

    /// Whether it has a table of options at all.
    pub fn has_options(&self) -> bool {
        self.options.is_some()
    }

    /// An option that is a list of integers, and is empty by default.
    pub fn list(&self, field: u16) -> Result<Vector<'a, i32>> {
        Ok(self.options.map(|it| it.vector(field)).transpose()?.unwrap_or_default())
    }

    /// An option that is a list of bytes, and is empty by default.
    pub fn bytes(&self, field: u16) -> Result<&'a [u8]> {
        Ok(self.options.map(|it| it.vector::<u8>(field)).transpose()?.map_or(&[], |it| it.bytes()))
    }

    /// An option that is a tensor's type, as NumPy would call it. The default is `float32`.
    pub fn tensor_type(&self, field: u16) -> Result<&'static str> {
        self.option(field, 0).map(names::tensor_type)
    }
}
