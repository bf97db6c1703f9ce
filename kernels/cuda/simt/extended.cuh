// The GPU's side of kernels/shared/range.h. It has no long double, so an extended number is a
// double with an exponent of its own.
#ifndef CUDA_SIMT_EXTENDED_CUH
#define CUDA_SIMT_EXTENDED_CUH

#include "kernels/cuda/simt/pack.cuh"

#define ON_EXTENDED DEVICE
// Inlined, this arithmetic would be most of the module's code and of the time to compile it.
#define OUT_OF_LINE __device__ __attribute__((noinline))
#define RARELY template <class elem, class real = real_of<elem>> static OUT_OF_LINE
#define ON_HOST template <class elem> static
#define FRAME_OF(op) op##_frame<elem>

struct extended {
    double fraction; // from 1/2 to 1 in size, unless it is 0 or not finite
    int exponent;

    extended() = default;
    OUT_OF_LINE extended(double x, int power = 0) {
        enum { LIMIT = 1 << 20 }; // beyond any product of a few doubles, and safe to add
        fraction = std::frexp(x, &exponent);
        exponent = x == 0 ? -LIMIT : std::isfinite(x) ? exponent + power : LIMIT;
        if (exponent > LIMIT || exponent < -LIMIT) {
            fraction *= exponent > 0 ? INFINITY : 0;
            exponent = exponent > 0 ? LIMIT : -LIMIT;
        }
    }
    explicit OUT_OF_LINE operator double() const {
        return std::ldexp(fraction, exponent);
    }
};

DEVICE extended operator-(extended a) {
    a.fraction = -a.fraction;
    return a;
}

inline OUT_OF_LINE extended operator+(extended a, extended b) {
    int top = a.exponent > b.exponent ? a.exponent : b.exponent;
    return {std::ldexp(a.fraction, a.exponent - top) + std::ldexp(b.fraction, b.exponent - top),
            top};
}

DEVICE extended operator-(extended a, extended b) {
    return a + -b;
}

DEVICE extended operator*(extended a, extended b) {
    return {a.fraction * b.fraction, a.exponent + b.exponent};
}

inline OUT_OF_LINE extended operator/(extended a, extended b) {
    return {a.fraction / b.fraction, a.exponent - b.exponent};
}

DEVICE extended &operator+=(extended &a, extended b) {
    return a = a + b;
}

DEVICE bool operator==(extended a, extended b) {
    return a.fraction == b.fraction && a.exponent == b.exponent;
}

DEVICE bool operator<(extended a, extended b) {
    return (a - b).fraction < 0;
}

DEVICE bool operator>(extended a, extended b) {
    return b < a;
}

inline OUT_OF_LINE extended root_of(extended x) {
    return {std::sqrt(x.exponent & 1 ? 2 * x.fraction : x.fraction), x.exponent >> 1};
}

DEVICE extended shifted(extended x, int exponent) {
    return {x.fraction, x.exponent + exponent};
}

DEVICE int binade_of(extended x) {
    return x.exponent - 1;
}

DEVICE bool is_finite(extended x) {
    return std::isfinite(x.fraction);
}

template <class T> DEVICE extended element_at(const T *from, int64_t i) {
    return double(real_of<T>(from[i]));
}

template <class T> DEVICE void set_element(T *to, int64_t i, extended x) {
    to[i] = T(real_of<T>(double(x)));
}

#define set_real set_element // one template serves both

template <class T> DEVICE bool all_finite(const T *from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!std::isfinite(real_of<T>(from[i])))
            return false;
    return true;
}

#endif
