#include "cli/output/console.h"

#include "cli/output/format.h"
#include "util/clock.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { NARROWEST_BAR = 5, WIDEST_BAR = 30 };
static const double redraw_seconds = 0.1;
static const char erase_to_end[] = "\033[K";

static struct {
    pthread_mutex_t lock;
    int rank;
    enum progress_style style;
    bool verbose;
    int output_error; /* errno of the first result that was lost */

    bool bar_drawn;
    int64_t total, skipped;
    double started, next_shown;
} console = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The next update brings the bar back. */
static void erase_bar(void)
{
    if (console.bar_drawn) {
        fprintf(stderr, "\r%s", erase_to_end);
        console.bar_drawn = false;
        console.next_shown = 0;
    }
}

static void show_log_message(rondo_log_level level, const char *message, void *user)
{
    if (!console.verbose && (level == RONDO_LOG_DEBUG || console.rank != 0))
        return;
    const char *kind = level == RONDO_LOG_WARNING ? "rondo: warning: " : "";
    pthread_mutex_lock(&console.lock);
    erase_bar();
    if (console.rank == 0)
        fprintf(stderr, "%s%s\n", kind, show_text(message).text);
    else
        fprintf(stderr, "[rank %d] %s%s\n", console.rank, kind, show_text(message).text);
    pthread_mutex_unlock(&console.lock);
}

void console_open(int rank, enum progress_style style, bool verbose)
{
    /* Under mpirun, standard output always looks like a terminal, so it says nothing. */
    const char *terminal = getenv("TERM");
    const bool redraws = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    if (style == PROGRESS_AUTO)
        style = redraws ? PROGRESS_BAR : PROGRESS_LINES;
    console.rank = rank;
    console.style = rank == 0 ? style : PROGRESS_NONE;
    console.verbose = verbose;
    rondo_set_log_callback(show_log_message, NULL);
}

rondo_status console_close(void)
{
    progress_stop();
    if (console.output_error)
        return FAIL(RONDO_ERROR_IO, "cannot write standard output: %s",
                    strerror(console.output_error));
    return RONDO_OK;
}

void print_line(const char *format, ...)
{
    if (console.rank != 0)
        return;
    pthread_mutex_lock(&console.lock);
    erase_bar();
    va_list arguments;
    va_start(arguments, format);
    const bool written = vprintf(format, arguments) >= 0 && puts("") >= 0 && fflush(stdout) == 0;
    va_end(arguments);
    if (!written && !console.output_error)
        console.output_error = errno;
    pthread_mutex_unlock(&console.lock);
}

void print_note(const char *format, ...)
{
    char note[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (console.rank == 0)
        show_log_message(RONDO_LOG_INFO, note, NULL);
}

rondo_status print_json(json_t *result)
{
    char *text = format_json(result, JSON_COMPACT);
    json_decref(result);
    if (!text)
        return FAIL(RONDO_ERROR_IO, "the result cannot be written as JSON");
    print_line("%s", text);
    free(text);
    return RONDO_OK;
}

/* A rank under mpirun cannot see the terminal, so COLUMNS may have to say. */
static int terminal_columns(void)
{
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    const char *variable = getenv("COLUMNS");
    const long columns = variable ? strtol(variable, NULL, 10) : 0;
    return columns > 1 && columns < 10000 ? (int)columns : 80;
}

/* Keeps off the last column: a line that wraps cannot be redrawn. */
static void draw_bar(double fraction, const char *label, const char *tail)
{
    const int columns = terminal_columns() - 1;
    const int room = columns - (int)(strlen(label) + strlen(" [] ") + strlen(tail));
    const int width = room < WIDEST_BAR ? room : WIDEST_BAR;
    char cells[WIDEST_BAR + 1] = "";
    for (int i = 0; i < width; i++)
        cells[i] = i + 1 <= fraction * width ? '#' : '.';
    const struct short_text line = width >= NARROWEST_BAR
                                       ? format_short("%s [%s] %s", label, cells, tail)
                                       : format_short("%s %s", label, tail);
    fprintf(stderr, "\r%.*s%s", columns, line.text, erase_to_end);
    console.bar_drawn = true;
}

static void show_progress(int64_t done, const char *label, const char *detail)
{
    const double now = clock_seconds(), elapsed = now - console.started;
    const double fraction = console.total > 0 ? (double)done / (double)console.total : 0;
    const double timed = (double)(done - console.skipped);
    const struct short_text tail = format_short(
        "%3d%%  %s  %s left", (int)(100 * fraction), detail,
        timed > 0 ? format_duration(elapsed / timed * (double)(console.total - done)).text : "?");
    if (console.style == PROGRESS_BAR) {
        draw_bar(fraction, label, tail.text);
        console.next_shown = now + redraw_seconds;
    } else if (done > 0) {
        fprintf(stderr, "[%s] %s %s\n", format_duration(elapsed).text, label, tail.text);
        /* Often at first, when someone is watching; then a line a minute. */
        console.next_shown = now + fmin(fmax(elapsed / 4, 5), 60);
    }
}

void progress_start(int64_t total)
{
    pthread_mutex_lock(&console.lock);
    console.total = total;
    console.skipped = 0;
    console.started = clock_seconds();
    console.next_shown = 0;
    pthread_mutex_unlock(&console.lock);
}

void progress_skip(int64_t parts)
{
    pthread_mutex_lock(&console.lock);
    console.skipped = parts;
    pthread_mutex_unlock(&console.lock);
}

void progress_update(int64_t done, const char *label, const char *detail_format, ...)
{
    if (console.style == PROGRESS_NONE)
        return;
    pthread_mutex_lock(&console.lock);
    if (clock_seconds() >= console.next_shown) {
        char detail[128];
        va_list arguments;
        va_start(arguments, detail_format);
        vsnprintf(detail, sizeof detail, detail_format, arguments);
        va_end(arguments);
        show_progress(done, label, detail);
    }
    pthread_mutex_unlock(&console.lock);
}

void progress_stop(void)
{
    pthread_mutex_lock(&console.lock);
    erase_bar();
    pthread_mutex_unlock(&console.lock);
}
