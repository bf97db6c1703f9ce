// Runs a grid's threads as fibers. Each runs as far as it can before the next one starts, in the
// order that EMULATOR_ORDER names (forward, reversed or shuffled), so a missing barrier lets one
// thread get as far ahead of another as it could on a GPU.
#include <cuda_runtime.h>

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
constexpr size_t STACK_BYTES = 128 << 10;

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
const std::function<void()> *thread_body;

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
        (*thread_body)();
        n_finished++;
    }
}

void create(unsigned thread) {
    void **top = reinterpret_cast<void **>(stacks[thread] + STACK_BYTES);
    top[-2] =
        reinterpret_cast<void *>(live); // where the first switch returns to, below six registers
    fibers[thread] = {top - 8, stacks[thread], STACK_BYTES, 0};
}

// Arranges them to be taken from the back.
void arrange(std::vector<unsigned> &numbers) {
    static const char *const setting = getenv("EMULATOR_ORDER");
    static const std::string order = setting ? setting : "forward";
    static std::minstd_rand random;
    std::sort(numbers.rbegin(), numbers.rend());
    if (order == "reversed")
        std::reverse(numbers.begin(), numbers.end());
    else if (order == "shuffled")
        std::shuffle(numbers.begin(), numbers.end(), random);
    else if (order != "forward")
        fault("EMULATOR_ORDER must be forward, reversed or shuffled");
}

std::vector<unsigned> arranged(unsigned count) {
    std::vector<unsigned> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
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

void run_grid(dim3 grid, dim3 block, const std::function<void()> &thread) {
    gridDim = grid;
    blockDim = block;
    thread_body = &thread;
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

} // namespace emulator
