// A program of its own that runs the script argv[1] through libpython.

#include <Python.h>

__attribute__((noipa)) static int run_script(const char *path) {
    FILE *script = fopen(path, "r");
    return !script || PyRun_SimpleFile(script, path) != 0;
}

int main(int argc, char **argv) {
    Py_Initialize();
    // Without -fPIC, naming these types moves them from the library into this program.
    PyObject *text = PyUnicode_FromString("");
    if (argc != 2 || !PyUnicode_CheckExact(text) || PyCode_Check(text)) return 2;
    return run_script(argv[1]) || Py_FinalizeEx() != 0;
}
