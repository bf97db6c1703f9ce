#include "native.h"

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {{"set_class", set_class, METH_VARARGS},
                                    {"refer_to", refer_to, METH_VARARGS},
                                    {"subword_hashes", subword_hashes, METH_VARARGS},
                                    {NULL}};
    static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                     .m_name = "layerops.spacy._native",
                                     .m_size = -1,
                                     .m_methods = methods};
    return PyModule_Create(&definition);
}
