//! CPython's offsets. `cargo xtask python-layouts` writes this file from each version's headers.

use profiler_common::runtimes::python::Layout;

/// The columns of the tables: each minor version, and whether the build is free-threaded.
#[rustfmt::skip]
pub const BUILDS: [(u8, bool); 11] = [
    (8, false), (9, false), (10, false), (11, false), (12, false), (13, false),
    (13, true), (14, false), (14, true), (15, false), (15, true),
];
pub const FIRST_WITH_DEBUG_OFFSETS: usize = 5;

#[rustfmt::skip]
pub fn from_headers(build: usize) -> Layout {
    Layout {
        ascii_characters: [48, 48, 48, 48, 40, 40, 56, 40, 56, 40, 56][build],
        bytes_data: [32, 32, 32, 32, 32, 32, 48, 32, 48, 32, 48][build],
        bytes_length: [16, 16, 16, 16, 16, 16, 32, 16, 32, 16, 32][build],
        cframe_frame: [0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0][build],
        code_bytecode: [0, 0, 0, 184, 192, 200, 216, 208, 232, 208, 232][build],
        code_bytecode_copies: [0, 0, 0, 0, 0, 0, 0, 0, 224, 0, 224][build],
        code_file: [104, 104, 104, 112, 112, 112, 128, 112, 128, 112, 128][build],
        code_first_line: [40, 40, 40, 72, 68, 68, 84, 68, 84, 68, 84][build],
        code_line_table: [120, 120, 120, 136, 136, 136, 152, 136, 152, 136, 152][build],
        code_name: [112, 112, 112, 128, 128, 128, 144, 128, 144, 128, 144][build],
        code_version: [0, 0, 0, 0, 92, 92, 108, 92, 108, 92, 108][build],
        compact_characters: [72, 72, 72, 72, 56, 56, 72, 56, 72, 56, 72][build],
        first_shim_owner: [0, 0, 0, 0, 3, 3, 3, 3, 3, 3, 3][build],
        frame_bytecode_copy: [0, 0, 0, 0, 0, 0, 0, 0, 72, 0, 72][build],
        frame_code: [32, 32, 32, 32, 0, 0, 0, 0, 0, 0, 0][build],
        frame_entry: [0, 0, 0, 68, 70, 70, 70, 74, 78, 74, 78][build],
        frame_instruction: [104, 104, 96, 56, 56, 56, 56, 56, 56, 56, 56][build],
        frame_previous: [24, 24, 24, 48, 8, 8, 8, 8, 8, 8, 8][build],
        interpreter_next: [0, 0, 0, 0, 0, 7264, 7264, 7272, 7272, 7264, 7264][build],
        interpreter_threads: [8, 8, 8, 16, 72, 7344, 7344, 7344, 7344, 7336, 7336][build],
        is_free_threaded: [0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1][build],
        minor: [8, 9, 10, 11, 12, 13, 13, 14, 14, 15, 15][build],
        object_type: [8, 8, 8, 8, 8, 8, 24, 8, 24, 8, 24][build],
        runtime_interpreters: [32, 32, 32, 40, 40, 632, 632, 808, 808, 936, 936][build],
        string_hash: [24, 24, 24, 24, 24, 24, 40, 24, 40, 24, 40][build],
        string_kind_bit: [2, 2, 2, 2, 2, 2, 2, 2, 8, 2, 8][build],
        string_length: [16, 16, 16, 16, 16, 16, 32, 16, 32, 16, 32][build],
        string_state: [32, 32, 32, 32, 32, 32, 48, 32, 48, 32, 48][build],
        thread_frame: [24, 24, 24, 56, 56, 72, 72, 72, 72, 72, 72][build],
        thread_id: [176, 176, 176, 152, 136, 152, 152, 152, 152, 176, 176][build],
        thread_next: [8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8][build],
        ..Layout::default()
    }
}

/// Here `build` counts from [`FIRST_WITH_DEBUG_OFFSETS`]. `read` gets the position of an entry in
/// `_Py_DebugOffsets`, and what to add to its value. Position 0 means that there is no such field.
#[rustfmt::skip]
pub fn from_debug_offsets(
    build: usize,
    from_headers: Layout,
    read: impl Fn((usize, i64)) -> Option<u16>,
) -> Option<Layout> {
    Some(Layout {
        ascii_characters: read([(560, 0), (560, 0), (640, 0), (640, 0), (736, 0), (736, 0)][build])?,
        bytes_data: read([(528, 0), (528, 0), (608, 0), (608, 0), (704, 0), (704, 0)][build])?,
        bytes_length: read([(520, 0), (520, 0), (600, 0), (600, 0), (696, 0), (696, 0)][build])?,
        code_bytecode: read([(344, 0), (344, 0), (384, 0), (384, 0), (448, 0), (448, 0)][build])?,
        code_bytecode_copies: read([(0, 0), (0, 0), (0, 0), (392, 0), (0, 0), (456, 0)][build])?,
        code_file: read([(280, 0), (280, 0), (320, 0), (320, 0), (384, 0), (384, 0)][build])?,
        code_first_line: read([(312, 0), (312, 0), (352, 0), (352, 0), (416, 0), (416, 0)][build])?,
        code_line_table: read([(304, 0), (304, 0), (344, 0), (344, 0), (408, 0), (408, 0)][build])?,
        code_name: read([(296, 0), (296, 0), (336, 0), (336, 0), (400, 0), (400, 0)][build])?,
        code_version: read([(328, -4), (328, -4), (368, -4), (368, -4), (432, -4), (432, -4)][build])?,
        compact_characters: read([(560, 16), (560, 16), (640, 16), (640, 16), (736, 16), (736, 16)][build])?,
        frame_bytecode_copy: read([(0, 0), (0, 0), (0, 0), (304, 0), (0, 0), (368, 0)][build])?,
        frame_code: read([(240, 0), (240, 0), (264, 0), (264, 0), (328, 0), (328, 0)][build])?,
        frame_entry: read([(264, 0), (264, 0), (288, 0), (288, 0), (352, 0), (352, 0)][build])?,
        frame_instruction: read([(248, 0), (248, 0), (272, 0), (272, 0), (336, 0), (336, 0)][build])?,
        frame_previous: read([(232, 0), (232, 0), (256, 0), (256, 0), (320, 0), (320, 0)][build])?,
        interpreter_next: read([(64, 0), (64, 0), (64, 0), (64, 0), (64, 0), (64, 0)][build])?,
        interpreter_threads: read([(72, 0), (72, 0), (72, 0), (72, 0), (72, 0), (72, 0)][build])?,
        object_type: read([(360, 0), (360, 0), (408, 0), (408, 0), (472, 0), (472, 0)][build])?,
        runtime_interpreters: read([(40, 0), (40, 0), (40, 0), (40, 0), (40, 0), (40, 0)][build])?,
        string_hash: read([(552, 8), (552, 8), (632, 8), (632, 8), (728, 8), (728, 8)][build])?,
        string_length: read([(552, 0), (552, 0), (632, 0), (632, 0), (728, 0), (728, 0)][build])?,
        string_state: read([(544, 0), (544, 0), (624, 0), (624, 0), (720, 0), (720, 0)][build])?,
        thread_frame: read([(184, 0), (184, 0), (208, 0), (208, 0), (208, 0), (208, 0)][build])?,
        thread_id: read([(192, 0), (192, 0), (216, 0), (216, 0), (240, 0), (240, 0)][build])?,
        thread_next: read([(168, 0), (168, 0), (192, 0), (192, 0), (192, 0), (192, 0)][build])?,
        ..from_headers
    })
}
