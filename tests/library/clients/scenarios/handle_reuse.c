/* Arrays and mapped ranges that are given up and made again, so that cupool reuses them. */
#include <stdlib.h>

#include "support/memory.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define SIZE (4 * MIB)

enum { SIDE = 64 };

static const CUmemLocation device_zero = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0};

static CUDA_MEMCPY2D word_into(CUarray array, CUdeviceptr from)
{
    return (CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = from,
                           .srcPitch = 4,
                           .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                           .dstArray = array,
                           .WidthInBytes = 4,
                           .Height = 1};
}

static uint32_t first_word_of(CUarray array)
{
    uint32_t word;
    OK(cuCtxSynchronize());
    OK(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                                   .srcArray = array,
                                   .dstMemoryType = CU_MEMORYTYPE_HOST,
                                   .dstHost = &word,
                                   .dstPitch = 4,
                                   .WidthInBytes = 4,
                                   .Height = 1}));
    return word;
}

SCENARIO(late_copy_to_a_destroyed_array_does_not_land_in_the_next)
{
    gpu_open();
    poke(gpu.word, 1);
    poke(gpu.result, 2);
    for (int round = 0; round < 3; round++) {
        CUarray array = new_array(SIDE);
        CUDA_MEMCPY2D copy = word_into(array, gpu.word);
        PUT(gpu.first, SLOW, gpu.flag, 1);
        OK(cuMemcpy2DAsync(&copy, gpu.first));
        OK(cuArrayDestroy(array));

        array = new_array(SIDE);
        copy = word_into(array, gpu.result);
        OK(cuMemcpy2DAsync(&copy, gpu.second));
        OK(cuStreamSynchronize(gpu.second));
        EQUAL(first_word_of(array), 2);
        OK(cuArrayDestroy(array));
    }
}

/* They all have the same number of bytes. */
SCENARIO(array_is_reused_only_for_its_own_descriptor)
{
    const CUDA_ARRAY3D_DESCRIPTOR all[] = {
        {64, 32, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0},
        {32, 64, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0},
        {64, 32, 0, CU_AD_FORMAT_FLOAT, 1, 0},
        {64, 32, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, 0},
        {64, 32, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST},
        {64, 32, 1, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0},
    };
    gpu_open();
    for (size_t i = 0; i < 2 * LENGTH(all); i++) {
        const CUDA_ARRAY3D_DESCRIPTOR *asked = &all[i % LENGTH(all)];
        CUDA_ARRAY3D_DESCRIPTOR found;
        CUarray array;
        CUmipmappedArray mipmap;
        OK(cuArray3DCreate(&array, asked));
        OK(cuArray3DGetDescriptor(&found, array));
        CHECK(found.Width == asked->Width && found.Height == asked->Height &&
              found.Depth == asked->Depth && found.Format == asked->Format &&
              found.NumChannels == asked->NumChannels && found.Flags == asked->Flags);
        OK(cuArrayDestroy(array));
        OK(cuMipmappedArrayCreate(&mipmap, asked, 1));
        OK(cuMipmappedArrayDestroy(mipmap));
    }
}

SCENARIO(only_a_few_arrays_stay_cached)
{
    CUarray arrays[8];
    gpu_open();
    for (size_t i = 0; i < LENGTH(arrays); i++)
        arrays[i] = new_array(4096);
    for (size_t i = 0; i < LENGTH(arrays); i++)
        OK(cuArrayDestroy(arrays[i]));
}

/* The GPU has no idle moment, so only a destruction can release the other array. */
SCENARIO(overdue_array_goes_back_when_another_is_destroyed)
{
    gpu_open();
    OK(cuArrayDestroy(new_array(4096)));
    for (double end = now_ms() + 15000; !cusim_calls("cuArrayDestroy"); sleep_ms(1)) {
        CHECK(now_ms() < end);
        PUT(gpu.first, SLOW, gpu.word, 1);
        OK(cuArrayDestroy(new_array(SIDE)));
    }
}

struct parts {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
};

static void grant(CUdeviceptr address, size_t size, CUmemAccess_flags flags)
{
    OK(cuMemSetAccess(address, size, &(CUmemAccessDesc){device_zero, flags}, 1));
}

static void map_and_grant(CUdeviceptr address, CUmemGenericAllocationHandle handle)
{
    OK(cuMemMap(address, SIZE, 0, handle, 0));
    grant(address, SIZE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

static struct parts get_parts(bool reserves_first)
{
    struct parts parts;
    if (reserves_first)
        OK(cuMemAddressReserve(&parts.address, SIZE, 0, 0, 0));
    OK(create_physical(&parts.handle, SIZE));
    if (!reserves_first)
        OK(cuMemAddressReserve(&parts.address, SIZE, 2 * MIB, 0, 0));
    return parts;
}

static struct parts build(bool reserves_first)
{
    struct parts parts = get_parts(reserves_first);
    map_and_grant(parts.address, parts.handle);
    return parts;
}

/* Releases the handle before the unmapping, after it, or last. */
static void take_apart(struct parts parts, unsigned release_at)
{
    if (release_at == 0)
        OK(cuMemRelease(parts.handle));
    OK(cuMemUnmap(parts.address, SIZE));
    if (release_at == 1)
        OK(cuMemRelease(parts.handle));
    OK(cuMemAddressFree(parts.address, SIZE));
    if (release_at == 2)
        OK(cuMemRelease(parts.handle));
}

static unsigned long long access_to(CUdeviceptr address)
{
    unsigned long long flags;
    OK(cuMemGetAccess(&flags, &device_zero, address));
    return flags;
}

SCENARIO(mapped_range_is_reused_in_any_usual_order_of_calls)
{
    gpu_open();
    uint64_t last_id = 0;
    for (uint32_t round = 0; round < 12; round++) {
        check_case("round %u", round);
        struct parts parts = build(round % 2);
        poke(parts.address + SIZE - 4, round);
        EQUAL(peek(parts.address + SIZE - 4), round);
        EQUAL(access_to(parts.address), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        check_extent(parts.address, SIZE);
        CHECK(attribute_of(parts.address, CU_POINTER_ATTRIBUTE_BUFFER_ID) != last_id);
        last_id = attribute_of(parts.address, CU_POINTER_ATTRIBUTE_BUFFER_ID);
        take_apart(parts, round % 3);
        check_unallocated(parts.address);
        EQUAL(cuMemsetD8(parts.address, 0, 4), CUDA_ERROR_INVALID_VALUE);
    }
}

SCENARIO(reused_mapped_range_has_no_access_until_that_is_granted)
{
    gpu_open();
    take_apart(build(false), 1);
    struct parts parts = get_parts(false);
    OK(cuMemMap(parts.address, SIZE, 0, parts.handle, 0));
    EQUAL(access_to(parts.address), CU_MEM_ACCESS_FLAGS_PROT_NONE);
    take_apart(parts, 1);
}

SCENARIO(mapped_range_is_reused_only_for_its_own_properties)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = device_zero,
                                      .allocFlags.gpuDirectRDMACapable = 1};
    gpu_open();
    require(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, "there is no RDMA");
    take_apart(build(false), 1);
    struct parts parts;
    OK(cuMemAddressReserve(&parts.address, SIZE, 0, 0, 0));
    OK(cuMemCreate(&parts.handle, SIZE, &properties, 0));
    map_and_grant(parts.address, parts.handle);
    EQUAL(attribute_of(parts.address, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE), 1);
    take_apart(parts, 1);
}

SCENARIO(freed_mapped_range_can_be_reserved_again_by_its_address)
{
    gpu_open();
    CUdeviceptr before, after, again;
    OK(cuMemAddressReserve(&before, 2 * MIB, 0, 0, 0));
    struct parts parts = build(true);
    OK(cuMemAddressReserve(&after, 2 * MIB, 0, 0, 0));
    take_apart(parts, 1);
    OK(cuMemAddressReserve(&again, SIZE, 0, parts.address, 0));
    EQUAL(again, parts.address);
}

static CUdeviceptr freed_address;
static _Atomic bool is_under_way;

static void be_preempted(void)
{
    is_under_way = true;
    sleep_ms(100);
}

static void reserve_the_freed_address(void)
{
    cusim_interrupt("cuMemUnmap", be_preempted);
    OK(cuMemAddressReserve(&(CUdeviceptr){0}, SIZE, 0, freed_address, 0));
    is_under_way = true;
}

SCENARIO(mapped_range_shows_as_free_while_another_thread_undoes_it)
{
    gpu_open();
    size_t before = free_bytes();
    struct parts parts = build(true);
    take_apart(parts, 1);
    freed_address = parts.address;
    pthread_t thread = start_thread(reserve_the_freed_address);
    while (!is_under_way)
        sleep_ms(1);
    EQUAL(free_bytes(), before);
    join_thread(thread);
}

/* A model of what the program holds. Memory carries a stamp, which any view of it must show. */
enum { SLOTS = 4, MEMORIES = 2 * SLOTS };

static struct memory {
    CUmemGenericAllocationHandle handle;
    unsigned handles, views;
    uint32_t stamp;
} memories[MEMORIES];

static struct view {
    CUdeviceptr address;
    struct memory *memory;
} views[SLOTS];

static void change_memory(struct memory *memory)
{
    if (memory->handles) {
        OK(cuMemRelease(memory->handle));
        memory->handles--;
    } else if (!memory->views) {
        *memory = (struct memory){.handles = 1};
        OK(create_physical(&memory->handle, SIZE));
    }
}

static void map_view(struct view *view, struct memory *memory)
{
    static uint32_t stamps;
    map_and_grant(view->address, memory->handle);
    view->memory = memory;
    memory->views++;
    if (!memory->stamp)
        poke(view->address, memory->stamp = ++stamps);
}

static void change_view(struct view *view, struct memory *memory, unsigned dice)
{
    if (!view->address) {
        OK(cuMemAddressReserve(&view->address, SIZE, 0, 0, 0));
    } else if (view->memory && dice == 0) {
        CUmemGenericAllocationHandle handle;
        OK(cuMemRetainAllocationHandle(&handle, (void *)view->address));
        EQUAL(handle, view->memory->handle);
        view->memory->handles++;
    } else if (view->memory && dice == 1) {
        EQUAL(cuMemAddressFree(view->address, SIZE), CUDA_ERROR_INVALID_VALUE);
    } else if (view->memory) {
        OK(cuMemUnmap(view->address, SIZE));
        view->memory->views--;
        view->memory = NULL;
    } else if (memory->handles && dice > 1) {
        map_view(view, memory);
    } else {
        OK(cuMemAddressFree(view->address, SIZE));
        view->address = 0;
    }
}

SCENARIO(any_order_of_calls_on_mapped_ranges_keeps_each_memory_apart)
{
    unsigned seed = 1;
    gpu_open();
    for (int step = 0; step < (on_simulator ? 4000 : 600); step++) {
        check_case("step %d", step);
        struct memory *memory = &memories[rand_r(&seed) % MEMORIES];
        int dice = rand_r(&seed) % 16;
        if (dice == 0)
            take_apart(build(step % 2), step % 3);
        else if (dice < 6)
            change_memory(memory);
        else
            change_view(&views[rand_r(&seed) % SLOTS], memory, (unsigned)rand_r(&seed) % 8);
        for (const struct view *view = views; view < views + SLOTS; view++)
            if (view->memory)
                EQUAL(peek(view->address), view->memory->stamp);
            else if (view->address)
                check_unallocated(view->address);
    }
}

static void churn(void)
{
    for (uint32_t round = 0; round < 200; round++) {
        struct parts parts = build(round % 2);
        uint32_t stamp = (uint32_t)pthread_self() + round;
        CUarray array = new_array(SIDE);
        poke(parts.address, stamp);
        OK(cuArrayDestroy(array));
        EQUAL(peek(parts.address), stamp);
        take_apart(parts, round % 3);
    }
}

SCENARIO(threads_reuse_arrays_and_mapped_ranges_while_they_decay)
{
    gpu_open();
    pthread_t threads[] = {start_thread(churn), start_thread(churn), start_thread(churn)};
    for (size_t i = 0; i < LENGTH(threads); i++)
        join_thread(threads[i]);
}

SCENARIO(cached_mapped_range_is_released_when_its_context_ends)
{
    gpu_open();
    size_t before = free_bytes();
    struct parts kept = build(false);
    poke(kept.address, 5);
    take_apart(build(false), 1);
    OK(cuArrayDestroy(new_array(SIDE)));
    OK(cuDevicePrimaryCtxReset(0));
    gpu_open();
    EQUAL(peek(kept.address), 5);
    take_apart(kept, 1);
    OK(cuArrayDestroy(new_array(SIDE)));
    if (on_simulator)
        AT_LEAST(free_bytes() + MIB * 2, before);
}

SCENARIO(cached_arrays_mapped_ranges_and_managed_blocks_make_room)
{
    gpu_open();
    size_t room = free_bytes();
    for (int round = 0; round < 2; round++) {
        CUdeviceptr managed = managed_block(64 * MIB), mapped = mapped_block(64 * MIB);
        OK(cuMemsetD8(managed, 1, 64 * MIB));
        OK(cuMemFree(managed));
        OK(cuMemUnmap(mapped, 64 * MIB));
        OK(cuMemAddressFree(mapped, 64 * MIB));
        OK(cuArrayDestroy(new_array(4096)));
    }
    OK(cuCtxSynchronize());
    if (on_simulator) /* the real driver keeps some of what managed memory has used */
        AT_LEAST(free_bytes() + 4 * MIB, room);
    device_block(free_bytes() - 32 * MIB);
}

SCENARIO(no_mapped_range_is_reused_after_an_export)
{
    CUipcMemHandle handle;
    gpu_open();
    struct parts parts = build(false);
    OK(cuIpcGetMemHandle(&handle, gpu.word));
    take_apart(parts, 1);
    take_apart(build(false), 1);
}

/* On the bare driver these are not defined. They must not free what the cache holds. */
SCENARIO(second_destroy_of_a_cached_handle_is_refused)
{
    gpu_open();
    CUarray array = new_array(SIDE);
    struct parts parts = build(false);
    OK(cuArrayDestroy(array));
    take_apart(parts, 1);
    EQUAL(cuArrayDestroy(array), CUDA_ERROR_INVALID_HANDLE);
    EQUAL(cuMemRelease(parts.handle), CUDA_ERROR_INVALID_VALUE);
    first_word_of(new_array(SIDE));
    poke(build(false).address, 1);
}

SCENARIO(mapped_ranges_of_growing_size_do_not_pile_up)
{
    gpu_open();
    for (size_t size = 10 * MIB; size <= 68 * MIB; size += 2 * MIB) {
        CUdeviceptr block = mapped_block(size);
        OK(cuMemUnmap(block, size));
        OK(cuMemAddressFree(block, size));
    }
}
