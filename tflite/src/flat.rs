//! FlatBuffers' tables without generated code. Each field is verified as it is read.

use flatbuffers::{
    Follow, ForwardsUOffset, InvalidFlatbuffer, Vector, Verifiable, Verifier, VerifierOptions,
};

pub(crate) type Result<T> = core::result::Result<T, InvalidFlatbuffer>;

/// A table whose vtable has been verified.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a>(flatbuffers::Table<'a>);

impl<'a> Follow<'a> for Table<'a> {
    type Inner = Self;

    unsafe fn follow(buffer: &'a [u8], at: usize) -> Self {
        // SAFETY: the caller says that there is a table here.
        Self(unsafe { flatbuffers::Table::new(buffer, at) })
    }
}

impl Verifiable for Table<'_> {
    fn run_verifier(verifier: &mut Verifier<'_, '_>, at: usize) -> Result<()> {
        verifier.visit_table(at).map(|table| _ = table.finish())
    }
}

/// A vector of tables.
pub(crate) type Tables<'a> = Vector<'a, ForwardsUOffset<Table<'a>>>;

impl<'a> Table<'a> {
    pub(crate) fn root(bytes: &'a [u8]) -> Result<Self> {
        flatbuffers::root::<Self>(bytes)
    }

    /// The field with this number in the schema, unless it was left out.
    pub(crate) fn field<T: Follow<'a> + Verifiable + 'a>(
        self,
        number: u16,
    ) -> Result<Option<T::Inner>> {
        let (slot, options) = (4 + 2 * number, VerifierOptions::default());
        Verifier::new(&options, self.0.buf())
            .visit_table(self.0.loc())?
            .visit_field::<T>("", slot, false)?;
        // SAFETY: it has just been verified to be a `T`.
        Ok(unsafe { self.0.get::<T>(slot, None) })
    }

    /// The first field from this number on that is not left out.
    pub(crate) fn first_field_from(self, number: u16) -> Option<u16> {
        let vtable = self.0.vtable();
        // A vtable starts with two sizes, and then has an offset for each field.
        let fields = u16::try_from(vtable.num_bytes() / 2).ok()?.saturating_sub(2);
        (number..fields).find(|field| vtable.get(4 + 2 * field) != 0)
    }

    /// A number whose default is 0.
    pub(crate) fn number<T>(self, number: u16) -> Result<T>
    where
        T: Follow<'a, Inner = T> + Verifiable + Default + 'a,
    {
        Ok(self.field::<T>(number)?.unwrap_or_default())
    }

    pub(crate) fn table(self, number: u16) -> Result<Option<Self>> {
        self.field::<ForwardsUOffset<Self>>(number)
    }

    /// A vector, which is empty if it was left out.
    pub(crate) fn vector<T: Follow<'a> + 'a>(self, number: u16) -> Result<Vector<'a, T>>
    where
        Vector<'a, T>: Verifiable,
    {
        // Writers do not align the elements of a vector that has none, and the verifier would object.
        if self.field::<ForwardsUOffset<Vector<'a, u8>>>(number)?.is_none_or(|it| it.is_empty()) {
            return Ok(Vector::default());
        }
        Ok(self.field::<ForwardsUOffset<Vector<'a, T>>>(number)?.unwrap_or_default())
    }

    pub(crate) fn text(self, number: u16) -> Result<&'a str> {
        Ok(str::from_utf8(self.vector::<u8>(number)?.bytes()).unwrap_or("?"))
    }
}
