/* A map from 64-bit keys to 64-bit values, by linear probing. It uses no Python. */
#ifndef SPACY_HASH_MAP_H
#define SPACY_HASH_MAP_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* No value is 0, which marks a free slot. */
typedef struct {
    uint64_t key, value;
} hash_slot;

/* All zeros is an empty one. */
typedef struct {
    hash_slot *slots;
    size_t count, capacity; /* a power of two, and at least twice the count */
} hash_map;

/* The slot that has the key, or would get it. */
static inline hash_slot *slot_of(const hash_map *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = (key * 0x9E3779B97F4A7C15) >> 32 & mask;
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

/* 0 if it lacks the key. */
static inline uint64_t map_get(const hash_map *map, uint64_t key) {
    return map->count ? slot_of(map, key)->value : 0;
}

static inline void map_clear(hash_map *map) {
    free(map->slots);
    *map = (hash_map){0};
}

/* False, with the map as it was, if there is no memory. */
static inline bool map_put(hash_map *map, uint64_t key, uint64_t value) {
    if (2 * map->count >= map->capacity) {
        hash_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
        larger.slots = calloc(larger.capacity, sizeof(hash_slot));
        if (!larger.slots)
            return false;
        for (size_t i = 0; i < map->capacity; i++)
            if (map->slots[i].value)
                *slot_of(&larger, map->slots[i].key) = map->slots[i];
        free(map->slots);
        *map = larger;
    }
    hash_slot *slot = slot_of(map, key);
    map->count += !slot->value;
    *slot = (hash_slot){.key = key, .value = value};
    return true;
}

#endif
