// Calls a built-in op, and one from the plugin that it is given.
#include <layerops/ops.h>
#include <layerops/plugin.h>

int main(int argc, char **argv) {
    double a[] = {4, 2, 2, 10}, l[4], norms[2];
    int64_t shape[] = {2, 2};
    DLTensor A = lops_cpu_tensor(a, LOPS_FLOAT64, 2, shape),
             L = lops_cpu_tensor(l, LOPS_FLOAT64, 2, shape);
    DLTensor Y = lops_cpu_tensor(norms, LOPS_FLOAT64, 1, shape);
    lops_value input = lops_tensor(&L);
    const DLTensor *result = &Y;
    bool has_run = lops_cholesky(&A, false, &L, nullptr) == LOPS_OK &&
                   lops_load_plugin(argv[argc - 1]) == LOPS_OK &&
                   lops_call(lops_op_find("row_norm"), &input, 1, &result, 1, nullptr) == LOPS_OK;
    return has_run && l[3] == 3 && norms[0] == 2 ? 0 : 1;
}
