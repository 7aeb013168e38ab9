// A program that prints `profiler_common::runtimes::php::Layout` for the PHP whose headers it is
// built with. It also checks the constants that the walk takes to be the same in every version.

#include <php.h>
#include <stddef.h>
#include <stdio.h>

#define FIELD(name, value) printf(#name ": %ld\n", (long)(value))
#define SAME(condition) _Static_assert(condition, #condition)

SAME(ZEND_INTERNAL_FUNCTION == 1 && ZEND_USER_FUNCTION == 2 && ZEND_EVAL_CODE == 4);
SAME(offsetof(zend_function, type) == 0 && ZEND_CALL_TOP == 1 << 17);
SAME(IS_STRING == 6 && GC_TYPE_MASK == 0xf && offsetof(zend_string, gc.u.type_info) == 4);
SAME(offsetof(zend_string, h) == 8 && offsetof(zend_string, len) == 16);
SAME(offsetof(zend_string, val) == 24 && (sizeof(zend_op) & (sizeof(zend_op) - 1)) == 0);
SAME(offsetof(zend_op_array, line_start) > offsetof(zend_op_array, filename));
SAME(offsetof(zend_op_array, line_start) < 248);

int main(void) {
    printf("%d, %d\n", PHP_MAJOR_VERSION, PHP_MINOR_VERSION);
    FIELD(globals_frame, offsetof(zend_executor_globals, current_execute_data));
    FIELD(frame_instruction, offsetof(zend_execute_data, opline));
    FIELD(frame_function, offsetof(zend_execute_data, func));
    FIELD(frame_flags, offsetof(zend_execute_data, This.u1.type_info));
    FIELD(frame_previous, offsetof(zend_execute_data, prev_execute_data));
    FIELD(function_name, offsetof(zend_function, common.function_name));
    FIELD(function_class, offsetof(zend_function, common.scope));
    FIELD(function_handler, offsetof(zend_internal_function, handler));
    FIELD(function_instructions, offsetof(zend_op_array, opcodes));
    FIELD(function_instruction_count, offsetof(zend_op_array, last));
    FIELD(function_file, offsetof(zend_op_array, filename));
    FIELD(function_first_line, offsetof(zend_op_array, line_start));
    FIELD(class_name, offsetof(zend_class_entry, name));
    FIELD(instruction_line, offsetof(zend_op, lineno));
    FIELD(instruction_bytes, sizeof(zend_op));
    FIELD(padding, 0);
    return 0;
}
