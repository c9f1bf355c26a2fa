//! A list of commands, and the convolution that it describes. Every register has to be in the list, with
//! a value that is either understood, or the one that drivers on real boards use.

use std::collections::BTreeMap;

use super::convolution::Failure;

type Result<T> = std::result::Result<T, Failure>;

const BANKS: u32 = 12;
const BANK_BYTES: u32 = 32 << 10;
/// The enable bits of CNA, CORE, DPU and DPU RDMA.
const ALL_BLOCKS: u32 = 0x1d;

/// Ranges of registers that always have one value.
const FIXED: [(u16, u16, u32); 34] = [
    (0x100c, 0x100c, 0),
    (0x104c, 0x104c, 0xb),
    (0x1050, 0x105c, 0x1_0000),
    (0x1060, 0x1064, 0),
    (0x1074, 0x1074, 0),
    (0x1078, 0x1078, 0xf_000f),
    (0x1100, 0x1104, 0),
    (0x1140, 0x1180, 0),
    (0x301c, 0x301c, 0),
    (0x3030, 0x3030, 0),
    (0x4004, 0x4004, 0xe),
    (0x400c, 0x400c, 0x1e4),
    (0x4014, 0x4014, 0),
    (0x4038, 0x4038, 0),
    (0x4044, 0x404c, 0),
    (0x4060, 0x4060, 0x53),
    (0x4064, 0x406c, 0),
    (0x4070, 0x4070, 0x383),
    (0x4074, 0x4074, 0),
    (0x4078, 0x4078, 1),
    (0x407c, 0x407c, 0),
    (0x4090, 0x40ac, 0),
    (0x40c4, 0x40c4, 0),
    (0x4100, 0x412c, 0),
    (0x5004, 0x5004, 0xe),
    (0x5018, 0x5018, 0),
    (0x5028, 0x502c, 0),
    (0x5034, 0x5034, 1),
    (0x5038, 0x5038, 0),
    (0x5040, 0x5040, 0),
    (0x5048, 0x504c, 0),
    (0x5064, 0x5064, 0),
    (0x5068, 0x5068, 0x0101_0101),
    (0x506c, 0x506c, 0),
];

fn refuse<T>(why: String) -> Result<T> {
    Err(Failure::NotUnderstood(why))
}

pub(super) struct Commands {
    /// The registers that have not been looked at yet.
    values: BTreeMap<u16, u32>,
    /// The address and the amount of the task that is chained to this one.
    pub next: (u32, u32),
}

impl Commands {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut values, mut next, mut is_armed) = (BTreeMap::new(), (0, 0), false);
        for &word @ [r0, r1, v0, v1, v2, v3, t0, t1] in bytes.as_chunks().0 {
            let (register, target) = (u16::from_le_bytes([r0, r1]), u16::from_le_bytes([t0, t1]));
            let value = u32::from_le_bytes([v0, v1, v2, v3]);
            match (target, register) {
                (0, 0) if value == 0 => {}
                (0x0101, 0x10) => next.0 = value,
                (0x0101, 0x14) => next.1 = value,
                (0x0041, 0) if value == 0 => is_armed = true,
                (0x0081, 0x08) if is_armed && value == ALL_BLOCKS => {
                    return Ok(Self { values, next });
                }
                (0x0081, 0x08) if is_armed && value & !ALL_BLOCKS == 0 => {
                    return Err(Failure::Wedged);
                }
                (0x0201, 0x1000..0x2000)
                | (0x0801, 0x3000..0x4000)
                | (0x1001, 0x4000..0x5000)
                | (0x2001, 0x5000..0x6000) => _ = values.insert(register, value),
                _ => return refuse(format!("the command {:#018x}", u64::from_le_bytes(word))),
            }
        }
        refuse("the commands do not end by enabling the blocks".into())
    }

    /// The value of a register, of which only the bits of `mask` are understood.
    fn take(&mut self, register: u16, mask: u32) -> Result<u32> {
        match self.values.remove(&register) {
            Some(value) if value & !mask == 0 => Ok(value),
            Some(value) => refuse(format!("the task sets {register:#x} to {value:#x}")),
            None => refuse(format!("the task does not set {register:#x}")),
        }
    }

    /// The upper and the lower half of a register.
    fn halves(&mut self, register: u16, mask: u32) -> Result<(u32, u32)> {
        self.take(register, mask).map(|value| (value >> 16, value & 0xffff))
    }

    fn expect(&mut self, register: u16, expected: u32) -> Result<()> {
        match self.take(register, !0)? {
            value if value == expected => Ok(()),
            value => {
                refuse(format!("the task sets {register:#x} to {value:#x}, not {expected:#x}"))
            }
        }
    }
}

/// How a sum becomes a byte.
pub(super) struct Requantisation {
    pub biases: u64,
    pub multiplier: i64,
    pub shift: u32,
    pub zero_point: i64,
}

/// Each pair is a height and a width.
pub(super) struct Task {
    pub input: u64,
    pub input_size: [usize; 2],
    /// In bytes, from one plane of 16 channels to the next.
    pub input_stride: u64,
    /// The rows of the input that fit its banks of the buffer. Any more are overwritten.
    pub buffered_rows: usize,
    pub channels: usize,
    pub padding: [usize; 2],
    pub pad_value: i8,
    pub stride: [usize; 2],
    pub weights: u64,
    pub weight_offset: i16,
    pub kernel_size: [usize; 2],
    pub kernels: usize,
    pub output: u64,
    pub output_size: [usize; 2],
    pub output_stride: u64,
    /// Whether the registers are right that matter only from the second plane of the output on.
    pub places_later_planes: bool,
    /// Without one, the output is the sums as int32.
    pub requantisation: Option<Requantisation>,
}

impl Task {
    pub(super) fn decode(mut commands: Commands) -> Result<Self> {
        let c = &mut commands;
        // The DPU then waits for a second input, which never comes.
        if c.take(0x5044, !0)? != 0x7810 {
            return Err(Failure::Wedged);
        }
        for (first, last, value) in FIXED {
            (first..=last).step_by(4).try_for_each(|register| c.expect(register, value))?;
        }
        let (width, height) = c.halves(0x1020, 0x7ff_07ff)?;
        let (last_channel, channels) = c.halves(0x1024, 0x3fff_fff0)?;
        let kernel = c.take(0x1038, 0x1f1f_3fff)?;
        let (kernel_width, kernel_height, kernels) =
            (kernel >> 24, kernel >> 16 & 0x1f, kernel & 0x3fff);
        let (last_row, last_column) = c.halves(0x3014, 0x7ff_07ff)?;
        let (stride, padding, banks) =
            (c.take(0x1014, 0x3f)?, c.take(0x1068, 0xff)?, c.take(0x1040, 0x20ff)?);
        let (data_banks, weight_banks) = (banks & 0xf, banks >> 4 & 0xf);
        let kernel_bytes = kernel_width * kernel_height * channels;
        let sizes = [
            width,
            height,
            kernel_bytes,
            kernels,
            stride >> 3,
            stride & 7,
            data_banks,
            weight_banks,
        ];
        if sizes.contains(&0) || c.take(0x1010, 0x3ff0)? == 0 {
            return refuse("a size, a stride or a count of banks is 0".into());
        } else if data_banks + weight_banks > BANKS || kernel_bytes > BANK_BYTES {
            return refuse("the banks of the buffer do not hold the task".into());
        } else if (last_channel + 1).next_multiple_of(16) != channels {
            return refuse("the two counts of channels in 0x1024 disagree".into());
        }
        let (row_entries, last_output) =
            ((width * channels).div_ceil(64), kernels.next_multiple_of(32) - 1);
        for (register, value) in [
            (0x1028, last_column + 1),
            (0x102c, (last_row + 1) * (last_column + 1)),
            (0x1030, kernel_bytes * kernels),
            (0x1034, kernel_bytes),
            (0x1044, row_entries),
            (0x107c, 4 * width),
            (0x1084, width << 16 | height),
            (0x1088, channels),
            (0x3018, last_output),
            (0x4030, last_column),
            (0x4034, last_row),
            (0x403c, (kernels - 1) << 16 | last_output),
            (0x4058, last_output),
            (0x405c, last_row << 16 | last_column),
            (0x500c, last_column),
            (0x5010, last_row),
            (0x5014, last_output),
        ] {
            c.expect(register, value)?;
        }
        let (requantisation, output_stride) = (Self::requantisation(c)?, c.take(0x4024, !0xf)?);
        let (sizes, planes_a_group) =
            if requantisation.is_some() { (0x124, 2) } else { (0x7fe, 8) };
        let plane_registers = [c.take(0x4050, 0x7fe)?, c.take(0x40c0, !0xf)?];
        let pair = |first: u32, second: u32| [first as usize, second as usize];
        let task = Self {
            input: c.take(0x1070, !0xf)?.into(),
            input_size: pair(height, width),
            input_stride: 16 * u64::from((c.take(0x1080, 0xfff_ffff)? + 4 * width) & 0xfff_ffff),
            buffered_rows: (data_banks * BANK_BYTES / (64 * row_entries)) as usize,
            channels: channels as usize,
            padding: pair(padding & 0xf, padding >> 4),
            pad_value: c.take(0x1184, !0)?.to_le_bytes()[0].cast_signed(),
            stride: pair(stride >> 3, stride & 7),
            weights: c.take(0x1110, !0xf)?.into(),
            weight_offset: u16::try_from(c.take(0x4054, 0xffff)?).map_or(0, u16::cast_signed),
            kernel_size: pair(kernel_height, kernel_width),
            kernels: kernels as usize,
            output: c.take(0x4020, !0xf)?.into(),
            output_size: pair(last_row + 1, last_column + 1),
            output_stride: output_stride.into(),
            places_later_planes: plane_registers
                == [sizes, output_stride.wrapping_mul(planes_a_group)],
            requantisation,
        };
        match commands.values.first_key_value() {
            Some((register, _)) => refuse(format!("the task sets {register:#x}")),
            None => Ok(task),
        }
    }

    fn requantisation(c: &mut Commands) -> Result<Option<Requantisation>> {
        if c.take(0x4010, 1 << 31)? != 0 {
            let zeros = [0x3010, 0x4080, 0x4088, 0x501c, 0x5020].map(|register| (register, 0));
            let mut values = zeros.into_iter().chain([(0x4040, 0x53), (0x4084, 1)]);
            return values.try_for_each(|(at, value)| c.expect(at, value)).map(|()| None);
        }
        let mut values = [(0x3010, 1), (0x4040, 0x2_0150), (0x501c, 2)].into_iter();
        values.try_for_each(|(register, value)| c.expect(register, value))?;
        Ok(Some(Requantisation {
            biases: c.take(0x5020, !0xf)?.into(),
            multiplier: c.take(0x4084, 0xffff)?.into(),
            shift: c.take(0x4088, 0x3f)?,
            zero_point: c.take(0x4080, !0)?.cast_signed().into(),
        }))
    }

    pub(super) fn macs(&self) -> u64 {
        let sides = [self.output_size, self.kernel_size, [self.channels, self.kernels]];
        sides.as_flattened().iter().map(|&side| side as u64).product()
    }
}
