// The backend's memory on a device, and its copies. base/backend.h says what each does.
#ifndef CUDA_BACKEND_MEMORY_CUH
#define CUDA_BACKEND_MEMORY_CUH

#include "base/backend.h"

void *allocate_on_stream(lops_env *env, size_t bytes);
void release_on_stream(lops_env *env, void *memory);
void *allocate_lasting(lops_env *env, size_t bytes, const void *values);
void release_lasting(lops_env *env, void *memory);
lops_status copy_view(lops_env *env, const strided_view *view, void *contiguous, bool to_view);
lops_status upload(lops_env *env, void *to, const void *from, size_t bytes);

#endif
