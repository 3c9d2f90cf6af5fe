#include "hooks/unknown_versions.h"

#include <string.h>

/* Without one it is a 32-bit call, which no context of today accepts, or none of the driver's. */
static bool has_drivers_suffix(const char *symbol)
{
    const char *rest = strchr(symbol, '_');
    if (!rest)
        return false;
    size_t digits = rest[1] == 'v' ? strspn(rest + 2, "0123456789") : 0;
    if (digits)
        rest += 2 + digits;
    return !*rest || !strcmp(rest, "_ptsz") || !strcmp(rest, "_ptds");
}

bool unknown_versions_include(const char *symbol)
{
    return has_drivers_suffix(symbol) && driver_hooked_named(symbol) == CALLS &&
           driver_next_version_of(symbol, 0) != CALLS;
}

static const struct {
    hook *instead;
    bool must_not_meet_split_blocks;
    hook *known[24];
} rows[] = {
    {hook_need_memory, false, {hook_need_memory, hook_total_memory, hook_pool_get_attribute}},
    {hook_stream_create, false, {hook_stream_create}},
    {hook_take_memory, false, {hook_take_memory}},
    {hook_reveal, false, {hook_reveal, hook_await_stream, hook_synchronize, hook_memory_info}},
    {hook_set_limit, false, {hook_set_limit}},
    {hook_unload, false, {hook_unload}},
    {hook_submit, false, {hook_submit, hook_submit_order, hook_copy_with_host}},
    {hook_managed_batch,
     false,
     {hook_managed_batch, hook_advise, hook_attach, hook_prefetch, hook_range_attribute,
      hook_range_attributes}},
    {hook_submit_fence, false, {hook_submit_fence}},
    {hook_submit_batch,
     false,
     {hook_submit_batch, hook_submit_callback, hook_submit_graph, hook_launch,
      hook_launch_configured, hook_launch_cooperative, hook_launch_unseen, hook_copy, hook_upload,
      hook_upload_async, hook_touch, hook_touch_on_stream, hook_copy_2d, hook_copy_2d_async,
      hook_copy_3d, hook_copy_3d_async, hook_copy_batch, hook_memory_operation,
      hook_memory_operations}},

    /* What these make gets no record, and the host or another context may see it. */
    {hook_share, false, {hook_share,           hook_alloc,          hook_alloc_pitch,
                         hook_host_alloc,      hook_alloc_host,     hook_alloc_async,
                         hook_alloc_from_pool, hook_register,       hook_array_create,
                         hook_array_3d_create, hook_mipmap_create,  hook_mem_create,
                         hook_address_reserve, hook_mem_get_access, hook_context_create,
                         hook_context_flags,   hook_primary_flags,  hook_texture_create,
                         hook_texture_bind,    hook_pool_create,    hook_pool_lookup}},
    {hook_bind, false, {hook_bind, hook_share_handle, hook_mem_get_properties}},

    /* These would answer for a slab, which is right if that is exactly the block. */
    {hook_share,
     true,
     {hook_address_range, hook_get_attribute, hook_get_attributes, hook_set_attribute,
      hook_host_query, hook_device_pointer, hook_ipc_export, hook_range_export}},
};

struct treatment unknown_versions_treatment(hook *known)
{
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++)
        for (size_t i = 0; i < sizeof rows->known / sizeof *rows->known; i++)
            if (rows[row].known[i] == known)
                return (struct treatment){rows[row].instead, rows[row].must_not_meet_split_blocks};
    return (struct treatment){0};
}
