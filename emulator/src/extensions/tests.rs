//! The extension crate, the HSI and the C header each state the interface. This holds them together.

use firstlight_extension::abi::{
    self, FlBuffer, FlBytes, FlCall, FlExtension, FlHeader, FlOperand, FlVector,
};
use firstlight_extension::{Access, HYBRID, PARALLEL, PRIVILEGED, Refusal};
use firstlight_hsi::extension as hsi;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::registers::extensions::Attributes;

use crate::c_header::{assert_matches, layout};

#[test]
fn the_types_and_constants_are_the_headers() {
    let mut descriptor = layout!(FlExtension {
        header,
        uuid,
        name,
        version,
        attributes,
        context_size,
        max_sram,
        max_cycles,
        buffers,
        parameters,
        verify,
        cycles,
        execute,
        vectors,
        vector_count
    });
    // C has the fields of `FlHeader` in place of `header`.
    assert_eq!(descriptor.fields[0].offset, 0);
    descriptor.fields.splice(..1, layout!(FlHeader { magic, abi_major, abi_minor }).fields);
    let structs = [
        descriptor,
        layout!(FlBuffer { data, size }),
        layout!(FlCall { buffers, parameters, context }),
        layout!(FlOperand { name, access }),
        layout!(FlBytes { data, size }),
        layout!(FlVector { name, result, parameters, buffers, initial }),
    ];
    let in_the_crate = [
        ("FL_EXTENSION_MAGIC", abi::MAGIC.into()),
        ("FL_EXTENSION_ABI_MAJOR", abi::MAJOR.into()),
        ("FL_EXTENSION_ABI_MINOR", abi::MINOR.into()),
        ("FL_NAME_BYTES", abi::NAME_BYTES as u64),
        ("FL_BUFFERS", abi::BUFFERS as u64),
        ("FL_PARAMETERS", abi::PARAMETERS as u64),
        ("FL_ALIGNMENT", abi::ALIGNMENT as u64),
        ("FL_OK", 0),
        ("FL_EINVAL", Refusal::Invalid as u64),
        ("FL_EOVERFLOW", Refusal::Overflow as u64),
        ("FL_PRIVILEGED", PRIVILEGED.into()),
        ("FL_PARALLEL", PARALLEL.into()),
        ("FL_HYBRID", HYBRID.into()),
        ("FL_READ", Access::Read as u64),
        ("FL_WRITE", Access::Write as u64),
        ("FL_CPU_WRITE", Access::CpuWrite as u64),
    ];
    let in_the_hsi = [
        ("FL_NAME_BYTES", hsi::NAME_BYTES as u64),
        ("FL_BUFFERS", hsi::BUFFERS as u64),
        ("FL_PARAMETERS", hsi::PARAMETERS as u64),
        ("FL_EINVAL", FaultCode::Invalid as u64),
        ("FL_EOVERFLOW", FaultCode::Overflow as u64),
        ("FL_PRIVILEGED", Attributes::PRIVILEGED::SET.value.into()),
        ("FL_PARALLEL", Attributes::PARALLEL::SET.value.into()),
        ("FL_HYBRID", Attributes::HYBRID::SET.value.into()),
        ("FL_UNUSED", hsi::Access::Unused as u64),
        ("FL_READ", hsi::Access::Read as u64),
        ("FL_WRITE", hsi::Access::Write as u64),
        ("FL_CPU_WRITE", hsi::Access::CpuWrite as u64),
    ];
    let constants = [&in_the_crate[..], &in_the_hsi].concat();
    assert_matches("../extension/firstlight-extension.h", &structs, &constants);
}
