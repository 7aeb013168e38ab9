//! The layout of V8's objects. Most of it comes from the `v8dbg_*` constants that Node has for
//! debuggers. Offsets count from an object's start.

use profiler_common::runtimes::v8::{Layout, TAG};

const PREFIX: &str = "v8dbg_";
/// `Bytecodes::kBytecodeSizes`
const INSTRUCTION_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
const WEBASSEMBLY_FRAMES: [&str; 2] = ["WasmFrame", "WasmSegmentStartFrame"];

/// These have been the same in every version, and have no constant in some.
pub const SHARED_DATA: u64 = 8;
const SCRIPT_ID: u64 = 64;
pub const ARRAY_LENGTH: u64 = 8;
pub const ARRAY_DATA: u64 = 16;

pub fn is_constant(symbol: &[u8]) -> bool {
    symbol.starts_with(PREFIX.as_bytes()) || symbol == INSTRUCTION_SIZES.as_bytes()
}

pub struct Constants {
    pub major: u16,
    pub types: Types,
    pub map_instance_type: u64,
    function_shared: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    shared_flags: u64,
    pub script_source: u64,
    pub script_name: u64,
    /// These two are indices of slots.
    pub scope_local_count: u64,
    pub scope_first_local: u64,
    pub bytecode_data: u64,
    pub bytecode_positions: u64,
    /// By the width of the operands, and then by opcode. A stripped build may lack them.
    pub instruction_sizes: Option<[Vec<u8>; 3]>,
    pub code: CodeLayout,
    pub webassembly_frames: Vec<u64>,
    pub regular_expression_frame: Option<u64>,
}

/// Instance types.
pub struct Types {
    pub code: u16,
    /// What holds the instructions. In 18, that is the `Code` itself.
    pub instructions: u16,
    pub scope: u16,
    pub script: u16,
    pub shared: u16,
    pub bytecode: u16,
    pub interpreter_data: u16,
    pub byte_arrays: [u16; 2],
    pub first_non_string: u16,
}

pub struct CodeLayout {
    pub instructions: u64,
    pub instruction_bytes: u64,
    pub flags: Option<u64>,
    /// Deoptimisation data; or in baseline code, the bytecode.
    pub data: u64,
    pub positions: u64,
    /// These three are indices in the deoptimisation data.
    pub literals: u64,
    pub shared: u64,
    pub inlinings: u64,
}

impl Constants {
    /// `symbol` gives the bytes of a variable.
    pub fn new<'a>(major: u16, symbol: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let get = |name: &str| {
            let bytes = symbol(&format!("{PREFIX}{name}"))?.first_chunk()?;
            Some(u64::from(u32::from_le_bytes(*bytes)))
        };
        let sizes = symbol(INSTRUCTION_SIZES).filter(|all| all.len() <= 3 * 256);
        let rows = |all: &[u8]| {
            [0, 1, 2].map(|row| all[row * (all.len() / 3)..][..all.len() / 3].to_vec())
        };
        let any = |names: &[&str]| names.iter().find_map(|name| get(name));
        let kind = |name: &str| u16::try_from(get(&format!("type_{name}_TYPE"))?).ok();
        let frame = |name: &str| get(&format!("frametype_{name}"));
        let index = |name: &str| get(&format!("DeoptimizationData{name}Index"));
        // A build with compressed pointers has other layouts altogether.
        (get("TaggedSize")? == 8).then_some(())?;
        let (code, bytes) = (kind("Code__CODE")?, kind("ByteArray__BYTE_ARRAY")?);
        Some(Self {
            major,
            types: Types {
                code,
                instructions: kind("InstructionStream__INSTRUCTION_STREAM").unwrap_or(code),
                scope: kind("ScopeInfo__SCOPE_INFO")?,
                script: kind("Script__SCRIPT")?,
                shared: kind("SharedFunctionInfo__SHARED_FUNCTION_INFO")?,
                bytecode: kind("BytecodeArray__BYTECODE_ARRAY")?,
                interpreter_data: kind("InterpreterData__INTERPRETER_DATA")?,
                byte_arrays: [bytes, kind("TrustedByteArray__TRUSTED_BYTE_ARRAY").unwrap_or(bytes)],
                first_non_string: get("FirstNonstringType")?.try_into().ok()?,
            },
            map_instance_type: get("class_Map__instance_type__uint16_t")?,
            function_shared: get("class_JSFunction__shared__SharedFunctionInfo")?,
            shared_name: any(&[
                "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
                "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
                "class_SharedFunctionInfo__name_or_scope_info__Object",
            ])?,
            shared_script: any(&[
                "class_SharedFunctionInfo__script__Tagged_HeapObject_",
                "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
            ])?,
            shared_flags: get("class_SharedFunctionInfo__flags__int")?,
            script_source: get("class_Script__source__Object")?,
            script_name: get("class_Script__name__Object")?,
            scope_local_count: get("scopeinfo_idx_ncontextlocals")?,
            scope_first_local: get("scopeinfo_idx_first_vars")?,
            bytecode_data: get("class_BytecodeArray__data__uintptr_t")?,
            bytecode_positions: if major <= 20 { 32 } else { 24 },
            instruction_sizes: sizes.map(rows),
            code: CodeLayout {
                instructions: any(&[
                    "class_InstructionStream__instruction_start__uintptr_t",
                    "class_Code__instruction_start__uintptr_t",
                ])?,
                instruction_bytes: get("class_Code__instruction_size__int").unwrap_or(56),
                flags: get("class_Code__flags__uint32_t"),
                data: if major <= 20 { 16 } else { 8 },
                positions: if major <= 20 { 24 } else { 16 },
                literals: index("LiteralArray").unwrap_or(2),
                shared: index("WrappedSharedFunctionInfo")
                    .or(index("SharedFunctionInfo"))
                    .unwrap_or(6),
                inlinings: index("InliningPositions").unwrap_or(7),
            },
            webassembly_frames: WEBASSEMBLY_FRAMES.into_iter().filter_map(frame).collect(),
            regular_expression_frame: frame("IrregexpFrame"),
        })
    }

    pub fn for_walk(&self) -> Layout {
        Layout {
            function_shared: self.function_shared.wrapping_sub(TAG) as u16,
            shared_code: SHARED_DATA as u16,
            shared_script: self.shared_script as u16,
            // The id follows the flags.
            shared_literal_id: (self.shared_flags + 4) as u16,
            shared_bytes: (self.shared_flags + 8) as u16,
            script_id: (SCRIPT_ID - TAG) as u16,
            unused: [0; 2],
        }
    }
}
