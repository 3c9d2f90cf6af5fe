/* Large pinned blocks, which must not show that cupool has pinned them in its own way. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/bytes.h"
#include "support/marked.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define SIZE (8 * MIB)

static bool is_the_same_in_each_run(int attribute)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return false;
    default:
        return true;
    }
}

/* The runner holds what this prints to the bare driver's. */
static void print_answers(char *block)
{
    unsigned flags;
    CUdeviceptr address = address_of(block), on_device;
    int file;
    OK(cuMemHostGetFlags(&flags, block + 5 * MIB));
    OK(cuMemHostGetDevicePointer(&on_device, block, 0));
    printf("flags %u, one address %d, attributes", flags, on_device == address);
    for (int attribute = 1; attribute <= LAST_ATTRIBUTE; attribute++) {
        uint64_t value = 0;
        if (!is_the_same_in_each_run(attribute))
            continue;
        CUresult result = cuPointerGetAttribute(&value, attribute, address);
        printf(" %d:%llx", result, value == address ? 0xadd : (unsigned long long)value);
    }
    printf("\nIPC %d\n", cuIpcGetMemHandle(&(CUipcMemHandle){0}, address));
    printf("dma-buf %d\n", cuMemGetHandleForAddressRange(&file, address, SIZE,
                                                         CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
    printf("sync %d\n",
           cuPointerSetAttribute(&(int){0}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
}

SCENARIO(large_pinned_blocks_answer_as_the_drivers_do)
{
    void *block;
    gpu_open();
    for (unsigned flags = 0; flags <= CU_MEMHOSTALLOC_WRITECOMBINED; flags++)
        print_answers((char *)pinned_block(SIZE, flags));
    OK(cuMemAllocHost(&block, SIZE));
    print_answers(block);
    check_extent(address_of(block), SIZE);
    EQUAL(attribute_of(address_of(block), CU_POINTER_ATTRIBUTE_CONTEXT), (uintptr_t)gpu.context);
}

SCENARIO(large_pinned_block_is_not_taken_for_registered_memory)
{
    gpu_open();
    uint32_t *block = pinned_block(SIZE, 0);
    EQUAL(cuMemHostUnregister(block), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemHostRegister(block, SIZE, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemHostRegister(block + MIB, MIB, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFree(address_of(block)), CUDA_ERROR_INVALID_VALUE);
    PUT(gpu.first, SLOW, address_of(block), 7);
    OK(cuCtxSynchronize());
    EQUAL(*block, 7);
    OK(cuMemFreeHost(block));
}

static bool is_in_a_shared_mapping(const void *address)
{
    char line[4096], rights[5];
    unsigned long start, end;
    bool is_shared = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%lx-%lx %4s", &start, &end, rights) == 3 &&
            start <= address_of(address) && address_of(address) < end)
            is_shared = rights[3] == 's';
    OK(fclose(maps));
    return is_shared;
}

SCENARIO(forked_child_shares_a_large_pinned_block)
{
    int status;
    gpu_open();
    uint32_t *block = pinned_block(SIZE, 0);
    *block = 1;
    pid_t child = fork();
    if (!child) {
        *block += 1;
        _exit(0);
    }
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
    COPY(gpu.first, AT_ONCE, gpu.word, address_of(block));
    EQUAL(peek(gpu.word), 2);
}

/* With no cache, the free releases the slab. */
SCENARIO(pages_of_a_large_pinned_block_go_with_its_free_or_its_context)
{
    gpu_open();
    uint32_t *freed = pinned_block(SIZE, 0), *left = pinned_block(SIZE, 0);
    CHECK(is_in_a_shared_mapping(freed) && is_in_a_shared_mapping(left));
    OK(cuMemFreeHost(freed));
    CHECK(!is_in_a_shared_mapping(freed));
    OK(cuDevicePrimaryCtxReset(0));
    CHECK(!is_in_a_shared_mapping(left));
    while (threads_named("cupool-copy"))
        sleep_ms(10);
    gpu_open();
    OK(cuMemFreeHost(pinned_block(SIZE, 0)));
}

SCENARIO(driver_allocates_a_large_pinned_block)
{
    gpu_open();
    pinned_block(SIZE, scenario_argument);
    EQUAL(cusim_calls("cuMemHostRegister"), 0);
}
