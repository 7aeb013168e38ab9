//! Perl's offsets. `cargo xtask script-layouts` writes this file from each version's headers.

use profiler_common::runtimes::perl::{Layout, Variables};

#[rustfmt::skip]
pub const LAYOUTS: &[((u8, u8), Layout)] = &[
    ((5, 32), Layout {
        is_threaded: 0, statement_file: 48, statement_line: 36,
        info_contexts: 8, info_previous: 16, info_index: 32,
        context_bytes: 104, context_saves: 4, context_statement: 16,
        context_return: 48, context_sub: 72, context_pad: 64,
        sub_package: 32, sub_start: 40, sub_glob: 56,
        sub_file: 64, sub_sequence: 88, sub_flags: 92,
        sub_depth: 96, glob_name: 32, glob_package: 40,
        glob_sub: 16, package_names: 0, names_count: 28,
        op_call: 184, op_eval: 345, op_glob: 7,
        op_lexical: 9, op_method: 213, op_statement: 195,
        saved_op: 18, padding: 0,
    }),
    ((5, 32), Layout {
        is_threaded: 1, statement_file: 48, statement_line: 36,
        info_contexts: 8, info_previous: 16, info_index: 32,
        context_bytes: 104, context_saves: 4, context_statement: 16,
        context_return: 48, context_sub: 72, context_pad: 64,
        sub_package: 32, sub_start: 40, sub_glob: 56,
        sub_file: 64, sub_sequence: 88, sub_flags: 92,
        sub_depth: 96, glob_name: 32, glob_package: 40,
        glob_sub: 16, package_names: 0, names_count: 28,
        op_call: 184, op_eval: 345, op_glob: 7,
        op_lexical: 9, op_method: 213, op_statement: 195,
        saved_op: 18, padding: 0,
    }),
    ((5, 36), Layout {
        is_threaded: 0, statement_file: 48, statement_line: 36,
        info_contexts: 8, info_previous: 16, info_index: 32,
        context_bytes: 104, context_saves: 4, context_statement: 16,
        context_return: 48, context_sub: 72, context_pad: 64,
        sub_package: 32, sub_start: 40, sub_glob: 56,
        sub_file: 64, sub_sequence: 88, sub_flags: 92,
        sub_depth: 96, glob_name: 32, glob_package: 40,
        glob_sub: 16, package_names: 32, names_count: 28,
        op_call: 184, op_eval: 345, op_glob: 7,
        op_lexical: 9, op_method: 213, op_statement: 195,
        saved_op: 18, padding: 0,
    }),
    ((5, 36), Layout {
        is_threaded: 1, statement_file: 48, statement_line: 36,
        info_contexts: 8, info_previous: 16, info_index: 32,
        context_bytes: 104, context_saves: 4, context_statement: 16,
        context_return: 48, context_sub: 72, context_pad: 64,
        sub_package: 32, sub_start: 40, sub_glob: 56,
        sub_file: 64, sub_sequence: 88, sub_flags: 92,
        sub_depth: 96, glob_name: 32, glob_package: 40,
        glob_sub: 16, package_names: 32, names_count: 28,
        op_call: 184, op_eval: 345, op_glob: 7,
        op_lexical: 9, op_method: 213, op_statement: 195,
        saved_op: 18, padding: 0,
    }),
    ((5, 44), Layout {
        is_threaded: 0, statement_file: 48, statement_line: 36,
        info_contexts: 8, info_previous: 16, info_index: 32,
        context_bytes: 104, context_saves: 4, context_statement: 16,
        context_return: 48, context_sub: 72, context_pad: 64,
        sub_package: 32, sub_start: 40, sub_glob: 56,
        sub_file: 64, sub_sequence: 88, sub_flags: 92,
        sub_depth: 96, glob_name: 32, glob_package: 40,
        glob_sub: 16, package_names: 32, names_count: 28,
        op_call: 191, op_eval: 352, op_glob: 7,
        op_lexical: 9, op_method: 220, op_statement: 202,
        saved_op: 20, padding: 0,
    }),
    ((5, 44), Layout {
        is_threaded: 1, statement_file: 48, statement_line: 36,
        info_contexts: 8, info_previous: 16, info_index: 32,
        context_bytes: 104, context_saves: 4, context_statement: 16,
        context_return: 48, context_sub: 72, context_pad: 64,
        sub_package: 32, sub_start: 40, sub_glob: 56,
        sub_file: 64, sub_sequence: 88, sub_flags: 92,
        sub_depth: 96, glob_name: 32, glob_package: 40,
        glob_sub: 16, package_names: 32, names_count: 28,
        op_call: 191, op_eval: 352, op_glob: 7,
        op_lexical: 9, op_method: 220, op_statement: 202,
        saved_op: 20, padding: 0,
    }),
];

#[rustfmt::skip]
pub const VARIABLES: &[((u8, u8), Variables)] = &[
    ((5, 32), Variables {
        stack_sp: 0, op: 8, curpad: 16,
        savestack: 40, curcop: 224, curstackinfo: 240,
        top_env: 776,
    }),
    ((5, 36), Variables {
        stack_sp: 0, op: 8, curpad: 16,
        savestack: 40, curcop: 208, curstackinfo: 224,
        top_env: 760,
    }),
    ((5, 44), Variables {
        stack_sp: 0, op: 8, curpad: 16,
        savestack: 40, curcop: 208, curstackinfo: 224,
        top_env: 776,
    }),
];
