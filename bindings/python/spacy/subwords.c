/* Hashes a word and its character n-grams, as floret's vectors need (after Bojanowski et al.,
 * "Enriching Word Vectors with Subword Information", 2017). Trained tables fix the function: it is
 * the 128-bit MurmurHash3 for 64-bit machines, of the UTF-8 bytes. */
#include "kernels/shared/murmur.h"
#include "native.h"

static uint64_t little_endian(const char *bytes, Py_ssize_t count) {
    uint64_t word = 0;
    for (Py_ssize_t i = 0; i < count && i < 8; i++)
        word |= (uint64_t)(unsigned char)bytes[i] << 8 * i;
    return word;
}

static void hash_bytes(const char *bytes, Py_ssize_t size, uint32_t seed, uint32_t keys[4]) {
    uint64_t low = seed, high = seed;
    for (Py_ssize_t left = size;; left -= 16, bytes += 16) {
        low ^= scramble_low(little_endian(bytes, left));
        uint64_t upper = left > 8 ? scramble_high(little_endian(bytes + 8, left - 8)) : 0;
        if (left < 16) {
            finish_murmur(low, high ^ upper, size, keys);
            return;
        }
        low = (rotated(low, 27) + high) * 5 + 0x52DCE729;
        high = (rotated(high ^ upper, 31) + low) * 5 + 0x38495AB5;
    }
}

/* The start of the character after the one at `at`. */
static const char *next_character(const char *at) {
    do
        at++;
    while ((*at & 0xC0) == 0x80);
    return at;
}

/* (words, least, most, seed) → four 32-bit keys for each word and for each of its n-grams, with n
 * from `least` to `most`. */
PyObject *subword_hashes(PyObject *module, PyObject *args) {
    PyObject *words;
    unsigned least, most, seed;
    if (!PyArg_ParseTuple(args, "O!III", &PyList_Type, &words, &least, &most, &seed))
        return NULL;
    Py_ssize_t n_words = PyList_Size(words), count = n_words;
    for (Py_ssize_t i = 0; i < n_words; i++) {
        Py_ssize_t length = PyUnicode_GetLength(PyList_GetItem(words, i));
        if (length < 0)
            return NULL;
        for (Py_ssize_t n = least; n <= most && n <= length; n++)
            count += length - n + 1;
    }
    PyObject *result = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(uint32_t[4]));
    uint32_t (*keys)[4] = result ? (void *)PyBytes_AsString(result) : NULL;
    for (Py_ssize_t i = 0, size; result && i < n_words; i++) {
        PyObject *word = PyList_GetItem(words, i);
        const char *text = PyUnicode_AsUTF8AndSize(word, &size);
        if (!text) {
            Py_DECREF(result);
            return NULL;
        }
        hash_bytes(text, size, seed, *keys++);
        for (Py_ssize_t n = least, length = PyUnicode_GetLength(word); n <= most && n <= length;
             n++) {
            const char *start = text, *end = text;
            for (Py_ssize_t k = 0; k < n; k++)
                end = next_character(end);
            for (;; start = next_character(start), end = next_character(end)) {
                hash_bytes(start, end - start, seed, *keys++);
                if (end == text + size)
                    break;
            }
        }
    }
    return result;
}
