#include <layerops/mpi.h>

bool lops_mpi_all_reduce(void *communicator, double *values, int32_t count,
                         lops_reduction reduction) {
    return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE,
                         reduction == LOPS_SUM ? MPI_SUM : MPI_MAX,
                         *(MPI_Comm *)communicator) == MPI_SUCCESS;
}

bool lops_mpi_all_gather(void *communicator, const void *mine, void *all, int32_t bytes) {
    return MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, *(MPI_Comm *)communicator) ==
           MPI_SUCCESS;
}
