/* layerops.spacy._native: the few parts of the spaCy adapter that Python cannot do, or not quickly.
 * They use nothing of spaCy's or of liblayerops. */
#ifndef SPACY_NATIVE_H
#define SPACY_NATIVE_H

#include "bindings/python/stable_abi.h"

#include <stdbool.h>

PyObject *set_class(PyObject *module, PyObject *args);
PyObject *refer_to(PyObject *module, PyObject *args);
PyObject *subword_hashes(PyObject *module, PyObject *args);
PyObject *doc_bytes(PyObject *module, PyObject *unused);
PyObject *read_tokens(PyObject *module, PyObject *args);
PyObject *drain_tokens(PyObject *module, PyObject *args);
PyObject *set_labels(PyObject *module, PyObject *args);
PyObject *set_entities(PyObject *module, PyObject *args);
PyObject *set_parse(PyObject *module, PyObject *args);
PyObject *look_into_matcher(PyObject *module, PyObject *args);
PyObject *compile_tokenizer(PyObject *module, PyObject *args);
PyObject *tokenize_text(PyObject *module, PyObject *args);
PyObject *make_shortcut(PyObject *module, PyObject *args);

/* Each makes a type. */
PyObject *patterns_type(void);
PyObject *lemmas_type(void);

#endif
