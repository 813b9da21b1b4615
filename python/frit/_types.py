"""Element types, as Frit, NumPy, PyTorch and safetensors name them."""

# NumPy, with the ml_dtypes package for bfloat16, and PyTorch use the same names.
LIBRARY_NAMES = {
    "bool": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}

FRIT_NAMES = {library: frit for frit, library in LIBRARY_NAMES.items()}


def safetensors_name(frit_name: str) -> str:
    return frit_name.upper()
