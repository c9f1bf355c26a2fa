//! Turns an [`Extension`] into the C descriptor.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;

use crate::abi::{self, FlBytes, FlCall, FlExtension, FlHeader, FlOperand, FlVector};
use crate::{Call, Extension, Refusal, Vector};

/// What a function that has panicked returns. It is no code that the header knows.
const PANICKED: i32 = -1;

/// An array with something for each item of a list, and `rest` after those.
macro_rules! padded {
    ($list:expr, $rest:expr, |$item:pat_param| $value:expr) => {{
        let (mut array, mut index) = ($rest, 0);
        assert!($list.len() <= array.len(), concat!("there are too many of ", stringify!($list)));
        while index < $list.len() {
            let $item = $list[index];
            array[index] = $value;
            index += 1;
        }
        array
    }};
}

impl Vector {
    /// `buffers` has what each input holds, and what each output has to hold afterwards.
    pub const fn new(
        name: &'static CStr,
        result: Result<(), Refusal>,
        parameters: &[i32],
        buffers: &[&'static [u8]],
    ) -> Self {
        Self(FlVector {
            name: name.as_ptr(),
            result: if let Err(refusal) = result { refusal as i32 } else { 0 },
            parameters: padded!(parameters, [0; abi::PARAMETERS], |value| value),
            buffers: bytes_of(buffers),
            initial: bytes_of(&[]),
        })
    }

    /// Gives what each output holds beforehand, in place of bytes of 0xa5. An input's entry is empty.
    pub const fn starting_from(self, buffers: &[&'static [u8]]) -> Self {
        Self(FlVector { initial: bytes_of(buffers), ..self.0 })
    }
}

const fn bytes_of(buffers: &[&'static [u8]]) -> [FlBytes; abi::BUFFERS] {
    padded!(buffers, [FlBytes { data: null(), size: 0 }; abi::BUFFERS], |bytes| FlBytes {
        data: bytes.as_ptr(),
        size: bytes.len()
    })
}

/// What `export!` exports.
#[expect(clippy::cast_possible_truncation, reason = "the size is checked")]
pub const fn descriptor<E: Extension>() -> FlExtension {
    let crate::Description { buffers, parameters, vectors, .. } = E::DESCRIPTION;
    let name = E::DESCRIPTION.name.as_bytes();
    assert!(
        align_of::<E::Context>() <= abi::ALIGNMENT && size_of::<E::Context>() <= u32::MAX as usize
    );
    FlExtension {
        header: FlHeader { magic: abi::MAGIC, abi_major: abi::MAJOR, abi_minor: abi::MINOR },
        uuid: E::DESCRIPTION.uuid.to_be_bytes(),
        name: padded!(name, [0; abi::NAME_BYTES], |byte| byte),
        version: E::DESCRIPTION.version,
        attributes: E::DESCRIPTION.attributes,
        context_size: size_of::<E::Context>() as u32,
        max_sram: E::DESCRIPTION.max_sram,
        max_cycles: E::DESCRIPTION.max_cycles,
        buffers: padded!(
            buffers,
            [FlOperand { name: null(), access: 0 }; abi::BUFFERS],
            |(name, access)| FlOperand { name: name.as_ptr(), access: access as u32 }
        ),
        parameters: padded!(parameters, [null(); abi::PARAMETERS], |name| name.as_ptr()),
        verify: Some(verify::<E>),
        cycles: Some(cycles::<E>),
        execute: Some(execute::<E>),
        vectors: vectors.as_ptr().cast(),
        vector_count: vectors.len(),
    }
}

/// Gives `work` the operands and the place of the context, and keeps a panic from leaving it.
///
/// # Safety
///
/// `call` is as the header describes it.
unsafe fn enter<E: Extension, T>(
    call: &FlCall,
    work: impl FnOnce(Call<'_>, *mut E::Context) -> T,
) -> Option<T> {
    // SAFETY: each buffer is valid for its size, and nothing else refers to it during the call.
    let buffers = call
        .buffers
        .map(|buffer| unsafe { std::slice::from_raw_parts_mut(buffer.data, buffer.size) });
    catch_unwind(AssertUnwindSafe(|| {
        work(Call { buffers, parameters: call.parameters }, call.context.cast())
    }))
    .ok()
}

unsafe extern "C" fn verify<E: Extension>(call: &FlCall) -> i32 {
    // SAFETY: the host keeps to the header, so the context has the size and alignment of the type.
    let result = unsafe {
        enter::<E, _>(call, |call, place| E::verify(&call).map(|context| place.write(context)))
    };
    result.map_or(PANICKED, |result| result.map_or_else(|refusal| refusal as i32, |()| 0))
}

unsafe extern "C" fn cycles<E: Extension>(call: &FlCall) -> u64 {
    // SAFETY: the host calls this only after `verify` has accepted, and so has written the context.
    unsafe { enter::<E, _>(call, |call, context| E::cycles(&call, &*context)) }.unwrap_or(u64::MAX)
}

unsafe extern "C" fn execute<E: Extension>(call: &FlCall) -> i32 {
    // SAFETY: as for `cycles`.
    unsafe { enter::<E, _>(call, |call, context| E::execute(call, &mut *context)) }
        .map_or(PANICKED, |()| 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Description;

    /// Panics in the function that its first parameter picks, and hands the second on in its context.
    struct Panics;

    impl Extension for Panics {
        const DESCRIPTION: Description = Description {
            uuid: 1,
            name: "panics",
            version: [1, 0, 0],
            attributes: 0,
            max_sram: 0,
            max_cycles: 9,
            buffers: &[],
            parameters: &[c"step", c"cycles"],
            vectors: &[],
        };
        type Context = u64;

        fn verify(call: &Call<'_>) -> Result<u64, Refusal> {
            assert_ne!(call.parameters[0], 1);
            call.parameters[1].try_into().map_err(|_| Refusal::Invalid)
        }

        fn cycles(call: &Call<'_>, context: &u64) -> u64 {
            assert_ne!(call.parameters[0], 2);
            *context
        }

        fn execute(call: Call<'_>, _: &mut u64) {
            assert_ne!(call.parameters[0], 3);
        }
    }

    #[test]
    fn a_panic_in_any_function_comes_back_as_a_defect() {
        let results = |step, asked| {
            let mut context = 0_u64;
            let call = FlCall {
                buffers: [abi::FlBuffer { data: std::ptr::dangling_mut(), size: 0 }; _],
                parameters: [step, asked, 0, 0, 0, 0, 0],
                context: (&raw mut context).cast(),
            };
            // SAFETY: the buffers are empty, and the context is a valid `u64` throughout.
            unsafe { (verify::<Panics>(&call), cycles::<Panics>(&call), execute::<Panics>(&call)) }
        };
        assert_eq!(results(0, 7), (0, 7, 0));
        assert_eq!(results(0, -1).0, 22);
        assert_eq!(results(1, 7).0, PANICKED);
        assert_eq!(results(2, 7).1, u64::MAX);
        assert_eq!(results(3, 7).2, PANICKED);
    }
}
