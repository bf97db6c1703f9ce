/* Embeds two sentences, pools each by its maximum, and sends a gradient back to the table. */
#include <layerops/ops.h>
#include <stdio.h>

enum { N_ROWS = 3, WIDTH = 2, N_WORDS = 5, N_SENTENCES = 2 };

int main(void) {
    float table_data[N_ROWS * WIDTH] = {1, -2, 3, 0.5f, -1, 4}, dtable_data[N_ROWS * WIDTH];
    int32_t word_data[N_WORDS] = {0, 1, 2, 0, 2}, length_data[N_SENTENCES] = {3, 2};
    float row_data[N_WORDS * WIDTH], pooled_data[N_SENTENCES * WIDTH];
    int32_t which_data[N_SENTENCES * WIDTH];

    DLTensor table = LOPS_CPU_TENSOR(table_data, LOPS_FLOAT32, N_ROWS, WIDTH);
    DLTensor dtable = LOPS_CPU_TENSOR(dtable_data, LOPS_FLOAT32, N_ROWS, WIDTH);
    DLTensor words = LOPS_CPU_TENSOR(word_data, LOPS_INT32, N_WORDS, 1);
    DLTensor lengths = LOPS_CPU_TENSOR(length_data, LOPS_INT32, N_SENTENCES);
    DLTensor rows = LOPS_CPU_TENSOR(row_data, LOPS_FLOAT32, N_WORDS, WIDTH);
    DLTensor pooled = LOPS_CPU_TENSOR(pooled_data, LOPS_FLOAT32, N_SENTENCES, WIDTH);
    DLTensor which = LOPS_CPU_TENSOR(which_data, LOPS_INT32, N_SENTENCES, WIDTH);

    /* The loss is half the sum of the squares of `pooled`, so that is its own gradient. */
    if (lops_gather_add(&table, &words, LOPS_NO_INTEGER, &rows, NULL) ||
        lops_reduce_max(&rows, &lengths, false, &pooled, &which, NULL) ||
        lops_reduce_max_backward(&pooled, &which, &lengths, N_WORDS, false, &rows, NULL) ||
        lops_gather_add_backward(&rows, &words, N_ROWS, LOPS_NO_INTEGER, &dtable, NULL)) {
        fprintf(stderr, "%s\n", lops_last_error());
        return 1;
    }
    printf("pooled:");
    for (int i = 0; i < N_SENTENCES * WIDTH; i++)
        printf(" %g", pooled_data[i]);
    printf("; gradient of the table:");
    for (int i = 0; i < N_ROWS * WIDTH; i++)
        printf(" %g", dtable_data[i]);
    printf("\n");
    return 0;
}
