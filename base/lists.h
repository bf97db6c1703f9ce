/* Lists that the linker builds, so that a new op or kernel needs no line in a central table. */
#ifndef BASE_LISTS_H
#define BASE_LISTS_H

/* Declarations and kernels list themselves by putting a pointer in a named section. Being data,
 * that is safe in files built for instructions this CPU lacks. Mach-O allows a name of 16 letters.
 */
#define LIST_IN(list, type, item) LIST_IN_(list, type, item)
#define LIST_IN_(list, type, item)                                                                 \
    static const type *const item##_listed __attribute__((used, section(SECTION_OF(list)))) = &item

/* DECLARE_LIST declares its bounds, __start_LIST and __stop_LIST. Each object format has its own
 * way to find them. */
#if defined(__APPLE__)
# define SECTION_OF(list) "__DATA," #list
# define DECLARE_LIST(list, type)                                                                  \
     extern const type *const __start_##list[] __asm__("section$start$__DATA$" #list);             \
     extern const type *const __stop_##list[] __asm__("section$end$__DATA$" #list)
#elif defined(_WIN32) /* which sorts sections by what follows the $ */
# define SECTION_OF(list) ".rdata$" #list "$2"
# define MARK_SECTION(name, label)                                                                 \
     ".section " name ",\"dr\"\n.balign 8\n.globl " label "\n" label ":\n"
# define DECLARE_LIST(list, type)                                                                  \
     __asm__(MARK_SECTION(".rdata$" #list "$1", "__start_" #list)                                  \
                 MARK_SECTION(".rdata$" #list "$3", "__stop_" #list) ".text");                     \
     extern const type *const __start_##list[], *const __stop_##list[]
#else
# define SECTION_OF(list) #list
# define DECLARE_LIST(list, type)                                                                  \
     extern const type *const __start_##list[] __attribute__((visibility("hidden")));              \
     extern const type *const __stop_##list[] __attribute__((visibility("hidden")))
#endif

#endif
