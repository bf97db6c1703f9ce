/* Python's headers, as a module needs them that is built on one version and runs on all. */
#ifndef STABLE_ABI_H
#define STABLE_ABI_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* From 3.12 on these return no new reference, which would drain None on 3.11. Use Py_NewRef. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED

#endif
