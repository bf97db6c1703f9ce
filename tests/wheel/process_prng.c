/* bcryptprimitives.dll, which Rust's extensions need and Wine 8 lacks. */
#include <stddef.h>

unsigned char SystemFunction036(void *bytes, unsigned long count); /* RtlGenRandom */

__declspec(dllexport) int ProcessPrng(void *bytes, size_t count) {
    return SystemFunction036(bytes, (unsigned long)count);
}
