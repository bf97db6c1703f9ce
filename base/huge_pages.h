/* Fresh memory costs a fault for each page, which can take longer than the work on it. */
#ifndef BASE_HUGE_PAGES_H
#define BASE_HUGE_PAGES_H

#include <stdint.h>
#include <sys/mman.h>

/* Asks for huge pages under a large block, as NumPy does for its arrays. It is only advice. */
static inline void advise_huge_pages(void *block, uint64_t bytes) {
    const uintptr_t page = 1 << 21, begin = ((uintptr_t)block + page - 1) & -page;
    if (block && bytes >= 2 * page)
        madvise((void *)begin, ((uintptr_t)block + bytes - begin) & -page, MADV_HUGEPAGE);
}

#endif
