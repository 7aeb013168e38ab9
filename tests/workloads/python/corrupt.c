// Each function breaks its Python caller's frame, spins, and mends it. For CPython 3.11.

#include <Python.h>
#include <internal/pycore_frame.h>

__attribute__((noipa)) static void burn(void) {
    for (volatile int turn = 0; turn < 5000000; turn++) {
    }
}

static _PyInterpreterFrame *caller(void) { return PyThreadState_Get()->cframe->current_frame; }

static void burn_with_previous(_PyInterpreterFrame *frame, void *wrong) {
    _PyInterpreterFrame *right = frame->previous;
    frame->previous = wrong;
    burn();
    frame->previous = right;
}

void nothing(void) { burn_with_previous(caller(), caller()->previous); }

void unmapped(void) { burn_with_previous(caller(), (void *)0xdead0); }

void cut(void) { burn_with_previous(caller(), NULL); }

void cycle(void) { burn_with_previous(caller(), caller()); }

void longer_cycle(void) { burn_with_previous(caller()->previous, caller()); }

// The frame's code is no code object, though it holds real strings where a code object would.
void impostor(void) {
    PyCodeObject code = *caller()->f_code;
    Py_SET_TYPE(&code, &PyTuple_Type);
    code.co_name = code.co_qualname = PyUnicode_FromString("invented");
    _PyInterpreterFrame frame = *caller()->previous;
    frame.f_code = &code;
    burn_with_previous(caller(), &frame);
    Py_DECREF(code.co_name);
}
