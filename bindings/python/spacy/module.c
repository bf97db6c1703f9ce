#include "native.h"

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {{"set_class", set_class, METH_VARARGS},
                                    {"refer_to", refer_to, METH_VARARGS},
                                    {"subword_hashes", subword_hashes, METH_VARARGS},
                                    {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "layerops.spacy._native", NULL, -1,
                                     methods};
    return PyModule_Create(&definition);
}
