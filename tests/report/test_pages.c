/* rondo report, and the run folder's page. */
#include "report/history.h"
#include "tests/cli/shell.h"

#include <stdlib.h>
#include <sys/stat.h>

#include <rondo/report.h>

/* With no such component, MPI_Init would fail. */
#define REPORT "OMPI_COMM_WORLD_RANK=0 OMPI_MCA_pml=absent " RONDO "report "
#define RUN TRAIN "--data train --val val.h5 --log-every 1 --epochs 2 "

/* Valid until the next call. Fails if the page needs anything but itself, or shows a NaN. */
static const char *read_page(const char *path)
{
    static char page[1 << 18];
    FILE *file = fopen(path, "rbe");
    ck_assert_msg(file, "there is no %s", path);
    page[fread(page, 1, sizeof page - 1, file)] = '\0';
    fclose(file);
    ck_assert_msg(strstr(page, "</html>"), "%s is cut off, or too long", path);
    static const char picture[] = "src=\"data:image/png;base64,";
    for (char *at = page; (at = strstr(at, picture));) /* which is within the page */
        memset(at, '#', strlen(picture) + strcspn(at + strlen(picture), "\"<>"));
    static const char *const banned[] = {"<script", "src=", "href=", "url(", "nan", "inf%"};
    for (int i = 0; i < COUNT_OF(banned); i++)
        ck_assert_msg(!strstr(page, banned[i]), "%s has %s", path, banned[i]);
    return page;
}

#define ck_shows(page, part) ck_assert_msg(strstr(page, part), "the page lacks %s", part)

static void write_file(const char *path, const char *mode, const char *text)
{
    FILE *file = fopen(path, mode);
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(a_run_has_a_page_at_a_stop_and_at_its_end)
{
    succeeds(shell(RUN "--out run --stop-after 3"));
    ck_shows(read_page("run/report.html"), "<b>stopped</b><small>step 3,");
    succeeds(shell(MPIRUN "-n 2 " RUN "--out run --resume"));
    const char *page = read_page("run/report.html");
    ck_shows(page, "<b>done</b><small>step 10,");
    static const char *const plots[] = {">Loss<", ">Validation accuracy<", ">Learning rate<",
                                        "<figcaption>Images a second<"};
    for (int i = 0; i < COUNT_OF(plots); i++)
        ck_shows(page, plots[i]);
    ck_shows(page, ">F1<");
    ck_shows(page, ">Confusion matrix<");
    ck_shows(page, ">The worst mistakes<");
    ck_shows(page, "<title>compute: ");
    ck_assert_int_eq(occurrences(page, "<title>step 3: "), 3);
    succeeds(shell(REPORT "run/ --out again.html && cmp again.html run/report.html"));
}
END_TEST

START_TEST(a_failed_run_says_why)
{
    check_failure(shell(RUN "--out run --lr 1e30"), 1, "step");
    ck_shows(read_page("run/report.html"), "<p class=\"bad\">run failed: ");
}
END_TEST

START_TEST(a_page_that_cannot_be_written_does_not_fail_the_run)
{
    const struct outcome *outcome = succeeds(shell("mkdir -p run/report.html; " RUN "--out run"));
    ck_assert_int_eq(occurrences(outcome->err, "warning: cannot write run/report.html"), 1);
    ck_assert_str_eq(string_at(read_json("run/status.json"), "state"), "done");
}
END_TEST

START_TEST(a_finished_run_without_checkpoints_says_so)
{
    const double loss = number_at(last_line_json(shell(RUN "--out run --json")), "loss");
    const struct outcome *outcome =
        shell("rm -r run/checkpoints; " RUN "--out run --resume --json");
    ck_assert_double_eq_tol(number_at(last_line_json(outcome), "loss"), loss, 1e-9);
    ck_contains(outcome->err, "already finished");
    check_failure(shell(RUN "--out run --resume --lr 0.5"), 2, "finished with another --lr");
}
END_TEST

START_TEST(runs_are_compared_and_their_text_stays_text)
{
    static const char record[] = "{\"event\":\"step\",\"step\":1,\"loss\":2.5}\n";
    succeeds(shell("mkdir -p 'runs/<script>%%s\"' runs/b runs/other"));
    write_file("runs/<script>%s\"/metrics.jsonl", "w", record);
    write_file("runs/b/metrics.jsonl", "w", record);
    write_file("runs/b/status.json", "w", "{\"state\":\"<script>\",\"reason\":\"<script>\"}");
    write_file("runs/b/config.json", "w", "{\"<script>\":[\"<script>\"],\"model\":\"<script>\"}");
    write_file("runs/b/evaluation.json", "w",
               "{\"format\":1,\"names\":[\"<script>\"],\"confusion\":[[1]],\"scatters\":[{}],"
               "\"mistakes\":[{\"sample\":\"<script>\",\"png\":\"\\\"><script>\"}]}");
    succeeds(shell(REPORT "runs --out both.html && " REPORT "runs/b --out b.html"));
    const char *page = read_page("both.html");
    ck_shows(page, "Training: 2 results");
    ck_shows(page, "</svg>&#60;script&#62;%s&#34;</span>");
    ck_shows(page, "options that differ");
    ck_shows(read_page("b.html"), "<p class=\"faint\">&#60;script&#62; on");
}
END_TEST

START_TEST(a_long_run_stays_small_and_keeps_its_spike)
{
    mkdir("run", 0777);
    FILE *file = fopen("run/metrics.jsonl", "we");
    for (int step = 1; step <= 50000; step++)
        fprintf(file,
                "{\"event\":\"step\",\"step\":%d,\"loss\":%d,\"lr\":0.1,\"images_per_second\":%d,"
                "\"split\":{\"compute\":0.03,\"input\":0.01}}\n",
                step, step == 31337 ? 39 : 1 + step % 2, step % 2 ? 100 : 300);
    fclose(file);
    ck_ok(rondo_report_write((const char *[]){"run"}, 1, "page.html"));
    const char *page = read_page("page.html");
    ck_assert_uint_lt(strlen(page), 60000);
    ck_shows(page, "dy=\"4\">40</text>");
    ck_shows(page, "<b>150</b>"); /* images over time, and not the mean of 100 and 300 */
    ck_shows(page, "input wait: 10 ms, 25%");
}
END_TEST

START_TEST(damaged_lines_are_counted_and_half_a_line_waits_for_its_end)
{
    mkdir("run", 0777);
    write_file("run/metrics.jsonl", "w",
               "{\"event\":\"step\",\"step\":1,\"loss\":3}\r\n\r\n"
               "{\"event\":\"step\",\"step\":2,\"loss\":NaN}\n"
               "{\"event\":\"step\",\"step\":3,\"loss\":null}\n{\"event\":\"step\",\"st");
    ck_contains(succeeds(shell(REPORT "run --out page.html"))->err, "damaged lines");
    ck_shows(read_page("page.html"), "are left out: 1<");

    struct history *history = calloc(1, sizeof *history);
    ck_ok(history_update(history, "run"));
    write_file("run/metrics.jsonl", "a", "ep\":4,\"loss\":2}\n");
    ck_ok(history_update(history, "run"));
    ck_assert_int_eq(history->damaged_lines, 1);
    ck_assert_int_eq(history->curves[MEASURE_LOSS].used, 2);
    ck_assert_double_eq(history->curves[MEASURE_LOSS].last, 2);
    history_free(history);
}
END_TEST

START_TEST(an_all_reduce_is_read_from_the_last_line_of_saved_output)
{
    write_file("sum.txt", "w",
               "a table\r\n{\"kind\":\"allreduce\",\"ranks\":2,\"transport\":\"MPI\",\"sizes\":["
               "{\"bytes\":1024,\"seconds\":2e-6,\"bus_gb_per_second\":0.5},7,"
               "{\"bytes\":4194304,\"seconds\":1e-3,\"bus_gb_per_second\":4.2}]}\r\n");
    ck_assert_int_eq(
        occurrences(succeeds(shell(MPIRUN "-n 2 " RONDO "report sum.txt --out p.html"))->out, "\n"),
        1);
    ck_shows(read_page("p.html"), "<title>message size 4 MiB: 4.2</title>");
}
END_TEST

START_TEST(inference_is_plotted_by_batch_size_and_by_rate)
{
    write_file("device.json", "w",
               "{\"kind\":\"latency\",\"model\":\"<net>\",\"knee\":4,\"points\":[7,"
               "{\"batch\":4,\"images_per_second\":800,\"p95_seconds\":0.00612},"
               "{\"batch\":8,\"images_per_second\":810}]}");
    write_file("server.json", "w",
               "{\"kind\":\"load\",\"points\":[{\"rate\":50,\"answers_per_second\":49},"
               "{\"rate\":90,\"answers_per_second\":0,\"p95_seconds\":null}]}");
    write_file("none.json", "w", "{\"kind\":\"latency\",\"points\":[]}");
    succeeds(shell(RONDO "report device.json server.json none.json --out p.html"));
    const char *page = read_page("p.html");
    ck_shows(page, "a batch of 4, with a p95 of 6.12 ms; &#60;net&#62;");
    ck_shows(page, "batch size 8: 810</title>");
    ck_shows(page, "49 answers/s");
}
END_TEST

START_TEST(bad_input_is_named_and_the_old_page_is_kept)
{
    static const struct {
        const char *text, *arguments, *message;
    } cases[] = {
        {"", "absent", "cannot read absent"},
        {"", "train", "neither train nor a folder in it"},
        {"", "/dev/zero", "plain file"},
        {"", "val.h5", "val.h5 is damaged, or is not JSON"},
        {"{\"kind\":\"scaling\",\"points\":[{", ".", "scaling.json is damaged"},
        {"{\"kind\":\"scaling\",\"points\":3}", ".", "no list \"points\""},
        {"{\"kind\":\"scaling\",\"format\":2}", ".", "newer rondo"},
        {"[]", "scaling.json", "no result that a report can show"},
        {"{\"kind\":\"scaling\",\"points\":[]}", "$(yes . | head -n 65)", "at most 64"},
        {"{\"kind\":\"scaling\",\"points\":[]}", ". --out scaling.json", "not a page"},
        {"{\"kind\":\"scaling\",\"points\":[]}", ". --out absent/p.html", "check its folder"},
    };
    write_file("p.html", "w", "old");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file("scaling.json", "w", cases[i].text);
        check_failure(shell(REPORT "--out p.html %s", cases[i].arguments), 2, cases[i].message);
    }
    ck_assert_str_eq(shell("cat p.html")->out, "old");
    ck_fails(rondo_report_write((const char *[]){NULL}, 1, "p.html"), RONDO_ERROR_INPUT, "NULL");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pages");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, a_run_has_a_page_at_a_stop_and_at_its_end);
    tcase_add_test(tests, a_failed_run_says_why);
    tcase_add_test(tests, a_page_that_cannot_be_written_does_not_fail_the_run);
    tcase_add_test(tests, a_finished_run_without_checkpoints_says_so);
    tcase_add_test(tests, runs_are_compared_and_their_text_stays_text);
    tcase_add_test(tests, a_long_run_stays_small_and_keeps_its_spike);
    tcase_add_test(tests, damaged_lines_are_counted_and_half_a_line_waits_for_its_end);
    tcase_add_test(tests, an_all_reduce_is_read_from_the_last_line_of_saved_output);
    tcase_add_test(tests, inference_is_plotted_by_batch_size_and_by_rate);
    tcase_add_test(tests, bad_input_is_named_and_the_old_page_is_kept);
    return suite;
}
