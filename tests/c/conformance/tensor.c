#include "tests/c/conformance/tensor.h"

#include "tests/c/memory.h"

#include <stdlib.h>
#include <string.h>

enum { PATTERN = 0xFF };

/* ---- The floating types, by arithmetic rather than by the library's bit tricks ---- */

static const struct {
    int fraction_bits, bias;
} formats[] = {[LOPS_FLOAT32] = {.fraction_bits = 23, .bias = 127},
               [LOPS_FLOAT64] = {.fraction_bits = 52, .bias = 1023},
               [LOPS_FLOAT16] = {.fraction_bits = 10, .bias = 15},
               [LOPS_BFLOAT16] = {.fraction_bits = 7, .bias = 127}};

double epsilon_of(lops_dtype dtype) {
    return ldexp(1, -formats[dtype].fraction_bits);
}

double arithmetic_epsilon_of(lops_dtype dtype) {
    return epsilon_of(dtype == LOPS_FLOAT64 ? dtype : LOPS_FLOAT32);
}

double least_normal_of(lops_dtype dtype) {
    return ldexp(1, 1 - formats[dtype].bias);
}

static int exponent_of(lops_dtype dtype, double x) {
    return ilogb(fmax(fabs(x), least_normal_of(dtype)));
}

double round_to(lops_dtype dtype, double x) {
    if (!isfinite(x) || dtype == LOPS_FLOAT64)
        return x;
    double step = ldexp(epsilon_of(dtype), exponent_of(dtype, x)),
           rounded = nearbyint(x / step) * step;
    return fabs(rounded) < ldexp(2, formats[dtype].bias) ? rounded : x * INFINITY;
}

static uint16_t encode(lops_dtype dtype, double x) {
    int bits = formats[dtype].fraction_bits, bias = formats[dtype].bias,
        sign = signbit(x) ? 0x8000 : 0;
    if (!isfinite(x))
        return (uint16_t)(sign | (2 * bias + 1) << bits | (isnan(x) ? 1 : 0));
    int exponent = exponent_of(dtype, x);
    return (uint16_t)(sign |
                      (((exponent + bias - 1) << bits) + (int)ldexp(fabs(x), bits - exponent)));
}

static double decode(lops_dtype dtype, uint16_t code) {
    int bits = formats[dtype].fraction_bits, bias = formats[dtype].bias;
    int exponent = (code & 0x7FFF) >> bits, fraction = code & ((1 << bits) - 1);
    double size = exponent ? ldexp((1 << bits) + fraction, exponent - bias - bits)
                           : ldexp(fraction, 1 - bias - bits);
    if (exponent == 2 * bias + 1)
        size = fraction ? NAN : INFINITY;
    return code & 0x8000 ? -size : size;
}

/* ---- Elements ---- */

typedef union {
    float f32;
    double f64;
    uint16_t half;
    int32_t i32;
    int64_t i64;
} element;

static char *address_of(const tensor *x, int64_t i) {
    int64_t offset = x->dl.strides ? 0 : i;
    for (int axis = x->dl.ndim - 1; x->dl.strides && axis >= 0; i /= x->dims[axis--])
        offset += i % x->dims[axis] * x->strides[axis];
    return (char *)x->dl.data + x->dl.byte_offset + offset * dtype_bytes(x->dtype);
}

double read_element(const tensor *x, int64_t i) {
    element e = {0};
    memcpy(&e, address_of(x, i), dtype_bytes(x->dtype));
    if (x->dtype >= LOPS_INT32)
        return dtype_bytes(x->dtype) == 4 ? e.i32 : (double)e.i64;
    return x->dtype == LOPS_FLOAT32   ? e.f32
           : x->dtype == LOPS_FLOAT64 ? e.f64
                                      : decode(x->dtype, e.half);
}

void write_element(tensor *x, int64_t i, double value) {
    element e = {.f64 = value};
    if (x->dtype >= LOPS_INT32)
        e = dtype_bytes(x->dtype) == 4 ? (element){.i32 = (int32_t)value}
                                       : (element){.i64 = (int64_t)value};
    else if (x->dtype != LOPS_FLOAT64)
        e = x->dtype == LOPS_FLOAT32 ? (element){.f32 = (float)value}
                                     : (element){.half = encode(x->dtype, value)};
    memcpy(address_of(x, i), &e, dtype_bytes(x->dtype));
}

void write_tensor(tensor *x, const array *a) {
    EACH (i, x->count)
        write_element(x, i, a->exponent ? ldexp(a->values[i], a->exponent) : a->values[i]);
}

/* ---- Memory ---- */

/* Mappings are kept by size, each holding the address of the next: new pages cost more than the ops
 * do. */
static char *spare_mappings[64];

static char *take_mapping(size_t bytes) {
    char **spare = &spare_mappings[__builtin_ctzll(bytes)], *memory = *spare;
    if (memory) {
        memcpy(spare, memory, sizeof *spare);
        return memory;
    }
    return map_between_guards(bytes);
}

/* Sets the strides, and returns the elements spanned and where the first one lies among them. */
static int64_t scramble(tensor *x, int64_t *first) {
    int64_t span = 1;
    bool is_transposed = random_below(2);
    EACH (i, x->dl.ndim) {
        int64_t axis = is_transposed ? i : x->dl.ndim - 1 - i, sign = random_below(4) ? 1 : -1;
        span += random_below(4) == 0;
        x->strides[axis] = x->dims[axis] == 1 ? random_below(99) : sign * span;
        *first += sign < 0 && x->count ? span * (x->dims[axis] - 1) : 0;
        span *= x->dims[axis];
    }
    x->dl.strides = x->strides;
    return x->count ? span : 0;
}

void make_tensor(tensor *x, const array *like, lops_dtype dtype, placement where) {
    *x = (tensor){.dl = {.data = NULL,
                         .device = {.device_type = kDLCPU, .device_id = 0},
                         .ndim = like->ndim,
                         .dtype = lops_dlpack_dtype(dtype),
                         .shape = x->dims},
                  .dtype = dtype,
                  .count = like->count};
    memcpy(x->dims, like->dims, sizeof x->dims);
    int64_t first = 0, item = dtype_bytes(dtype);
    size_t used = item * (where == SCRAMBLED ? scramble(x, &first) : x->count), page = page_bytes();
    size_t misalignment = where == SCRAMBLED && random_below(3) == 0;
    for (x->bytes = page; x->bytes <= used;)
        x->bytes *= 2;
    x->memory = take_mapping(x->bytes);
    memset(x->memory, PATTERN, x->bytes);
    x->dl.data = where == SCRAMBLED && x->count == 0 ? NULL : x->memory;
    x->dl.byte_offset = where == BEFORE_GUARD ? x->bytes - used : first * item + misalignment;
}

void freeze_tensor(tensor *x) {
    set_writable(x->memory, x->bytes, false);
}

bool is_untouched(const tensor *x) {
    return (unsigned char)x->memory[0] == PATTERN &&
           memcmp(x->memory, x->memory + 1, x->bytes - 1) == 0;
}

bool gaps_are_untouched(tensor *x) {
    EACH (i, x->count)
        memset(address_of(x, i), PATTERN, dtype_bytes(x->dtype));
    return is_untouched(x);
}

void free_tensor(tensor *x) {
    if (!x->memory)
        return;
    char **spare = &spare_mappings[__builtin_ctzll(x->bytes)];
    set_writable(x->memory, x->bytes, true);
    memcpy(x->memory, spare, sizeof *spare);
    *spare = x->memory;
}
