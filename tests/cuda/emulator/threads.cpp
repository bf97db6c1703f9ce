// Runs a grid's threads as fibers. Each runs as far as it can before the next one starts, in
// forward, reversed or shuffled order, so a missing barrier lets one
// thread get as far ahead of another as it could on a GPU.
#include "stream.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
# include <sanitizer/common_interface_defs.h>
#else
# define __sanitizer_start_switch_fiber(...)
# define __sanitizer_finish_switch_fiber(...)
#endif

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

// ucontext makes a system call on every switch, and is ten times slower.
extern "C" void switch_stacks(void **saved, void *next);
asm(R"(
    .pushsection .text
    .local switch_stacks
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace emulator {
namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;
// Not a power of two, or the tops of all the stacks would compete for a few sets of the cache.
constexpr size_t STACK_BYTES = (128 << 10) + 320;

struct fiber {
    void *pointer;
    const void *stack;
    size_t stack_bytes;
    unsigned n_meetings;
};

struct warp {
    std::vector<unsigned> waiting;
    uint64_t brought[2][WARP]; // a lane can be one meeting ahead of another, but not two
};

alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
fiber scheduler, fibers[MOST_THREADS];
warp warps[MOST_THREADS / WARP];
std::vector<unsigned> ready, at_barrier;
int barrier_line;
unsigned n_finished;
erased_kernel running;
void **running_args;

void switch_fiber(fiber &from, fiber &to) {
    [[maybe_unused]] void *kept = nullptr;
    __sanitizer_start_switch_fiber(&kept, to.stack, to.stack_bytes);
    switch_stacks(&from.pointer, to.pointer);
    __sanitizer_finish_switch_fiber(kept, &to == &scheduler ? &to.stack : nullptr,
                                    &to == &scheduler ? &to.stack_bytes : nullptr);
}

void yield() {
    switch_fiber(fibers[threadIdx.x], scheduler);
}

[[noreturn]] void live() {
    __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes);
    for (;; yield()) {
        running.invoke(running.function, running_args);
        n_finished++;
    }
}

void create(unsigned thread) {
    void **top = reinterpret_cast<void **>(stacks[thread] + STACK_BYTES);
    top[-2] =
        reinterpret_cast<void *>(live); // where the first switch returns to, below six registers
    fibers[thread] = {top - 8, stacks[thread], STACK_BYTES, 0};
}

enum thread_order { FORWARD, REVERSED, SHUFFLED, N_ORDERS };
int order = FORWARD;

// Arranges consecutive numbers to be taken from the back.
void arrange(std::vector<unsigned> &numbers) {
    static std::minstd_rand random;
    std::iota(numbers.rbegin(), numbers.rend(), *std::min_element(numbers.begin(), numbers.end()));
    if (order == REVERSED)
        std::reverse(numbers.begin(), numbers.end());
    else if (order == SHUFFLED)
        std::shuffle(numbers.begin(), numbers.end(), random);
}

std::vector<unsigned> arranged(unsigned count) {
    std::vector<unsigned> numbers(count);
    arrange(numbers);
    return numbers;
}

void wait_among(std::vector<unsigned> &waiting, unsigned quorum) {
    waiting.push_back(threadIdx.x);
    if (waiting.size() == quorum) {
        arrange(waiting);
        ready.insert(ready.end(), waiting.begin(), waiting.end());
        waiting.clear();
    }
    yield();
}

} // namespace

void fault(const char *what) {
    fprintf(stderr, "emulator: %s\n", what);
    _Exit(1);
}

void change_order() {
    order = (order + 1) % N_ORDERS;
}

void wait_for_block(int line) {
    if (!at_barrier.empty() && line != barrier_line)
        fault("threads of a block wait at different barriers");
    barrier_line = line;
    wait_among(at_barrier, blockDim.x);
}

const uint64_t *meet_warp(unsigned mask, uint64_t brought) {
    if (mask != ~0u)
        fault("only whole warps can meet");
    warp &ours = warps[threadIdx.x / WARP];
    uint64_t *lanes = ours.brought[fibers[threadIdx.x].n_meetings++ % 2];
    lanes[threadIdx.x % WARP] = brought;
    wait_among(ours.waiting, WARP);
    return lanes;
}

static void run_grid(dim3 grid, dim3 block) {
    gridDim = grid;
    blockDim = block;
    const std::vector<unsigned> threads = arranged(block.x);
    for (std::vector<unsigned> blocks = arranged(grid.x); !blocks.empty(); blocks.pop_back()) {
        blockIdx.x = blocks.back();
        n_finished = 0;
        for (ready = threads; !ready.empty();) {
            threadIdx.x = ready.back();
            ready.pop_back();
            if (!fibers[threadIdx.x].pointer)
                create(threadIdx.x);
            switch_fiber(scheduler, fibers[threadIdx.x]);
        }
        if (n_finished != block.x)
            fault("threads wait at a barrier that others never reach");
    }
}

cudaError_t launch(erased_kernel kernel, dim3 grid, dim3 block, void **args, size_t shared_bytes,
                   cudaStream_t stream) {
    if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024 || shared_bytes)
        return cudaErrorInvalidConfiguration;
    emulator_seen.most_blocks = std::max<int64_t>(emulator_seen.most_blocks, grid.x);
    std::vector<std::vector<char>> copies; // a graph runs it after the caller's are gone
    copies.reserve(kernel.n_args);
    for (size_t i = 0; i < kernel.n_args; i++)
        copies.emplace_back(static_cast<char *>(args[i]),
                            static_cast<char *>(args[i]) + kernel.arg_bytes[i]);
    return enqueue(stream, [=]() mutable {
        std::vector<void *> pointers(copies.size());
        std::transform(copies.begin(), copies.end(), pointers.begin(),
                       [](std::vector<char> &copy) { return copy.data(); });
        running = kernel;
        running_args = pointers.data();
        run_grid(grid, block);
    });
}

} // namespace emulator
