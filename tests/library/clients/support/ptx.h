/*
 * The clients' kernels, as PTX text. Every parameter but a struct is 64 bits wide, and times are
 * nanoseconds. tests/sim/kernels.c has a host function for each.
 */
#pragma once

#include <stdint.h>

/*
 * put(delay, to, value)       put_struct({delay, to, value})    copy(delay, to, from)
 * await(time-out, to, flag)   spins until the flag is set, then copies it
 * mix(to, from, count, salt)  one thread for each word
 */
extern const char ptx_common[];
/*
 * More ways to be told where to write.
 * put_unaligned(struct unaligned)   put_last(struct large)
 * put_before(delay, word, value)    put_after(delay, word, value)    write the word's neighbours
 * put_pointer(delay, to, pointer)   put_through(delay, place of a pointer, value)
 */
extern const char ptx_pointers[];
struct __attribute__((packed)) unaligned {
    uint64_t delay, value;
    char tag;
    uint64_t to, unused;
};
struct large {
    uint64_t delay, value, unused[497], to;
};
/* put, under the name that C++ would give it. */
#define MANGLED_PUT "_ZN5tests3putEmPjm"
extern const char ptx_mangled[];
/* say(delay) prints "hello from the device". */
extern const char ptx_printing[];
/* fetch_1d(delay, to, texture, x) and fetch_2d(delay, to, texture, x, y) */
extern const char ptx_textures[];
/* put_managed(delay, value) writes the __managed__ variable managed_word. */
extern const char ptx_managed[];
/* put_deep(index, to, value) needs 16 KiB of local memory, and `table` is a 64 MiB variable. */
extern const char ptx_hungry[];
