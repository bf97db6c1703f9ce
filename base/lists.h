/* Lists that the linker builds, so that a new op or kernel needs no line in a central table. */
#ifndef BASE_LISTS_H
#define BASE_LISTS_H

/* Declarations and kernels list themselves by putting a pointer in a named section, whose bounds
 * the linker supplies. Being data, that is safe in files built for instructions this CPU lacks. */
#define LIST_IN(list, type, item) LIST_IN_(list, type, item)
#define LIST_IN_(list, type, item)                                                                 \
    static const type *const item##_listed __attribute__((used, section(#list))) = &item
#define DECLARE_LIST(list, type)                                                                   \
    extern const type *const __start_##list[] __attribute__((visibility("hidden")));               \
    extern const type *const __stop_##list[] __attribute__((visibility("hidden")))

#endif
