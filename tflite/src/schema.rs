//! The numbers in LiteRT 2.4.1's `schema.fbs`, under the names that they have there. Each module is one
//! table or enumeration. Only the fields that are read are listed.

macro_rules! numbers {
    ($type:ty; $($visibility:vis $module:ident $title:literal { $($name:ident = $number:literal),* })*) => {$(
        #[doc = concat!("The schema's `", $title, "`.")]
        $visibility mod $module {$(
            #[doc = concat!("The number of `", stringify!($name), "`.")]
            $visibility const $name: $type = $number;
        )*}
    )*};
}

numbers! { u16;
    pub(crate) model "Model" { VERSION = 0, OPERATOR_CODES = 1, SUBGRAPHS = 2, BUFFERS = 4, SIGNATURE_DEFS = 7 }
    pub(crate) subgraph "SubGraph" { TENSORS = 0, INPUTS = 1, OUTPUTS = 2, OPERATORS = 3 }
    pub(crate) signature_def "SignatureDef" { INPUTS = 0, OUTPUTS = 1, SIGNATURE_KEY = 2, SUBGRAPH_INDEX = 4 }
    pub(crate) tensor_map "TensorMap" { TENSOR_INDEX = 1 }
    pub(crate) buffer "Buffer" { DATA = 0, OFFSET = 1, SIZE = 2 }
    pub(crate) tensor "Tensor" {
        SHAPE = 0, TYPE = 1, BUFFER = 2, NAME = 3, QUANTIZATION = 4, IS_VARIABLE = 5, SPARSITY = 6,
        SHAPE_SIGNATURE = 7, EXTERNAL_BUFFER = 10
    }
    pub(crate) quantization "QuantizationParameters" {
        SCALE = 2, ZERO_POINT = 3, DETAILS_TYPE = 4, QUANTIZED_DIMENSION = 6
    }
    pub(crate) operator_code "OperatorCode" { DEPRECATED_BUILTIN_CODE = 0, CUSTOM_CODE = 1, BUILTIN_CODE = 3 }
    pub(crate) operator "Operator" {
        OPCODE_INDEX = 0, INPUTS = 1, OUTPUTS = 2, BUILTIN_OPTIONS_TYPE = 3, BUILTIN_OPTIONS = 4,
        INTERMEDIATES = 8
    }

    pub add "AddOptions` and `SubOptions" { FUSED_ACTIVATION_FUNCTION = 0, POT_SCALE_INT16 = 1 }
    pub arg_max "ArgMaxOptions` and `ArgMinOptions" { OUTPUT_TYPE = 0 }
    pub batch_matmul "BatchMatMulOptions" { ADJ_X = 0, ADJ_Y = 1 }
    pub(crate) call_once "CallOnceOptions" { INIT_SUBGRAPH_INDEX = 0 }
    pub gelu "GeluOptions" { APPROXIMATE = 0 }
    pub l2_norm "L2NormOptions" { FUSED_ACTIVATION_FUNCTION = 0 }
    pub leaky_relu "LeakyReluOptions" { ALPHA = 0 }
    // The last field is the first table's `kernel_type`, and the second's `time_major`.
    pub lstm "LSTMOptions` and `UnidirectionalSequenceLSTMOptions" {
        CELL_CLIP = 1, PROJ_CLIP = 2, KERNEL_TYPE = 3, TIME_MAJOR = 3, DIAGONAL_RECURRENT_TENSORS = 5
    }
    pub mirror_pad "MirrorPadOptions" { MODE = 0 }
    pub resize_bilinear "ResizeBilinearOptions" { ALIGN_CORNERS = 2, HALF_PIXEL_CENTERS = 3 }
    pub resize_nearest "ResizeNearestNeighborOptions" { ALIGN_CORNERS = 0, HALF_PIXEL_CENTERS = 1 }
    pub space_to_depth "SpaceToDepthOptions` and `DepthToSpaceOptions" { BLOCK_SIZE = 0 }
    pub split "SplitOptions` and `SplitVOptions" { NUM_SPLITS = 0 }
    pub svdf "SVDFOptions" { RANK = 0 }
    pub transpose_conv "TransposeConvOptions" { FUSED_ACTIVATION_FUNCTION = 3, QUANTIZED_BIAS_TYPE = 4 }
    pub unpack "UnpackOptions" { NUM = 0, AXIS = 1 }
    pub(crate) var_handle "VarHandleOptions" { CONTAINER = 0, SHARED_NAME = 1 }
    pub concatenation "ConcatenationOptions" { AXIS = 0, FUSED_ACTIVATION_FUNCTION = 1 }
    // These four tables start with the same fields.
    pub window "Conv2DOptions`, `DepthwiseConv2DOptions`, `TransposeConvOptions` and `Pool2DOptions" {
        PADDING = 0, STRIDE_W = 1, STRIDE_H = 2
    }
    pub conv_2d "Conv2DOptions" {
        FUSED_ACTIVATION_FUNCTION = 3, DILATION_W_FACTOR = 4, DILATION_H_FACTOR = 5, QUANTIZED_BIAS_TYPE = 6
    }
    pub depthwise_conv_2d "DepthwiseConv2DOptions" {
        FUSED_ACTIVATION_FUNCTION = 4, DILATION_W_FACTOR = 5, DILATION_H_FACTOR = 6
    }
    pub pool_2d "Pool2DOptions" { FILTER_WIDTH = 3, FILTER_HEIGHT = 4, FUSED_ACTIVATION_FUNCTION = 5 }
    pub fully_connected "FullyConnectedOptions" {
        FUSED_ACTIVATION_FUNCTION = 0, WEIGHTS_FORMAT = 1, KEEP_NUM_DIMS = 2, QUANTIZED_BIAS_TYPE = 4,
        QUANT_SPEC = 5
    }
    pub gather "GatherOptions" { AXIS = 0, BATCH_DIMS = 1 }
    pub mul "MulOptions` and `DivOptions" { FUSED_ACTIVATION_FUNCTION = 0 }
    pub pack "PackOptions" { VALUES_COUNT = 0, AXIS = 1 }
    pub reducer "ReducerOptions" { KEEP_DIMS = 0 }
    pub reshape "ReshapeOptions" { NEW_SHAPE = 0 }
    pub shape "ShapeOptions" { OUT_TYPE = 0 }
    pub softmax "SoftmaxOptions" { BETA = 0 }
    pub squeeze "SqueezeOptions" { SQUEEZE_DIMS = 0 }
    pub strided_slice "StridedSliceOptions" {
        BEGIN_MASK = 0, END_MASK = 1, ELLIPSIS_MASK = 2, NEW_AXIS_MASK = 3, SHRINK_AXIS_MASK = 4, OFFSET = 5
    }
}

numbers! { u8;
    pub activation "ActivationFunctionType" { NONE = 0, RELU = 1, RELU_N1_TO_1 = 2, RELU6 = 3 }
    pub padding "Padding" { SAME = 0, VALID = 1 }
}

/// Where an operator's options are, and how many there are.
pub(crate) struct OptionsTable {
    /// The table's number in the union `BuiltinOptions`.
    pub tag: u8,
    /// How many fields the table has.
    pub fields: u16,
}

impl OptionsTable {
    pub(crate) fn of(operator: &str) -> Option<Self> {
        Some(match operator {
            "ABS" => Self { tag: 78, fields: 0 },
            "ADD" => Self { tag: 11, fields: 2 },
            "ARG_MAX" => Self { tag: 40, fields: 1 },
            "ARG_MIN" => Self { tag: 57, fields: 1 },
            "AVERAGE_POOL_2D" | "MAX_POOL_2D" => Self { tag: 5, fields: 6 },
            "BATCH_MATMUL" => Self { tag: 101, fields: 3 },
            "BATCH_TO_SPACE_ND" => Self { tag: 24, fields: 0 },
            "CALL_ONCE" => Self { tag: 103, fields: 1 },
            "CAST" => Self { tag: 37, fields: 2 },
            "CONCATENATION" => Self { tag: 10, fields: 2 },
            "CONV_2D" => Self { tag: 1, fields: 7 },
            "DEPTHWISE_CONV_2D" => Self { tag: 2, fields: 7 },
            "DEPTH_TO_SPACE" => Self { tag: 94, fields: 1 },
            "DEQUANTIZE" => Self { tag: 38, fields: 0 },
            "DIV" => Self { tag: 29, fields: 1 },
            "EXPAND_DIMS" => Self { tag: 52, fields: 0 },
            "FULLY_CONNECTED" => Self { tag: 8, fields: 6 },
            "GATHER" => Self { tag: 23, fields: 2 },
            "GATHER_ND" => Self { tag: 83, fields: 0 },
            "GELU" => Self { tag: 116, fields: 1 },
            "HARD_SWISH" => Self { tag: 91, fields: 0 },
            "L2_NORMALIZATION" => Self { tag: 12, fields: 1 },
            "LEAKY_RELU" => Self { tag: 75, fields: 1 },
            "LSTM" => Self { tag: 14, fields: 5 },
            "MAXIMUM" | "MINIMUM" => Self { tag: 39, fields: 0 },
            "MEAN" | "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_PROD" | "SUM" => {
                Self { tag: 27, fields: 1 }
            }
            "MIRROR_PAD" => Self { tag: 77, fields: 1 },
            "MUL" => Self { tag: 21, fields: 1 },
            "PACK" => Self { tag: 59, fields: 2 },
            "PAD" => Self { tag: 22, fields: 0 },
            "PADV2" => Self { tag: 43, fields: 0 },
            "QUANTIZE" => Self { tag: 89, fields: 0 },
            "RESHAPE" => Self { tag: 17, fields: 1 },
            "RESIZE_BILINEAR" => Self { tag: 15, fields: 4 },
            "RESIZE_NEAREST_NEIGHBOR" => Self { tag: 74, fields: 2 },
            "SHAPE" => Self { tag: 55, fields: 1 },
            "SLICE" => Self { tag: 48, fields: 0 },
            "SOFTMAX" => Self { tag: 9, fields: 1 },
            "SPACE_TO_BATCH_ND" => Self { tag: 25, fields: 0 },
            "SPACE_TO_DEPTH" => Self { tag: 19, fields: 1 },
            "SPLIT" => Self { tag: 35, fields: 1 },
            "SPLIT_V" => Self { tag: 79, fields: 1 },
            "SQUARED_DIFFERENCE" => Self { tag: 76, fields: 0 },
            "SQUEEZE" => Self { tag: 30, fields: 1 },
            "STRIDED_SLICE" => Self { tag: 32, fields: 6 },
            "SUB" => Self { tag: 28, fields: 2 },
            "SVDF" => Self { tag: 6, fields: 3 },
            "TILE" => Self { tag: 51, fields: 0 },
            "TRANSPOSE" => Self { tag: 26, fields: 0 },
            "TRANSPOSE_CONV" => Self { tag: 49, fields: 5 },
            "UNIDIRECTIONAL_SEQUENCE_LSTM" => Self { tag: 71, fields: 6 },
            "UNPACK" => Self { tag: 64, fields: 2 },
            "VAR_HANDLE" => Self { tag: 111, fields: 2 },
            _ => return None,
        })
    }
}
