#include "driver/quirks.h"

#include "linker/objects.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool quirk_is_cudnn_error_word(const struct call *call, uint64_t size)
{
    elf_object *caller = size == sizeof(uint32_t) ? elf_object_at(call->caller) : NULL;
    return caller && strstr(caller->l_name, "libcudnn_graph.so.9");
}

#define NCCL "libnccl.so"

bool quirk_is_nccls_own(const struct call *call)
{
    elf_object *caller = call->id == CALL_cuMemHostAlloc ? elf_object_at(call->caller) : NULL;
    return caller && strstr(caller->l_name, NCCL);
}

bool quirk_is_runtimes_table(const CUuuid *table)
{
    static const char *const prefixes[] = {
        "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a", "\xa0\x94\x79\x8c\x2e\x74\x2e\x74",
        "\x42\xd8\x5a\x81\x23\xf6\xcb\x47", "\xc6\x93\x33\x6e\x11\x21\xdf\x11",
        "\x26\x3e\x88\x60\x7c\xd2\x61\x43", "\xd4\x08\x20\x55\xbd\xe6\x70\x4b",
        "\xf8\xcf\xf9\x51\x21\x46\x8b\x4e", NULL};
    for (const char *const *prefix = prefixes; table && *prefix; prefix++)
        if (!memcmp(table->bytes, *prefix, 8))
            return true;
    return false;
}

struct search {
    const char *const *names, *found;
};

static int find_library(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct search *search = argument;
    (void)size;
    for (const char *const *name = search->names; *name && !search->found; name++)
        if (strstr(object->dlpi_name, *name))
            search->found = *name;
    return search->found != NULL;
}

static const char *loaded_among(const char *const *names)
{
    struct search search = {.names = names};
    ASSERT_UNLOCKED();
    objects_walk(find_library, &search);
    return search.found;
}

const char *quirk_video_library(void)
{
    return loaded_among((const char *[]){"libnvcuvid.so", "libnvidia-encode.so",
                                         "libnvidia-opticalflow.so", "libnvidia-fbc.so", NULL});
}

/* The places where ibverbs looks. */
static bool may_have_rdma_adapter(void)
{
    int saved = errno;
    bool may_have = getenv("SYSFS_PATH") || !access("/dev/infiniband", F_OK) ||
                    !access("/sys/class/infiniband_verbs", F_OK);
    errno = saved;
    return may_have;
}

/* Without ".so", since a wheel's copy has a hash in its name. NCCL opens ibverbs on any host. */
const char *quirk_network_library(void)
{
    const char *name =
        loaded_among((const char *[]){"libucm", "libucs", "libuct", "libucp", "libgdrapi", NULL});
    if (name || !(name = loaded_among((const char *[]){"libibverbs", NULL})))
        return name;
    bool has_other_adapters = loaded_among((const char *[]){"libfabric", "libcxi", NULL});
    bool is_idle = loaded_among((const char *[]){NCCL, NULL}) && !may_have_rdma_adapter();
    return is_idle && !has_other_adapters ? NULL : name;
}

const char *quirk_watching_library(void)
{
    const char *name = loaded_among((const char *[]){"libnvoptix", NULL});
    return name ? name : quirk_video_library();
}

bool quirk_patches_the_driver(elf_object *object)
{
    return strstr(object->l_name, "libucm");
}

/* A locality domain, from CUDA 13.5, has its device in the id's first byte. */
int quirk_device_of(const CUmemLocation *location)
{
    enum { LOCALITY_DOMAIN = 6 };
    if ((int)location->type == LOCALITY_DOMAIN)
        return location->id & UINT8_MAX;
    return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : -1;
}

bool quirk_has_one_address(uint64_t host_address)
{
    CUdeviceptr on_device;
    return DRIVER(cuMemHostGetDevicePointer_v2)(&on_device, (void *)host_address, 0) ||
           on_device == host_address;
}
