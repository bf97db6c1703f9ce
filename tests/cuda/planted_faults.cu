// Shows that the emulator catches faults: planted_faults ORDER NAME. Only "none" may succeed.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <string>

enum fault {
    NONE,
    GLOBAL_OVERRUN,
    SHARED_OVERRUN,
    MISSING_BARRIER,
    DIVERGENT_BARRIER,
    MISALIGNED_LOAD,
    WRONG_STREAM,
    UNNAMED_LAUNCH
};
enum { THREADS = 64 };

// Each thread passes its number to the next, which swaps it with its neighbour in the warp.
static __global__ void pass_along(int *out, fault planted) {
    __shared__ int numbers[THREADS];
    unsigned me = threadIdx.x;
    numbers[me + (planted == SHARED_OVERRUN)] = int(me);
    if (planted != MISSING_BARRIER && (planted != DIVERGENT_BARRIER || me > 0))
        __syncthreads();
    int received = __shfl_xor_sync(~0u, me ? numbers[me - 1] : 0, 1);
    if (planted == MISALIGNED_LOAD)
        received += reinterpret_cast<int4 *>(out + 1)->x;
    out[me + (planted == GLOBAL_OVERRUN)] = received;
}

int main(int argc, char **argv) {
    const std::string names[] = {"none",
                                 "global_overrun",
                                 "shared_overrun",
                                 "missing_barrier",
                                 "divergent_barrier",
                                 "misaligned_load",
                                 "wrong_stream",
                                 "unnamed_launch"};
    fault planted = NONE;
    while (names[planted] != argv[argc - 1])
        planted = fault(planted + 1);
    for (const char *order : {"forward", "reversed"}) {
        if (argv[1] == std::string(order))
            break;
        emulator::change_order();
    }
    void *out;
    cudaStream_t stream;
    cudaMalloc(&out, THREADS * sizeof(int));
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    void *args[] = {&out, &planted};
    if (planted != UNNAMED_LAUNCH)
        nvtxRangePushA("pass_along");
    cudaLaunchKernel(pass_along, dim3(1), dim3(THREADS), args, 0,
                     planted == WRONG_STREAM ? nullptr : stream);
    int n_wrong = 0;
    for (int i = 0; i < THREADS; i++)
        n_wrong += static_cast<int *>(out)[i] != (i == 1 ? 0 : (i ^ 1) - 1);
    printf(n_wrong ? "wrong results\n" : "right results\n");
    cudaFree(out);
    return n_wrong > 0;
}
