//! PHP's offsets. `cargo xtask script-layouts` writes this file from each version's headers.

use profiler_common::runtimes::php::Layout;

#[rustfmt::skip]
pub const LAYOUTS: &[((u8, u8), Layout)] = &[
    ((8, 0), Layout {
        globals_frame: 488, frame_instruction: 0, frame_function: 24,
        frame_flags: 40, frame_previous: 48, function_name: 8,
        function_class: 16, function_handler: 56, function_instructions: 72,
        function_instruction_count: 68, function_file: 144, function_first_line: 152,
        class_name: 8, instruction_line: 24, instruction_bytes: 32,
        padding: 0,
    }),
    ((8, 1), Layout {
        globals_frame: 488, frame_instruction: 0, frame_function: 24,
        frame_flags: 40, frame_previous: 48, function_name: 8,
        function_class: 16, function_handler: 56, function_instructions: 72,
        function_instruction_count: 68, function_file: 144, function_first_line: 152,
        class_name: 8, instruction_line: 24, instruction_bytes: 32,
        padding: 0,
    }),
    ((8, 2), Layout {
        globals_frame: 488, frame_instruction: 0, frame_function: 24,
        frame_flags: 40, frame_previous: 48, function_name: 8,
        function_class: 16, function_handler: 72, function_instructions: 88,
        function_instruction_count: 80, function_file: 152, function_first_line: 160,
        class_name: 8, instruction_line: 24, instruction_bytes: 32,
        padding: 0,
    }),
    ((8, 4), Layout {
        globals_frame: 488, frame_instruction: 0, frame_function: 24,
        frame_flags: 40, frame_previous: 48, function_name: 8,
        function_class: 16, function_handler: 88, function_instructions: 104,
        function_instruction_count: 96, function_file: 168, function_first_line: 176,
        class_name: 8, instruction_line: 24, instruction_bytes: 32,
        padding: 0,
    }),
    ((8, 5), Layout {
        globals_frame: 512, frame_instruction: 0, frame_function: 24,
        frame_flags: 40, frame_previous: 48, function_name: 8,
        function_class: 16, function_handler: 88, function_instructions: 104,
        function_instruction_count: 96, function_file: 168, function_first_line: 176,
        class_name: 8, instruction_line: 24, instruction_bytes: 32,
        padding: 0,
    }),
];
