// The encoder's windows and pieces are several times the size of X, so they exist for only a chunk
// of rows at a time.
#ifndef CUDA_ENCODER_CHUNKS_CUH
#define CUDA_ENCODER_CHUNKS_CUH

#include "kernels/cuda/simt/launch.cuh"

// Each chunk costs launches, so on a large card a usual batch is one: about 100,000 of spaCy's
// rows. The size of the cache stands for that of the card.
static inline lops_status rows_per_chunk(lops_env *env, int64_t row_bytes, int64_t *count) {
    enum { FEWEST_ROWS = 128, CACHES = 8 };
    int cache_bytes;
    TRY(attribute_of(env, cudaDevAttrL2CacheSize, &cache_bytes));
    *count = round_up(int64_t(cache_bytes) * CACHES / row_bytes + 1, FEWEST_ROWS);
    return LOPS_OK;
}

#endif
