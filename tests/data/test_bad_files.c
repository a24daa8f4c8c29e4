/* Files that are missing, mistaken, incomplete or damaged. In a folder the bad one comes last, so
 * that under mpirun only the last rank meets it. */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

#include <sys/stat.h>

#define SHAPE 8, HEIGHT, WIDTH, CHANNELS
#define CONTENT(text) text, sizeof(text) - 1

static const struct {
    const char *content;
    int64_t bytes;
    const char *words;
} impostors[] = {
    {CONTENT(""), "empty"},
    {CONTENT("\n<!DOCTYPE html><html>Quota exceeded"), "web page"},
    {CONTENT("404: Not Found"), "failed download"},
    {CONTENT("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
    {CONTENT("\x1f\x8b\x08\0\0\0"), "gunzip"},
    {CONTENT("PK\3\4\0\0"), "zip archive"},
    {CONTENT("\3757zXZ\0"), "unxz"},
    {CONTENT("MATLAB 5.0 MAT-file"), "-v7.3"},
    {CONTENT("\x93NUMPY\1\0"), "cut off"},
    {CONTENT("\0\0\x08\3\0\0\0\0"), "IDX"},
    {CONTENT("\1\2\3\4\5\6"), "unknown kind"},
    {CONTENT("\x89HDF\r\n\x1a\n\0\0"), "cut off"},
};

START_TEST(a_file_is_called_what_it_is)
{
    write_numbered(test_path("impostor%d/a.h5", _i), 0, 5);
    write_bytes(test_path("impostor%d/b.h5", _i), impostors[_i].content, impostors[_i].bytes);
    expect_refusal(options_for(test_path("impostor%d", _i)), "b.h5", impostors[_i].words);
}
END_TEST

START_TEST(missing_input_is_named)
{
    expect_refusal(options_for(test_path("absent.h5:/train")), "absent.h5:", "No such file");
    write_text(test_path("no shards/notes.txt"), "none");
    expect_refusal(options_for(test_path("no shards")), "no shards", "no HDF5 files");
    write_text(test_path("unpacked/cat/1.jpg"), "");
    expect_refusal(options_for(test_path("unpacked")), "unpacked", "rondo pack");
    write_numbered(test_path("empty.h5"), 0, 0);
    expect_refusal(options_for(test_path("empty.h5")), "empty.h5", "no samples");
    write_numbered(test_path("gap/shard-00000-of-00003.h5"), 0, 2);
    write_numbered(test_path("gap/shard-00002-of-00003.h5"), 0, 2);
    expect_refusal(options_for(test_path("gap")), "shard-00001-of-00003.h5", "missing");
    if (is_writer())
        ck_assert_int_eq(mkfifo(test_path("pipe.h5"), 0600), 0);
    expect_refusal(options_for(test_path("pipe.h5")), "pipe.h5", "not a regular file");
}
END_TEST

START_TEST(a_cut_off_shard_is_named)
{
    write_numbered(test_path("cut/a.h5"), 0, 30);
    write_numbered(test_path("cut/b.h5"), 30, 30);
    rondo_dataset *dataset = open_data(test_path("cut"));
    cut_file(test_path("cut/b.h5"), 1);
    expect_refusal(options_for(test_path("cut")), "b.h5", "is cut off");
    expect_read_failure(dataset, "b.h5", "cut off");
}
END_TEST

static const struct {
    struct test_array images;
    const char *words;
} misfits[] = {
    {{"/images", "u1", .dims = {8, WIDTH, HEIGHT, CHANNELS}}, "10x12x3"},
    {{"/images", "u1", .dims = {8, HEIGHT, WIDTH, 1}}, "12x10x1"},
    {{"/images", "f4", .dims = {SHAPE}}, "float32"},
    {{"/images", "u1", .dims = {SHAPE}, .traits = UNWRITTEN}, "never written"},
    {{"/images", "u1", .dims = {SHAPE}, .traits = UNWRITTEN | MATLAB}, "never written"},
    {{"/images", "u1", .dims = {SHAPE}, {2, 6, 5, 3}, GZIP | HALF_WRITTEN}, "8 of its 16 chunks"},
    {{"/images", "u1", .dims = {8, 20000, 20000, 1}, .traits = UNWRITTEN},
     "limit of 134217728 pixels"},
};

START_TEST(a_shard_that_does_not_fit_is_named)
{
    write_numbered(test_path("misfit%d/a.h5", _i), 0, 5);
    const char *path = test_path("misfit%d/b.h5", _i);
    put_array(path, misfits[_i].images);
    put_array(path, (struct test_array){"/labels", "i4", .dims = {8}});
    expect_refusal(options_for(test_path("misfit%d", _i)), "b.h5", misfits[_i].words);
}
END_TEST

static const char *with_labels(const char *path)
{
    put_array(path, (struct test_array){"/labels", "i4", .dims = {8}});
    return path;
}

START_TEST(an_absent_filter_is_named_with_its_package)
{
    H5PLset_loading_state(0); /* in case this machine has it */
    const char *path = with_labels(test_path("blosc.h5"));
    put_array(path, (struct test_array){"/images", "u1", {SHAPE}, {SHAPE}, BLOSC, NULL});
    expect_refusal(options_for(path), "Blosc (32001)", "hdf5-filter-plugin-blosc-serial");
}
END_TEST

START_TEST(gaps_in_virtual_and_linked_data_are_found)
{
    const struct test_array images = {"/images", "u1", .dims = {SHAPE}};
    struct test_array part = {"/part", "u1", .dims = {4, HEIGHT, WIDTH, CHANNELS}};
    put_array(test_path("whole.h5"), part);
    part.traits = UNWRITTEN;
    put_array(test_path("blank.h5"), part);
    put_array(test_path("short.h5"),
              (struct test_array){"/part", "u1", .dims = {3, HEIGHT, WIDTH, CHANNELS}});
    write_numbered(test_path("other.h5"), 0, 4);
    static const char *const faults[][2] = {
        {"gone.h5", "source file gone.h5 is missing"},
        {"blank.h5", "blank.h5:/part was created but never"},
        {"short.h5", "short.h5:/part does not have the shape"},
        {"other.h5", "other.h5 has no /part"},
        {NULL, "part of it has no source"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        const char *path = with_labels(test_path("virtual%d.h5", i));
        put_virtual(path, images, 4, LIST("whole.h5", faults[i][0]));
        expect_refusal(options_for(path), path, faults[i][1]);
    }
    const char *path = with_labels(test_path("virtual at first.h5"));
    put_virtual(path, images, 4, LIST("whole.h5", "whole.h5"));
    rondo_dataset *dataset = open_data(path);
    if (is_writer())
        ck_assert_int_eq(remove(test_path("whole.h5")), 0);
    wait_for_all();
    expect_read_failure(dataset, path, "whole.h5 is missing");

    path = with_labels(test_path("dangling.h5"));
    put_external_link(path, "/images", "gone.h5", "/x");
    expect_refusal(options_for(path), "dangling.h5:/images", "gone.h5:/x");
}
END_TEST

static void damage_last_chunk(const char *path)
{
    if (!is_writer())
        return;
    h5_enter();
    const hid_t file = h5_hold(H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
    haddr_t address = 0;
    hsize_t bytes = 0;
    H5Dget_chunk_info_by_coord(h5_hold(H5Dopen2(file, "/images", H5P_DEFAULT)),
                               (hsize_t[]){4, 0, 0, 0}, &(unsigned){0}, &address, &bytes);
    h5_leave(RONDO_OK);
    const struct bytes content = read_bytes(path);
    content.data[address + bytes / 2] ^= 0x10;
    write_bytes(path, content.data, content.count);
    free(content.data);
}

START_TEST(a_damaged_chunk_is_named)
{
    static const unsigned traits[] = {GZIP, CHECKSUM, SCALE_OFFSET | CHECKSUM};
    const char *path = with_labels(test_path("damaged%d.h5", _i));
    put_array(path, (struct test_array){
                        "/images", "u1", {SHAPE}, {4, HEIGHT, WIDTH, CHANNELS}, traits[_i], NULL});
    damage_last_chunk(path);
    expect_read_failure(open_data(path), path, "damaged in rows 4 to 7");
}
END_TEST

START_TEST(a_pixel_that_is_not_finite_is_named)
{
    double values[8 * 25] = {0};
    values[5 * 25 + 24] = _i ? 1e300 : NAN;
    values[7L * 25] = INFINITY;
    const char *path = with_labels(test_path("nan%d.h5", _i));
    put_array(path, (struct test_array){"/images", _i ? "f8" : "f2", .dims = {8, 5, 5},
                                        .values = values});
    expect_read_failure(open_data(path), path, "row 5: a pixel is NaN");
}
END_TEST

START_TEST(a_later_format_is_refused)
{
    const char *path = test_path("future.h5");
    write_numbered(path, 0, 2);
    put_attribute(path, "/", "rondo_format", 99);
    expect_refusal(options_for(path), "format 99", "upgrade");
}
END_TEST

START_TEST(ranks_must_open_the_same_data)
{
    write_numbered(test_path("rank0.h5"), 0, 2);
    expect_refusal(options_for(test_path("rank%d.h5", rondo_group_rank(test_group()))),
                   "ranks disagree", "rank1.h5");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("bad files");
    TCase *tests = test_case(suite, "bad files");
    tcase_add_loop_test(tests, a_file_is_called_what_it_is, 0, COUNT_OF(impostors));
    tcase_add_test(tests, missing_input_is_named);
    tcase_add_test(tests, a_cut_off_shard_is_named);
    tcase_add_loop_test(tests, a_shard_that_does_not_fit_is_named, 0, COUNT_OF(misfits));
    tcase_add_test(tests, an_absent_filter_is_named_with_its_package);
    tcase_add_test(tests, gaps_in_virtual_and_linked_data_are_found);
    tcase_add_loop_test(tests, a_damaged_chunk_is_named, 0, 3);
    tcase_add_loop_test(tests, a_pixel_that_is_not_finite_is_named, 0, 2);
    tcase_add_test(tests, a_later_format_is_refused);
    if (rondo_group_size(test_group()) > 1)
        tcase_add_test(tests, ranks_must_open_the_same_data);
    return suite;
}
