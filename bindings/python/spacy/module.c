#include "native.h"

static bool add_type(PyObject *module, PyObject *type) {
    bool ok = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return ok;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {{"set_class", set_class, METH_VARARGS},
                                    {"refer_to", refer_to, METH_VARARGS},
                                    {"subword_hashes", subword_hashes, METH_VARARGS},
                                    {"doc_bytes", doc_bytes, METH_NOARGS},
                                    {"read_tokens", read_tokens, METH_VARARGS},
                                    {"drain_tokens", drain_tokens, METH_VARARGS},
                                    {"set_labels", set_labels, METH_VARARGS},
                                    {"set_entities", set_entities, METH_VARARGS},
                                    {"set_parse", set_parse, METH_VARARGS},
                                    {"look_into_matcher", look_into_matcher, METH_VARARGS},
                                    {"compile_tokenizer", compile_tokenizer, METH_VARARGS},
                                    {"tokenize_text", tokenize_text, METH_VARARGS},
                                    {"make_shortcut", make_shortcut, METH_VARARGS},
                                    {NULL}};
    static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                     .m_name = "layerops.spacy._native",
                                     .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && !(add_type(module, patterns_type()) && add_type(module, lemmas_type())))
        Py_CLEAR(module);
    return module;
}
