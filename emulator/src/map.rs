//! Where everything is in the SoC, and the device-tree nodes that say so.

use std::ops::Range;

use firstlight_hsi::geometry::{Geometry, PARAMETERS};
use firstlight_hsi::registers::{
    self as hsi, Shape, clocks, ddr, ecc, npu, power, traffic, watchdog,
};

/// The power controller's registers.
pub const POWER: Range<u64> = 0x0b00_0000..0x0b00_1000;
/// The clock controller's registers.
pub const CLOCKS: Range<u64> = 0x0b00_1000..0x0b00_2000;
/// The DDR controller's registers.
pub const DDR_CONTROLLER: Range<u64> = 0x0b00_2000..0x0b00_3000;
/// The part of them for ECC.
pub const ECC: Range<u64> = DDR_CONTROLLER.start + ecc::OFFSET as u64..TRAFFIC.start;
/// The part of them for the traffic generator.
pub const TRAFFIC: Range<u64> = DDR_CONTROLLER.start + traffic::OFFSET as u64..DDR_CONTROLLER.end;
/// The watchdog's registers.
pub const WATCHDOG: Range<u64> = 0x0b00_3000..0x0b00_4000;
/// The NPU's registers.
pub const NPU: Range<u64> = 0x0b10_0000..0x0b10_1000;
/// The part of them that lists its extensions.
pub(crate) const EXTENSIONS: Range<u64> = NPU.start + hsi::extensions::OFFSET as u64..NPU.end;
/// The default NPU's instruction memory.
pub const ICCM: Range<u64> = iccm(Geometry::DEFAULT);
/// The default NPU's SRAM.
pub const SRAM: Range<u64> = sram(Geometry::DEFAULT);
/// The DRAM. It lies above 4 GiB, so that an address that loses its high bits misses it.
pub const DDR: Range<u64> = 0x1_0000_0000..0x1_0000_0000 + DDR_BYTES;
pub(crate) const DDR_BYTES: u64 = 256 << 20;
/// What a healthy channel to the DRAM moves, in MB/s.
pub(crate) const DDR_MB_PER_S: u32 = 51_200;

/// The blocks that a fault on the bus can be in, as a fault's `block` names it.
pub const BLOCK_NAMES: [&str; 7] =
    ["power", "clocks", "ddr_controller", "npu", "iccm", "sram", "ddr"];

/// The addresses of each of those blocks.
pub const fn blocks(npu: Geometry) -> [Range<u64>; 7] {
    [POWER, CLOCKS, DDR_CONTROLLER, NPU, iccm(npu), sram(npu), DDR]
}

/// The device addresses at which the NPU's DMA finds the DRAM.
pub const DDR_FOR_DMA: Range<u64> = 0x20_8000_0000..0x20_8000_0000 + DDR_BYTES;
/// The addresses that are the same for the NPU's DMA as for the CPU. The machine's own RAM is here.
pub(crate) const SHARED_WITH_DMA: Range<u64> = 0..DDR.start;

/// The NPU's interrupt.
pub(crate) const NPU_SPI: u32 = 176;

/// The DDR controller's power domain and clock output.
pub const DDR_ID: usize = 0;
/// The NPU's power domain and clock output.
pub const NPU_ID: usize = 1;

/// The rails, in the order that they come up.
pub(crate) const RAIL_NAMES: [&str; power::RAILS] = ["vdd_soc", "vdd_pll", "vdd_ddr", "vdd_npu"];
pub(crate) const RAIL_MILLIVOLTS: [u32; power::RAILS] = [850, 1800, 1100, 800];
pub(crate) const SOC_RAIL: usize = 0;
pub(crate) const PLL_RAIL: usize = 1;
/// The rail that feeds each domain.
pub(crate) const DOMAIN_RAILS: [usize; power::DOMAINS] = [2, 3];

pub(crate) const REFERENCE_HZ: u32 = 25_000_000;
/// The clock outputs.
pub(crate) const CLOCK_NAMES: [&str; clocks::OUTPUTS] = ["ddr", "npu"];
const CLOCK_HZ: [u32; clocks::OUTPUTS] = [1_600_000_000, 1_000_000_000];

/// The instruction memory of an NPU of this geometry.
pub(crate) const fn iccm(geometry: Geometry) -> Range<u64> {
    0x0b11_0000..0x0b11_0000 + geometry.iccm_bytes() as u64
}

/// Its SRAM.
pub(crate) const fn sram(geometry: Geometry) -> Range<u64> {
    0x0b20_0000..0x0b20_0000 + geometry.sram_bytes() as u64
}

/// The address of the NPU's register that a fault's `register` names.
pub fn test_register(index: u64) -> u64 {
    let offsets = [npu::Npu::SCRATCH, npu::Npu::PROGRAM_START, npu::Npu::PROGRAM_LENGTH];
    NPU.start + offsets[crate::cast::index(index)] as u64
}

/// One register of the SoC.
#[derive(Clone, Debug)]
pub struct Register {
    /// Its block, then its name there, such as `npu.REGION[2].SIZE`.
    pub name: String,
    /// Where it is.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// The bits that it has.
    pub mask: u64,
}

/// Every register of the blocks in [`BLOCK_NAMES`], but for those that list the NPU's extensions.
pub fn registers() -> impl Iterator<Item = Register> {
    fn of(block: &str, base: u64, registers: &[hsi::Register]) -> Vec<Register> {
        let each = |register: &hsi::Register| {
            let (name, address) =
                (format!("{block}.{}", register.name), base + register.offset as u64);
            match register.shape {
                Shape::Word { bytes, fields, .. } => {
                    let ones = |bits: u64| u64::MAX >> (64 - bits);
                    let mut mask = if fields.is_some() { 0 } else { ones(8 * bytes as u64) };
                    fields
                        .inspect(|each| each(&mut |_, low, bits| mask |= ones(bits.into()) << low));
                    vec![Register { name, address, bytes: bytes as u64, mask }]
                }
                Shape::Array { count, stride, registers } => (0..count)
                    .flat_map(|i| {
                        of(&format!("{name}[{i}]"), address + (i * stride) as u64, registers)
                    })
                    .collect(),
            }
        };
        registers.iter().flat_map(each).collect()
    }
    [
        of("power", POWER.start, power::Power::REGISTERS),
        of("clocks", CLOCKS.start, clocks::Clocks::REGISTERS),
        of("ddr", DDR_CONTROLLER.start, ddr::Ddr::REGISTERS),
        of("ddr.ECC", ECC.start, ecc::Ecc::REGISTERS),
        of("ddr.TRAFFIC", TRAFFIC.start, traffic::Traffic::REGISTERS),
        of("npu", NPU.start, npu::Npu::REGISTERS),
    ]
    .into_iter()
    .flatten()
}

pub(crate) type Property = (&'static str, Vec<u8>);

fn cells(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

fn strings(values: &[&str]) -> Vec<u8> {
    values.iter().flat_map(|value| value.bytes().chain([0])).collect()
}

/// Describes the SoC. `add` makes a node from its path and properties, and returns its phandle.
pub(crate) fn describe(geometry: Geometry, mut add: impl FnMut(&str, &[Property]) -> u32) {
    let dma_ranges = [
        [SHARED_WITH_DMA.start, SHARED_WITH_DMA.start, SHARED_WITH_DMA.end - SHARED_WITH_DMA.start],
        [DDR_FOR_DMA.start, DDR.start, DDR_BYTES],
    ];
    let bus = [
        ("compatible", strings(&["simple-bus"])),
        ("#address-cells", cells(&[2])),
        ("#size-cells", cells(&[2])),
        ("ranges", vec![]),
        ("dma-ranges", dma_ranges.into_iter().flatten().flat_map(u64::to_be_bytes).collect()),
    ];
    add("/bus", &bus);
    let mut node = |name, compatible: &[&str], windows: &[Range<u64>], more: &[Property]| {
        let reg = windows.iter().flat_map(|window| [window.start, window.end - window.start]);
        let reg = reg.flat_map(u64::to_be_bytes).collect();
        let properties = [&[("compatible", strings(compatible)), ("reg", reg)], more].concat();
        add(&format!("/{name}@{:x}", windows[0].start), &properties)
    };
    let rails = [
        ("#power-domain-cells", cells(&[1])),
        ("firstlight,rail-names", strings(&RAIL_NAMES)),
        ("firstlight,rail-millivolts", cells(&RAIL_MILLIVOLTS)),
    ];
    let power = node("power-controller", &[power::COMPATIBLE], &[POWER], &rails);
    let outputs = [
        ("#clock-cells", cells(&[1])),
        ("clock-output-names", strings(&CLOCK_NAMES)),
        ("firstlight,reference-hz", cells(&[REFERENCE_HZ])),
        ("firstlight,output-hz", cells(&CLOCK_HZ)),
    ];
    let clocks = node("clock-controller", &[clocks::COMPATIBLE], &[CLOCKS], &outputs);
    let supplies = |id: usize| {
        let id = u32::try_from(id).expect("a small constant");
        vec![("power-domains", cells(&[power, id])), ("clocks", cells(&[clocks, id]))]
    };
    let channel =
        [supplies(DDR_ID), vec![(traffic::PEAK_PROPERTY, cells(&[DDR_MB_PER_S]))]].concat();
    node("ddr-controller", &[ddr::COMPATIBLE, ecc::COMPATIBLE], &[DDR_CONTROLLER, DDR], &channel);
    node("watchdog", &[watchdog::COMPATIBLE], &[WATCHDOG], &[]);
    let level_high_spi = ("interrupts", cells(&[0, NPU_SPI, 4]));
    let mut properties = [supplies(NPU_ID), vec![level_high_spi]].concat();
    // A node without these promises the default geometry.
    if geometry != Geometry::DEFAULT {
        let promises = PARAMETERS.iter().zip(geometry.values());
        properties.extend(promises.map(|(it, value)| (it.property, cells(&[value]))));
    }
    node("bus/npu", &[npu::COMPATIBLE], &[NPU, iccm(geometry), sram(geometry)], &properties);
}

/// How wide the bus to the block with this index is.
pub fn data_lines(block: usize) -> u64 {
    let window = &blocks(Geometry::DEFAULT)[block];
    8 * registers().filter(|it| window.contains(&it.address)).map(|it| it.bytes).max().unwrap_or(8)
}
