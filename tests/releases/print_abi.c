/* What programs built against a release rely on. The functions' types are held here. The rest is
 * printed for abi.cmake, which holds it to each release's abi.txt. */
#include <inttypes.h>
#include <layerops/plugin.h>
#include <stdio.h>

#define FUNCTION(name, result, ...)                                                                \
    result (*name##_pointer)(__VA_ARGS__) = name;                                                  \
    _Static_assert(_Generic(&name, result (*)(__VA_ARGS__): 1, default: 0), #name " has changed")

FUNCTION(lops_last_error, const char *, void);
FUNCTION(lops_dtype_name, const char *, lops_dtype);
FUNCTION(lops_dlpack_dtype, DLDataType, lops_dtype);
FUNCTION(lops_op_count, int32_t, void);
FUNCTION(lops_op_at, const lops_op *, int32_t);
FUNCTION(lops_op_find, const lops_op *, const char *);
FUNCTION(lops_op_decl, const lops_decl *, const lops_op *);
FUNCTION(lops_op_arg, const lops_arg *, const lops_op *, int32_t);
FUNCTION(lops_op_runs_on, bool, const lops_op *, DLDeviceType);
FUNCTION(lops_result_shapes, lops_status, const lops_op *, const lops_value *, int32_t,
         lops_shape *, int32_t, const lops_context *);
FUNCTION(lops_call, lops_status, const lops_op *, const lops_value *, int32_t,
         const DLTensor *const *, int32_t, const lops_context *);
FUNCTION(lops_collect_deferred, lops_status, void);
FUNCTION(lops_version, const char *, void);
FUNCTION(lops_get_num_threads, int32_t, void);
FUNCTION(lops_set_num_threads, lops_status, int32_t);
FUNCTION(lops_cpu_isa, const char *, void);
FUNCTION(lops_blas_name, const char *, void);
FUNCTION(lops_register, lops_status, const lops_module *);
FUNCTION(lops_load_plugin, lops_status, const char *);

#define CONSTANT(name) printf("%s = %" PRId64 "\n", #name, (int64_t)(name))
#define FIELD(type, name)                                                                          \
    printf("%s.%s at %zu, %zu bytes\n", #type, #name, offsetof(type, name),                        \
           sizeof(__typeof__(((type *)0)->name)))

static void print_constants(void) {
    CONSTANT(LOPS_ABI_VERSION);
    CONSTANT(LOPS_MAX_RANK);
    CONSTANT(LOPS_MAX_ARGS);
    CONSTANT(LOPS_NO_INTEGER);
    CONSTANT(LOPS_OK);
    CONSTANT(LOPS_ERROR_TYPE);
    CONSTANT(LOPS_ERROR_VALUE);
    CONSTANT(LOPS_ERROR_INDEX);
    CONSTANT(LOPS_ERROR_LINALG);
    CONSTANT(LOPS_ERROR_MEMORY);
    CONSTANT(LOPS_ERROR_SYSTEM);
    CONSTANT(LOPS_ERROR_CANCELLED);
    CONSTANT(LOPS_FLOAT32);
    CONSTANT(LOPS_FLOAT64);
    CONSTANT(LOPS_FLOAT16);
    CONSTANT(LOPS_BFLOAT16);
    CONSTANT(LOPS_INT32);
    CONSTANT(LOPS_INT64);
    CONSTANT(LOPS_UINT32);
    CONSTANT(LOPS_UINT64);
    CONSTANT(LOPS_FLOATS);
    CONSTANT(LOPS_INT32S);
    CONSTANT(LOPS_INT64S);
    CONSTANT(LOPS_LENGTHS);
    CONSTANT(LOPS_POSITIONS);
    CONSTANT(LOPS_INTEGER);
    CONSTANT(LOPS_REAL);
    CONSTANT(LOPS_FLAG);
    CONSTANT(LOPS_CHOICE);
    CONSTANT(LOPS_REQUIRED);
    CONSTANT(LOPS_OPTIONAL);
    CONSTANT(LOPS_DEFAULTED);
    CONSTANT(LOPS_LINEAR);
    CONSTANT(LOPS_SELECTING);
    CONSTANT(LOPS_PRODUCT);
    CONSTANT(LOPS_MAY_FAIL);
    CONSTANT(LOPS_COLLECTIVE);
    CONSTANT(LOPS_CANCELLABLE);
    CONSTANT(LOPS_TOLERATES_RACES);
    CONSTANT(LOPS_SENSITIVE);
    CONSTANT(LOPS_FOLDS);
    CONSTANT(LOPS_TAG_NONE);
    CONSTANT(LOPS_TAG_TENSOR);
    CONSTANT(LOPS_TAG_INTEGER);
    CONSTANT(LOPS_TAG_REAL);
    CONSTANT(LOPS_TAG_WORD);
    CONSTANT(LOPS_SUM);
    CONSTANT(LOPS_MAX);
    CONSTANT(sizeof(lops_value));
    CONSTANT(sizeof(lops_shape));
}

static void print_layouts(void) {
    FIELD(lops_arg, name);
    FIELD(lops_arg, kind);
    FIELD(lops_arg, shape);
    FIELD(lops_arg, presence);
    FIELD(lops_arg, preset);
    FIELD(lops_arg, least);
    FIELD(lops_arg, most);
    FIELD(lops_arg, total);
    FIELD(lops_arg, choices);
    FIELD(lops_arg, in_place);
    FIELD(lops_arg, only_if);
    FIELD(lops_arg, is_own);
    FIELD(lops_decl, size);
    FIELD(lops_decl, arg_size);
    FIELD(lops_decl, name);
    FIELD(lops_decl, doc);
    FIELD(lops_decl, backward);
    FIELD(lops_decl, dtypes);
    FIELD(lops_decl, n_inputs);
    FIELD(lops_decl, inputs);
    FIELD(lops_decl, n_results);
    FIELD(lops_decl, results);
    FIELD(lops_decl, rules);
    FIELD(lops_decl, traits);
    FIELD(lops_decl, added);
    FIELD(lops_value, tag);
    FIELD(lops_value, as.tensor);
    FIELD(lops_value, as.integer);
    FIELD(lops_value, as.real);
    FIELD(lops_value, as.word);
    FIELD(lops_shape, device);
    FIELD(lops_shape, dtype);
    FIELD(lops_shape, ndim);
    FIELD(lops_shape, dims);
    FIELD(lops_collectives, size);
    FIELD(lops_collectives, process);
    FIELD(lops_collectives, n_processes);
    FIELD(lops_collectives, user);
    FIELD(lops_collectives, all_reduce);
    FIELD(lops_collectives, all_gather);
    FIELD(lops_collectives, row_ids);
    FIELD(lops_collectives, n_row_ids);
    FIELD(lops_context, size);
    FIELD(lops_context, n_threads);
    FIELD(lops_context, user);
    FIELD(lops_context, stream);
    FIELD(lops_context, allocate);
    FIELD(lops_context, release);
    FIELD(lops_context, parallel_for);
    FIELD(lops_context, make_result);
    FIELD(lops_context, defer_checks);
    FIELD(lops_context, collectives);
    FIELD(lops_context, progress);
    FIELD(lops_context, allow_tf32);
    FIELD(lops_context, trust_indices);
    FIELD(lops_context, synchronize);
    FIELD(lops_context, allocator_ignores_graphs);
    FIELD(lops_env, size);
    FIELD(lops_env, device);
    FIELD(lops_env, stream);
    FIELD(lops_env, n_threads);
    FIELD(lops_env, scratch);
    FIELD(lops_env, parallel);
    FIELD(lops_env, fail);
    FIELD(lops_env, op);
    FIELD(lops_env, defers_checks);
    FIELD(lops_env, progress);
    FIELD(lops_env, group);
    FIELD(lops_env, all_reduce);
    FIELD(lops_env, all_gather);
    FIELD(lops_kernel, size);
    FIELD(lops_kernel, op);
    FIELD(lops_kernel, device);
    FIELD(lops_kernel, dtype);
    FIELD(lops_kernel, frame_fields);
    FIELD(lops_kernel, frame_size);
    FIELD(lops_kernel, run);
    FIELD(lops_module, size);
    FIELD(lops_module, abi_version);
    FIELD(lops_module, ops);
    FIELD(lops_module, n_ops);
    FIELD(lops_module, kernels);
    FIELD(lops_module, n_kernels);
}

static void print_signature(const lops_op *op) {
    const lops_decl *decl = lops_op_decl(op);
    printf("%s, types %u, backward %s:", decl->name, decl->dtypes,
           decl->backward ? decl->backward : "none");
    for (int i = 0; lops_op_arg(op, i); i++) {
        const lops_arg *arg = lops_op_arg(op, i);
        const char *form = arg->shape ? arg->shape : arg->choices ? arg->choices : "";
        printf("%s %s:%d(%s)", i == decl->n_inputs ? " ->" : "", arg->name, (int)arg->kind, form);
        if (arg->presence != LOPS_REQUIRED)
            printf(arg->presence == LOPS_OPTIONAL ? "=None" : "=%g", arg->preset);
        if (arg->in_place || arg->only_if)
            printf(" %s %s", arg->in_place ? "over" : "if",
                   arg->in_place ? arg->in_place : arg->only_if);
    }
    printf("\n");
}

int main(void) {
    print_constants();
    print_layouts();
    for (int i = 0; i < lops_op_count(); i++)
        print_signature(lops_op_at(i));
    return 0;
}
