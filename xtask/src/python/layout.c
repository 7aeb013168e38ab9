// Prints `profiler_common::runtimes::python::Layout` for the CPython whose headers it is built with.
//
// Each line is a field and its value. From 3.13 a line may have two more numbers, which say how a
// binary's own `_Py_DebugOffsets` gives the value: the position of an entry, and what to add to it.

#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#include <stddef.h>
#include <stdio.h>

#define MINOR PY_MINOR_VERSION

#if MINOR >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#define FIXED(field, value) printf(#field " %ld\n", (long)(value))

// The binary states `anchor` at `entry`, and `value` lies at a fixed distance from it.
#if MINOR >= 13
#define BESIDE(field, value, entry, anchor)                                                        \
    printf(#field " %ld %zu %ld\n", (long)(value), offsetof(_Py_DebugOffsets, entry),              \
           (long)(value) - (long)(anchor))
#else
#define BESIDE(field, value, entry, anchor) FIXED(field, value)
#endif
#define STATED(field, value, entry) BESIDE(field, value, entry, value)

#define THREAD(member) offsetof(PyThreadState, member)
#define CODE(member) offsetof(PyCodeObject, member)
#define STRING(member) offsetof(PyASCIIObject, member)
#if MINOR >= 11
#define FRAME(member) offsetof(_PyInterpreterFrame, member)
#else
#define FRAME(member) offsetof(PyFrameObject, member)
#endif

static void print_threads(void) {
    STATED(runtime_interpreters, offsetof(_PyRuntimeState, interpreters.head),
           runtime_state.interpreters_head);
    STATED(interpreter_next, offsetof(PyInterpreterState, next), interpreter_state.next);
#if MINOR >= 11
    STATED(interpreter_threads, offsetof(PyInterpreterState, threads.head),
           interpreter_state.threads_head);
#else
    FIXED(interpreter_threads, offsetof(PyInterpreterState, tstate_head));
#endif
    STATED(thread_next, THREAD(next), thread_state.next);
    STATED(thread_id, THREAD(thread_id), thread_state.thread_id);
#if MINOR >= 13
    STATED(thread_frame, THREAD(current_frame), thread_state.current_frame);
#elif MINOR >= 11
    FIXED(thread_frame, THREAD(cframe));
    FIXED(cframe_frame, offsetof(_PyCFrame, current_frame));
#else
    FIXED(thread_frame, THREAD(frame));
#endif
}

static void print_frame(void) {
#if MINOR >= 11
    STATED(frame_previous, FRAME(previous), interpreter_frame.previous);
#else
    FIXED(frame_previous, FRAME(f_back));
#endif
#if MINOR >= 13
    STATED(frame_code, FRAME(f_executable), interpreter_frame.executable);
    STATED(frame_instruction, FRAME(instr_ptr), interpreter_frame.instr_ptr);
#elif MINOR >= 11
    FIXED(frame_code, FRAME(f_code));
    FIXED(frame_instruction, FRAME(prev_instr));
#else
    FIXED(frame_code, FRAME(f_code));
    FIXED(frame_instruction, FRAME(f_lasti));
#endif
#if MINOR >= 12
    STATED(frame_entry, FRAME(owner), interpreter_frame.owner);
#elif MINOR == 11
    FIXED(frame_entry, FRAME(is_entry));
#endif
#if MINOR >= 14
    FIXED(first_shim_owner, FRAME_OWNED_BY_INTERPRETER);
#elif MINOR >= 12
    FIXED(first_shim_owner, FRAME_OWNED_BY_CSTACK);
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
    STATED(frame_bytecode_copy, FRAME(tlbc_index), interpreter_frame.tlbc_index);
#endif
}

static void print_code(void) {
#if MINOR >= 11
    STATED(code_name, CODE(co_qualname), code_object.qualname);
#else
    FIXED(code_name, CODE(co_name));
#endif
    STATED(code_file, CODE(co_filename), code_object.filename);
    STATED(code_first_line, CODE(co_firstlineno), code_object.firstlineno);
#if MINOR >= 10
    STATED(code_line_table, CODE(co_linetable), code_object.linetable);
#else
    FIXED(code_line_table, CODE(co_lnotab));
#endif
#if MINOR >= 12
    BESIDE(code_version, CODE(co_version), code_object.localsplusnames, CODE(co_localsplusnames));
#endif
#if MINOR >= 11
    STATED(code_bytecode, CODE(co_code_adaptive), code_object.co_code_adaptive);
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
    STATED(code_bytecode_copies, CODE(co_tlbc), code_object.co_tlbc);
#endif
}

// A bit field has no `offsetof`, so this sets the fields and looks.
static int kind_bit(void) {
    PyASCIIObject string;
    uint32_t state;
    memset(&string, 0, sizeof string);
    string.state.kind = 1;
    string.state.ascii = 1;
    memcpy(&state, &string.state, sizeof state);
    int bit = __builtin_ctz(state);
    if (state >> bit != 0x11) {
        fputs("`ascii` no longer follows `kind` and `compact`\n", stderr);
        exit(1);
    }
    return bit;
}

static void print_strings(void) {
    STATED(string_length, STRING(length), unicode_object.length);
    BESIDE(string_hash, STRING(hash), unicode_object.length, STRING(length));
    STATED(string_state, STRING(state), unicode_object.state);
    FIXED(string_kind_bit, kind_bit());
    STATED(ascii_characters, sizeof(PyASCIIObject), unicode_object.asciiobject_size);
    BESIDE(compact_characters, sizeof(PyCompactUnicodeObject), unicode_object.asciiobject_size,
           sizeof(PyASCIIObject));
    STATED(bytes_length, offsetof(PyVarObject, ob_size), bytes_object.ob_size);
    STATED(bytes_data, offsetof(PyBytesObject, ob_sval), bytes_object.ob_sval);
}

int main(void) {
    FIXED(minor, MINOR);
#ifdef Py_GIL_DISABLED
    FIXED(is_free_threaded, 1);
#endif
    print_threads();
    print_frame();
    STATED(object_type, offsetof(PyObject, ob_type), pyobject.ob_type);
    print_code();
    print_strings();
    return 0;
}
