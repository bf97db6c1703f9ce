// A thread's share of a row: up to 16 bytes of elements, moved in one access.
#ifndef CUDA_SIMT_PACK_CUH
#define CUDA_SIMT_PACK_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define DEVICE static inline __device__
#ifdef __CUDACC__
# define PRAGMA(text) _Pragma(#text)
# define UNROLL PRAGMA(unroll)
# define UNROLL_BY(count) PRAGMA(unroll count)
#else
# define UNROLL
# define UNROLL_BY(count)
#endif
#define FOR_PACK(k)                                                                                \
    UNROLL                                                                                         \
    for (int k = 0; k < N; k++)

enum { PACK_BYTES = 16 };
template <class T> constexpr int FULL_PACK = PACK_BYTES / sizeof(T);

// The arithmetic type of a storage type.
template <class T> using real_of = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T, int N>
struct alignas(N * sizeof(T) < PACK_BYTES ? N * sizeof(T) : size_t(PACK_BYTES)) pack {
    T at[N];
    __device__ T &operator[](int k) {
        return at[k];
    }
    __device__ const T &operator[](int k) const {
        return at[k];
    }
    __device__ pack &operator+=(const pack &other) {
        FOR_PACK (k)
            at[k] += other[k];
        return *this;
    }
};
template <class T, int N> using reals = pack<real_of<T>, N>;

// The built-in type in which a pack moves. nvcc splits a plain copy of a struct into single
// elements whenever it likes, and leaves only these accesses whole.
template <size_t BYTES>
using word_of =
    std::conditional_t<BYTES >= 16, uint4, std::conditional_t<BYTES == 8, uint2, unsigned>>;

// These move min(n, N) items. A whole pack must be aligned; reading part of one clears the rest.

template <int N, class T> DEVICE pack<T, N> read(const T *from, int64_t n = N) {
    if (n >= N)
        return *reinterpret_cast<const pack<T, N> *>(from);
    pack<T, N> items = {};
    FOR_PACK (k)
        if (k < n)
            items[k] = from[k];
    return items;
}

template <int N, class T> DEVICE void write(T *to, const pack<T, N> &items, int64_t n = N) {
    if (N > 1 && n >= N) {
        using word = word_of<sizeof items>;
        UNROLL
        for (size_t at = 0; at + sizeof(word) <= sizeof items; at += sizeof(word)) {
            word bits;
            memcpy(&bits, reinterpret_cast<const char *>(&items) + at, sizeof bits);
            __stwb(reinterpret_cast<word *>(to) + at / sizeof(word), bits);
        }
    } else {
        FOR_PACK (k)
            if (k < n)
                to[k] = items[k];
    }
}

template <class To, class From, int N> DEVICE pack<To, N> convert(const pack<From, N> &items) {
    pack<To, N> converted;
    FOR_PACK (k)
        converted[k] = To(real_of<From>(items[k]));
    return converted;
}

// Loading widens to the arithmetic type, and storing rounds once.

template <int N, class T> DEVICE reals<T, N> load(const T *from, int64_t n = N) {
    return convert<real_of<T>>(read<N>(from, n));
}

template <int N, class T> DEVICE void store(T *to, const reals<T, N> &values, int64_t n = N) {
    write(to, convert<T>(values), n);
}

// One thread's long sum. Each block of terms is added to a double, so that no chain is long.
template <class R> struct blocked_sum {
    double total = 0;
    R block = 0;
    int n_terms = 0;

    __device__ void operator+=(R term) {
        block += term;
        if (++n_terms == 64)
            *this = {.total = total + block};
    }
    __device__ R value() const {
        return total == 0 ? block : R(total + block);
    }
};

// Whether x replaces the maximum so far. An equal value does not. A NaN does, and is never
// replaced.
template <class R> DEVICE bool beats(R x, R best) {
    return !(x <= best) && !std::isnan(best);
}

template <class R> struct running_max {
    R value;
    int64_t position;

    // In any order: on a tie the lower position wins.
    __device__ running_max merged_with(running_max other) const {
        bool is_tie = !beats(value, other.value) && other.position < position;
        return beats(other.value, value) || is_tie ? other : *this;
    }
};

#endif
