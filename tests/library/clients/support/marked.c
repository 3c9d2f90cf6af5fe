#include "marked.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE = 256 * 1024, SAMPLE = 512, SAMPLES = 16 };

size_t marked_whole_up_to = 8 * MIB;

/* Each piece of a block gets its bytes from another place in this. */
static uint32_t noise[PIECE / sizeof(uint32_t) * 2];

static void make_noise(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < LENGTH(noise); i++)
        noise[i] = state = state * 1664525 + 1013904223;
}

struct piece {
    size_t offset, size;
    const char *bytes;
};

/* False after the last one. */
static bool find_piece(const struct marked *block, size_t index, struct piece *piece)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    OK(pthread_once(&once, make_noise));
    piece->bytes = (char *)noise + ((size_t)block->mark * 7919 + index * 104729) % PIECE;
    if (block->size > marked_whole_up_to) {
        piece->offset = (block->size - SAMPLE) * index / (SAMPLES - 1);
        piece->size = SAMPLE;
        return index < SAMPLES;
    }
    piece->offset = index * PIECE;
    piece->size = block->size - piece->offset < PIECE ? block->size - piece->offset : PIECE;
    return piece->offset < block->size;
}

void mark_again(struct marked *block, CUstream stream)
{
    static atomic_uint last_mark;
    struct piece piece;
    block->mark = atomic_fetch_add_explicit(&last_mark, 1, memory_order_relaxed);
    for (size_t i = 0; find_piece(block, i, &piece); i++)
        OK(cuMemcpyHtoDAsync(block->address + piece.offset, piece.bytes, piece.size, stream));
}

void check_bytes(const struct marked *block, CUstream stream)
{
    struct piece piece;
    char *found = malloc(PIECE);
    CHECK(found);
    for (size_t i = 0; find_piece(block, i, &piece); i++) {
        OK(cuMemcpyDtoHAsync(found, block->address + piece.offset, piece.size, stream));
        OK(cuStreamSynchronize(stream));
        if (memcmp(found, piece.bytes, piece.size) != 0)
            check_failed(__FILE__, __LINE__, "the start of a spoilt piece",
                         (long long)(block->address + piece.offset), (long long)block->address);
    }
    free(found);
}

/* Asking for P2P tokens tells of sharing, which is a test of its own. */
static struct answer ask(const struct marked *block, int attribute)
{
    struct answer answer = {CUDA_ERROR_NOT_PERMITTED, 0};
    if (attribute != CU_POINTER_ATTRIBUTE_P2P_TOKENS)
        answer.result = cuPointerGetAttribute(&answer.value, (CUpointer_attribute)attribute,
                                              block->address + block->size - 1);
    return answer;
}

void check_answers(const struct marked *block)
{
    for (int attribute = 1; attribute <= LAST_ATTRIBUTE; attribute++) {
        struct answer first = block->answers[attribute], now = ask(block, attribute);
        if (now.result != first.result || now.value != first.value)
            check_case("pointer attribute %d", attribute);
        EQUAL(now.result, first.result);
        EQUAL(now.value, first.value);
        if (now.result == CUDA_SUCCESS)
            attribute_of(block->address + block->size - 1, (CUpointer_attribute)attribute);
    }
    check_extent(block->address, block->size);
    EQUAL(cuMemHostGetFlags(&(unsigned){0}, (void *)block->address), CUDA_ERROR_INVALID_VALUE);
}

struct marked mark_block(CUdeviceptr address, size_t size, CUstream stream)
{
    struct marked block = {.address = address, .size = size};
    for (int attribute = 1; attribute <= LAST_ATTRIBUTE; attribute++)
        block.answers[attribute] = ask(&block, attribute);
    mark_again(&block, stream);
    return block;
}

struct marked marked_block(size_t size)
{
    struct marked block = mark_block(device_block(size), size, gpu.second);
    OK(cuStreamSynchronize(gpu.second));
    return block;
}

void check_marked(const struct marked *block, CUstream stream)
{
    check_answers(block);
    check_bytes(block, stream);
}

void free_marked(struct marked *block, CUstream stream)
{
    check_marked(block, stream);
    OK(cuMemFree(block->address));
    block->address = 0;
}
