// A Python module whose functions call `malloc`.

#include <Python.h>

static void *volatile sink;

static PyObject *keep(PyObject *module, PyObject *size) {
    (void)module;
    sink = malloc(PyLong_AsSize_t(size));
    Py_RETURN_NONE;
}

static PyObject *borrow(PyObject *module, PyObject *size) {
    (void)module;
    sink = malloc(PyLong_AsSize_t(size));
    free(sink);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"keep", keep, METH_O, NULL}, {"borrow", borrow, METH_O, NULL}, {NULL, NULL, 0, NULL}};

PyMODINIT_FUNC PyInit_extension(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "extension", .m_methods = functions};
    return PyModule_Create(&module);
}
