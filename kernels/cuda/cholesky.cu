// Follows the recipes of kernels/cholesky.h: small matrices in one launch, with a warp or a block
// for each, and large ones step by step.
#include "kernels/cuda/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/workbench.cuh"

enum { SHARED_BYTES = 40 << 10 };

static int64_t room_for_all(recipe_needs needs, int64_t item_bytes,
                            int64_t (*room_bytes)(int64_t, int64_t, int64_t)) {
    return needs.n_squares * room_bytes(needs.n, needs.n, item_bytes) +
           (needs.n_sides + needs.n_spare_sides) * room_bytes(needs.n, needs.k, item_bytes) +
           PACK_BYTES;
}

template <class R, class Recipe, class Frame>
static lops_status follow_in_crews(lops_env *env, Recipe recipe, Frame f, recipe_needs needs) {
    int64_t bytes = round_up(room_for_all(needs, sizeof(R), crew_room_bytes), PACK_BYTES);
    int64_t size = bytes * (BLOCK / WARP) <= SHARED_BYTES ? WARP : BLOCK;
    char *rooms = nullptr;
    if (bytes > SHARED_BYTES)
        TRY(allocate(env, &rooms, needs.batch * bytes));
    return each_block(env, divide_up(needs.batch, BLOCK / size), [=] __device__(int64_t block) {
        __shared__ double shared[SHARED_BYTES / sizeof(double)];
        int64_t seat = threadIdx.x / size, index = block * (BLOCK / size) + seat;
        if (index >= needs.batch)
            return;
        crew<R> team = {size, threadIdx.x % size, index, needs.info + index,
                        rooms ? rooms + index * bytes
                              : reinterpret_cast<char *>(shared) + seat * bytes};
        recipe(&team, f);
    });
}

template <class T, class Recipe, class Frame>
static lops_status follow_in_steps(lops_env *env, Recipe recipe, Frame f, recipe_needs needs) {
    if (std::is_same_v<T, real_of<T>>)
        needs.n_squares = needs.n_sides = 0;
    char *room;
    TRY(allocate(env, &room, room_for_all(needs, sizeof(real_of<T>), plain_room_bytes)));
    workbench w = {{env}, CUDA_TYPE<real_of<T>>};
    for (; w.index < needs.batch && w.status == LOPS_OK; w.index++) {
        w.failure = needs.info + w.index;
        w.room = room;
        recipe(&w, f);
    }
    return w.status;
}

template <class T, class Recipe, class Frame>
static lops_status follow(lops_env *env, Recipe recipe, Frame f, recipe_needs needs) {
    if (!needs.info)
        TRY(allocate(env, &needs.info, needs.batch));
    TRY(clear(env, needs.info, needs.batch));
    // A block is slow on a medium matrix, but a batch of them fills the card.
    int64_t most = smaller(64 + 8 * (needs.batch - 1), 512);
    bool is_small = needs.n <= most && needs.k <= 4 * most;
    TRY(is_small ? follow_in_crews<real_of<T>>(env, recipe, f, needs)
                 : follow_in_steps<T>(env, recipe, f, needs));
    return needs.complaint ? refuse_first_fault(env, needs.info, needs.batch, LOPS_ERROR_LINALG,
                                                needs.complaint)
                           : LOPS_OK;
}

// A recipe runs on the host or the device, as its workbench does.
#ifdef __CUDACC__
# define EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
# define EITHER_SIDE
#endif

#define STEPS(name, frame, ...)                                                                    \
    EITHER_SIDE template <class Workbench, class elem>                                             \
    static __host__ __device__ void name(Workbench *w, frame<elem> f, ##__VA_ARGS__)
#define RECIPE(op, frame, ...)                                                                     \
    STEPS(op##_steps, frame);                                                                      \
    struct op##_recipe {                                                                           \
        EITHER_SIDE template <class Workbench, class Frame>                                        \
        __host__ __device__ void operator()(Workbench *w, Frame f) const {                         \
            op##_steps(w, f);                                                                      \
        }                                                                                          \
    };                                                                                             \
    FLAT_KERNEL(op, frame) {                                                                       \
        return follow<T>(env, op##_recipe{}, f, recipe_needs{f.batch, f.n, __VA_ARGS__});          \
    }                                                                                              \
    STEPS(op##_steps, frame)

#include "kernels/cholesky.h"
