/* Loads a build of examples/row_norm.c and calls its op: call_row_norm PLUGIN */
#include "tests/c/check.h"

#include <layerops/plugin.h>

int main(int argc, char **argv) {
    double rows[] = {3, 4, 5, 12}, norms[2] = {0};
    DLTensor X = LOPS_CPU_TENSOR(rows, LOPS_FLOAT64, 2, 2),
             Y = LOPS_CPU_TENSOR(norms, LOPS_FLOAT64, 2);
    CHECK(lops_load_plugin(argv[argc - 1]) == LOPS_OK);
    CHECK(lops_call(lops_op_find("row_norm"), (lops_value[]){lops_tensor(&X)}, 1,
                    (const DLTensor *[]){&Y}, 1, NULL) == LOPS_OK);
    CHECK(norms[0] == 5 && norms[1] == 13);
    return report_checks();
}
