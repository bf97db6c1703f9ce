/* Calls can be captured in a graph, even a process's first, and it checks again on every replay. */
#include "tests/c/check.h"

#include <cuda_runtime_api.h>
#include <layerops/ops.h>

static DLTensor on_gpu(DLTensor host, size_t bytes) {
    DLTensor tensor = host;
    tensor.device.device_type = kDLCUDA;
    CHECK(cudaMalloc(&tensor.data, bytes) == cudaSuccess);
    CHECK(cudaMemcpy(tensor.data, host.data, bytes, cudaMemcpyHostToDevice) == cudaSuccess);
    return tensor;
}

#define ON_GPU(array, ...) on_gpu(LOPS_CPU_TENSOR(array, __VA_ARGS__), sizeof(array))

int main(void) {
    float table_data[] = {1, 10, 100}, row_data[4] = {0}, sum_data[2] = {0}, product_data[6] = {0};
    int32_t index_data[] = {0, 2, 1, 1}, length_data[] = {1, 3};
    DLTensor table = ON_GPU(table_data, LOPS_FLOAT32, 3, 1),
             rows = ON_GPU(row_data, LOPS_FLOAT32, 4, 1);
    DLTensor sums = ON_GPU(sum_data, LOPS_FLOAT32, 2, 1),
             products = ON_GPU(product_data, LOPS_FLOAT32, 2, 3);
    DLTensor indices = ON_GPU(index_data, LOPS_INT32, 4, 1),
             lengths = LOPS_CPU_TENSOR(length_data, LOPS_INT32, 2),
             lengths_on_gpu = ON_GPU(length_data, LOPS_INT32, 2);
    cudaStream_t stream;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    lops_context context = {sizeof context, .stream = stream};

    CHECK(cudaDeviceSynchronize() == cudaSuccess &&
          cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    CHECK(lops_gather_add(&table, &indices, LOPS_NO_INTEGER, &rows, &context) == LOPS_OK);
    CHECK(lops_reduce_sum(&rows, &lengths, &sums, &context) == LOPS_OK);
    CHECK(lops_affine(&sums, &table, NULL, &products, &context) == LOPS_OK);
    CHECK_FAILS(lops_reduce_sum_backward(&sums, &lengths_on_gpu, LOPS_NO_INTEGER, &rows, &context),
                LOPS_ERROR_VALUE, "a CUDA graph cannot wait for the sum of lengths");
    length_data[0] = -7; /* the graph has its own copy */
    CHECK(cudaStreamEndCapture(stream, &graph) == cudaSuccess &&
          cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);

    const int32_t last_indices[] = {2, 1 << 30, 0, 1 << 30, 1};
    for (int i = 0; i < 5; i++) {
        cudaMemcpy((int32_t *)indices.data + 3, &last_indices[i], sizeof(int32_t),
                   cudaMemcpyHostToDevice);
        CHECK(cudaDeviceSynchronize() == cudaSuccess &&
              cudaGraphLaunch(executable, stream) == cudaSuccess);
        if (i % 2) {
            CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
            CHECK_FAILS(i == 1 ? lops_relu(&rows, &rows, &context) : lops_collect_deferred(),
                        LOPS_ERROR_INDEX,
                        "gather_add: indices must be from 0 to 2, but indices[3, 0] is 1073741824");
            continue;
        }
        CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
        CHECK(lops_relu(&rows, &rows, &context) == LOPS_OK && lops_collect_deferred() == LOPS_OK);
        cudaMemcpy(product_data, products.data, sizeof product_data, cudaMemcpyDeviceToHost);
        CHECK(product_data[2] == 100 &&
              product_data[4] == 10 * (110 + table_data[last_indices[i]]));
    }
    rows.device.device_id = 1000;
    CHECK_FAILS(lops_relu(&rows, &rows, NULL), LOPS_ERROR_SYSTEM, "there is no cuda:1000");

    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    const DLTensor *all[] = {&table, &rows, &sums, &products, &indices, &lengths_on_gpu};
    for (int i = 0; i < 6; i++)
        cudaFree(all[i]->data);
    return report_checks();
}
