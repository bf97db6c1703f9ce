// The kernels of the Cholesky family. Each runs its recipe from
// kernels/shared/cholesky_recipes.h. A launch costs more than a small matrix does, so a batch of
// small ones is one launch, with a warp or a block for each matrix (thread_group.cuh). Larger
// ones go step by step through cuBLAS and cuSOLVER (steps.cuh).
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/cholesky/steps.cuh"
#include "kernels/cuda/kernel.cuh"

enum { SHARED_BYTES = 40 << 10 };

static int64_t room_for_all(recipe_needs needs, int64_t item_bytes,
                            int64_t (*room_bytes)(int64_t, int64_t, int64_t)) {
    return (needs.n_squares + needs.n_spare_squares) * room_bytes(needs.n, needs.n, item_bytes) +
           (needs.n_sides + needs.n_spare_sides) * room_bytes(needs.n, needs.k, item_bytes) +
           PACK_BYTES;
}

template <class R, class Recipe, class Frame>
static lops_status run_in_groups(lops_env *env, Recipe recipe, Frame frame, recipe_needs needs) {
    int64_t bytes = round_up(room_for_all(needs, sizeof(R), group_room_bytes), PACK_BYTES);
    int64_t size = bytes * (BLOCK / WARP) <= SHARED_BYTES ? WARP : BLOCK;
    char *rooms = nullptr;
    if (bytes > SHARED_BYTES)
        TRY(allocate(env, &rooms, needs.batch * bytes));
    return each_block(env, divide_up(needs.batch, BLOCK / size), [=] __device__(int64_t block) {
        __shared__ double shared[SHARED_BYTES / sizeof(double)];
        int64_t seat = threadIdx.x / size, index = block * (BLOCK / size) + seat;
        if (index >= needs.batch)
            return;
        thread_group<R> team = {.size = size,
                                .member = threadIdx.x % size,
                                .index = index,
                                .failure = needs.info + index,
                                .room = rooms ? rooms + index * bytes
                                              : reinterpret_cast<char *>(shared) + seat * bytes};
        recipe(&team, frame);
    });
}

template <class T, class Recipe, class Frame>
static lops_status run_in_steps(lops_env *env, Recipe recipe, Frame frame, recipe_needs needs) {
    // One matrix beyond this size fills the card. But each round of retries costs a wait.
    enum { MOST_IN_BATCHES = 512 };
    linalg_context ctx = {.blas = {.env = env}, .type = CUDA_TYPE<real_of<T>>};
    ctx.count = needs.n <= MOST_IN_BATCHES || needs.may_retry ? needs.batch : 1;
    if (is_in_place<T>(&ctx))
        needs.n_squares = needs.n_sides = 0;
    ctx.step = room_for_all(needs, sizeof(real_of<T>), plain_room_bytes);
    char *rooms;
    TRY(allocate(env, &rooms, ctx.count * ctx.step));
    for (; ctx.index < needs.batch && ctx.status == LOPS_OK && !env->is_cancelled(env);
         ctx.index += ctx.count) {
        ctx.failure = needs.info + ctx.index;
        ctx.room = rooms;
        recipe(&ctx, frame);
    }
    return ctx.status;
}

template <class T, class Recipe, class Frame>
static lops_status run_recipe(lops_env *env, Recipe recipe, Frame frame, recipe_needs needs) {
    if (!needs.info)
        TRY(allocate(env, &needs.info, needs.batch));
    TRY(clear(env, needs.info, needs.batch));
    // A group is slow on a large matrix, but it can retry without asking the host.
    bool is_small = needs.n <= 64 && needs.k <= 256;
    TRY(is_small || (needs.may_retry && notes_of(env)->is_captured)
            ? run_in_groups<real_of<T>>(env, recipe, frame, needs)
            : run_in_steps<T>(env, recipe, frame, needs));
    return needs.message
               ? refuse_first_fault(env, needs.info, needs.batch, LOPS_ERROR_LINALG, needs.message)
               : LOPS_OK;
}

// A recipe runs on the host or the device, depending on the type of its context.
#ifdef __CUDACC__
# define EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
# define EITHER_SIDE
#endif

#define STEPS(name, type, ...)                                                                     \
    EITHER_SIDE template <class Context, class elem>                                               \
    static __host__ __device__ void name(Context *ctx, type<elem> frame, ##__VA_ARGS__)
#define RECIPE(op, ...)                                                                            \
    STEPS(op##_steps, op##_frame);                                                                 \
    struct op##_recipe {                                                                           \
        EITHER_SIDE template <class Context, class Frame>                                          \
        __host__ __device__ void operator()(Context *ctx, Frame frame) const {                     \
            op##_steps(ctx, frame);                                                                \
        }                                                                                          \
    };                                                                                             \
    FLAT_KERNEL(op) {                                                                              \
        recipe_needs needs = __VA_ARGS__;                                                          \
        needs.batch = frame.batch;                                                                 \
        needs.n = frame.n;                                                                         \
        return run_recipe<T>(env, op##_recipe{}, frame, needs);                                    \
    }                                                                                              \
    STEPS(op##_steps, op##_frame)

#include "kernels/shared/cholesky_recipes.h"
