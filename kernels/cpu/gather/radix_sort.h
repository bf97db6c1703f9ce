/* Groups rows by the index that they are added to. Each group is then summed by one thread, in
 * the rows' own order, which makes a scatter repeatable and lets it round once. */
#ifndef CPU_GATHER_RADIX_SORT_H
#define CPU_GATHER_RADIX_SORT_H

#include <layerops/plugin.h>

typedef struct {
    const int64_t *targets; /* ascending */
    const int64_t *sources; /* the row that brought each target; ascending within a group */
    int64_t count;
} sorted_indices;

/* True only if no index but -1 comes more than `most` times. It may miss that for a huge count. */
bool repeats_at_most(int64_t most, const int64_t *indices, int64_t count);

/* Sorts indices[n_sources, per_source], each in [-1, n_targets), and drops the -1s. */
lops_status sort_indices(lops_env *env, const int64_t *indices, int64_t n_sources,
                         int64_t per_source, int64_t n_targets, sorted_indices *sorted);

#endif
