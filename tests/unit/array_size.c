#include "unit.h"

#include "driver/array_size.h"

#define SIZE(levels, ...) array_size(&(CUDA_ARRAY3D_DESCRIPTOR){__VA_ARGS__}, levels)
#define SHAPE(levels, ...) array_shape(&(CUDA_ARRAY3D_DESCRIPTOR){__VA_ARGS__}, levels)

TEST(size_is_elements_times_channels_times_format)
{
    assert_int_equal(SIZE(1, 100, 0, 0, CU_AD_FORMAT_FLOAT, 4, 0), 1600);
    assert_int_equal(SIZE(1, 10, 20, 30, CU_AD_FORMAT_UNSIGNED_INT16, 2, 0), 24000);
    assert_int_equal(SIZE(1, 16, 16, 0, CU_AD_FORMAT_BC1_UNORM, 4, 0), 128);
    assert_int_equal(SIZE(1, 16, 16, 0, CU_AD_FORMAT_NV12, 3, 0), 384);
}

TEST(yuv_formats_have_the_bytes_of_their_sampling)
{
    static const unsigned bytes[] = {512, 1024, 384, 768,  512, 1024, 768, 1536, /* from 0x51 */
                                     384, 768,  512, 1024, 768, 1536};
    for (unsigned i = 0; i < sizeof bytes / sizeof *bytes; i++)
        assert_int_equal(SIZE(1, 16, 16, 0, (CUarray_format)(0x51 + i), 3, 0), bytes[i]);
}

TEST(levels_halve_each_extent_but_not_the_layers)
{
    assert_int_equal(SIZE(99, 4, 4, 4, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0), 64 + 8 + 1);
    assert_int_equal(SIZE(2, 4, 4, 4, CU_AD_FORMAT_UNSIGNED_INT8, 1, CUDA_ARRAY3D_LAYERED),
                     64 + 16);
}

TEST(sparse_array_has_no_memory_of_its_own)
{
    assert_int_equal(SIZE(1, 64, 64, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE), 0);
}

TEST(only_a_mipmapped_arrays_shape_says_so)
{
    assert_false(array_shape_is_mipmapped(SHAPE(0, 9, 9, 9, CU_AD_FORMAT_FLOAT, 4, 15)));
    assert_true(array_shape_is_mipmapped(SHAPE(8, 9, 9, 9, CU_AD_FORMAT_FLOAT, 1, 0)));
}

TEST(array_for_video_or_too_large_for_a_shape_has_none)
{
    assert_int_not_equal(SHAPE(15, 131071, 131071, 4095, CU_AD_FORMAT_FLOAT, 4, 15), 0);
    assert_int_equal(SHAPE(16, 8, 8, 0, CU_AD_FORMAT_FLOAT, 1, 0), 0);
    assert_int_equal(SHAPE(0, 131072, 8, 0, CU_AD_FORMAT_FLOAT, 1, 0), 0);
    assert_int_equal(SHAPE(0, 8, 8, 4096, CU_AD_FORMAT_FLOAT, 1, 0), 0);
    assert_int_equal(SHAPE(0, 8, 8, 0, CU_AD_FORMAT_FLOAT, 0, 0), 0);
    assert_int_equal(SHAPE(0, 8, 8, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE), 0);
    assert_int_equal(SHAPE(0, 8, 8, 0, CU_AD_FORMAT_NV12, 3, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(size_is_elements_times_channels_times_format),
        cmocka_unit_test(yuv_formats_have_the_bytes_of_their_sampling),
        cmocka_unit_test(levels_halve_each_extent_but_not_the_layers),
        cmocka_unit_test(sparse_array_has_no_memory_of_its_own),
        cmocka_unit_test(only_a_mipmapped_arrays_shape_says_so),
        cmocka_unit_test(array_for_video_or_too_large_for_a_shape_has_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
