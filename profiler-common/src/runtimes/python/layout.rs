//! The offsets that differ between versions of CPython.

use bytemuck::{Pod, Zeroable};

/// Where CPython keeps what a walk needs, in bytes from the start of each structure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The 12 of 3.12.
    pub minor: u16,
    /// 1 for a build without the GIL.
    pub is_free_threaded: u16,
    /// `_PyRuntimeState`: the newest interpreter.
    pub runtime_interpreters: u16,
    /// `PyInterpreterState`: the next interpreter, and the newest thread state.
    pub interpreter_next: u16,
    pub interpreter_threads: u16,
    /// `PyThreadState`: the next state, and `pthread_self` of its thread.
    pub thread_next: u16,
    pub thread_id: u16,
    /// `frame` to 3.10, `cframe` in 3.11 and 3.12, then `current_frame`.
    pub thread_frame: u16,
    /// `_PyCFrame::current_frame`, in 3.11 and 3.12.
    pub cframe_frame: u16,
    /// `PyFrameObject` to 3.10, then `_PyInterpreterFrame`.
    pub frame_previous: u16,
    pub frame_code: u16,
    /// `f_lasti` to 3.10, `prev_instr` in 3.11 and 3.12, then `instr_ptr`.
    pub frame_instruction: u16,
    /// `is_entry` in 3.11, then `owner`.
    pub frame_entry: u16,
    /// From 3.12: the least `owner` of a frame that runs no Python code, but marks a call from C.
    pub first_shim_owner: u16,
    /// `tlbc_index`, in free-threaded builds from 3.14; else 0.
    pub frame_bytecode_copy: u16,
    /// `PyObject::ob_type`.
    pub object_type: u16,
    /// `PyCodeObject`: `co_qualname` from 3.11, else `co_name`.
    pub code_name: u16,
    pub code_file: u16,
    pub code_first_line: u16,
    /// `co_lnotab` to 3.9, then `co_linetable`.
    pub code_line_table: u16,
    /// `co_version`, from 3.12; else 0.
    pub code_version: u16,
    /// `co_code_adaptive`, from 3.11; else 0.
    pub code_bytecode: u16,
    /// `co_tlbc`, in free-threaded builds from 3.14; else 0.
    pub code_bytecode_copies: u16,
    /// `PyASCIIObject`.
    pub string_length: u16,
    pub string_hash: u16,
    pub string_state: u16,
    /// The first bit of `kind` in `state`. `compact` and `ascii` follow its three bits.
    pub string_kind_bit: u16,
    /// The size of `PyASCIIObject`, and of `PyCompactUnicodeObject`: where the characters start.
    pub ascii_characters: u16,
    pub compact_characters: u16,
    /// `PyBytesObject`: `ob_size` and `ob_sval`.
    pub bytes_length: u16,
    pub bytes_data: u16,
    /// Keeps the size a multiple of eight.
    pub padding: u16,
}
