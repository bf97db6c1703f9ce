/* Calls over MPI, from the optional library layerops_mpi. */
#ifndef LAYEROPS_MPI_H
#define LAYEROPS_MPI_H

#include <layerops/layerops.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

LOPS_API bool lops_mpi_all_reduce(void *communicator, double *values, int32_t count,
                                  lops_reduction reduction);
LOPS_API bool lops_mpi_all_gather(void *communicator, const void *mine, void *all, int32_t bytes);

/* For a context's `collectives`. They point to the communicator, which must outlive them. */
static inline lops_collectives lops_mpi_collectives(MPI_Comm *communicator) {
    lops_collectives group = {sizeof group,        0,    0, communicator, lops_mpi_all_reduce,
                              lops_mpi_all_gather, NULL, 0};
    MPI_Comm_rank(*communicator, &group.process);
    MPI_Comm_size(*communicator, &group.n_processes);
    return group;
}

#ifdef __cplusplus
}
#endif
#endif
