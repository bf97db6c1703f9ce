/* The table's declarations as _table.py reads them. Shapes come parsed from the runtime's own
 * entries, so that the grammar has one parser. */
#include "extension.h"

#include "runtime/op.h"

static PyObject *describe_expr(const expr_pool *pool, expr_id expr) {
    const expr_node *node = &pool->nodes[expr];
    if (node->operation == '#')
        return PyLong_FromLongLong(node->value);
    if (node->operation == '$')
        return PyUnicode_FromString(pool->names[node->value]);
    PyObject *left = describe_expr(pool, node->left);
    PyObject *right = left ? describe_expr(pool, node->right) : NULL;
    if (node->operation == '?')
        return Py_BuildValue("CNNs", node->operation, left, right, pool->names[node->value]);
    return Py_BuildValue("CNN", node->operation, left, right);
}

/* The axes after `...` that have their bit in `wanted`. */
static PyObject *describe_axes(const expr_pool *pool, const parsed_arg *parsed, unsigned wanted) {
    PyObject *axes = PyTuple_New(__builtin_popcount(wanted));
    for (int i = 0; axes && wanted; wanted &= wanted - 1, i++) {
        PyObject *axis = describe_expr(pool, parsed->axes[__builtin_ctz(wanted)]);
        if (!axis || PyTuple_SetItem(axes, i, axis) != 0)
            Py_CLEAR(axes);
    }
    return axes;
}

static PyObject *describe_arg(const lops_op *op, int index) {
    const lops_arg *arg = &op->args[index];
    const parsed_arg *parsed = &op->parsed[index];
    // clang-format off
    return Py_BuildValue("{ss si sz si sd sz sz sz sz sz sz sN sN sN sN sN sN}",
        "name", arg->name,
        "kind", arg->kind,
        "shape", arg->shape,
        "presence", arg->presence,
        "preset", arg->preset,
        "least", arg->least,
        "most", arg->most,
        "total", arg->total,
        "choices", arg->choices,
        "in_place", arg->in_place,
        "only_if", arg->only_if,
        "is_state", PyBool_FromLong(arg->is_state),
        "is_mask", PyBool_FromLong(arg->is_mask),
        "is_batched", PyBool_FromLong(parsed->batched),
        "is_broadcast", PyBool_FromLong(parsed->broadcasts),
        "axes", describe_axes(&op->pool, parsed, (1u << parsed->n_axes) - 1),
        "optional_axes", describe_axes(&op->pool, parsed, parsed->optional_axes));
    // clang-format on
}

static PyObject *describe_op(const lops_op *op) {
    const lops_decl *decl = &op->decl;
    PyObject *args = PyTuple_New(op->n_args);
    for (int arg = 0; args && arg < op->n_args; arg++)
        PyTuple_SetItem(args, arg, describe_arg(op, arg));
    return Py_BuildValue("sszIIiN", decl->name, decl->doc, decl->backward, decl->dtypes,
                         decl->traits, decl->n_inputs, args);
}

PyObject *declarations(PyObject *module, PyObject *unused) {
    int32_t count = lops_op_count();
    PyObject *ops = count ? PyTuple_New(count) : raise_status(LOPS_ERROR_SYSTEM);
    for (int32_t i = 0; ops && i < count; i++)
        PyTuple_SetItem(ops, i, describe_op(lops_op_at(i)));
    if (PyErr_Occurred())
        Py_CLEAR(ops);
    return ops;
}
