/* Reading a launcher's command line, and writing it again for fewer hosts. */
#include "cli/commands/launch/launch.h"
#include "cli/job/launch.h"
#include "cli/job/session.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_HOST_FILE = 16 << 20 };

enum meaning { OTHER, RANKS, HOST_LIST, HOST_FILE, NODES, HIDES_LOG, SWITCH, PAIR };

struct option_kind {
    enum meaning meaning;
    const char *names; /* without dashes, each between spaces */
};

/* Of Open MPI 4 and 5, and of Hydra. Any other takes a value, unless an option follows it. */
static const struct option_kind mpirun_options[] = {
    {RANKS, " n np c "},
    {HOST_LIST, " H host hosts hostlist "},
    {HOST_FILE, " f hostfile machinefile "},
    {HIDES_LOG, " merge-stderr-to-stdout errfile errfile-pattern "},
    {PAIR, " mca gmca prtemca pmixmca genv env "},
    {SWITCH, " oversubscribe nooversubscribe allow-run-as-root q quiet v verbose l tag-output "
             "timestamp-output report-bindings display-map use-hwthread-cpus nolocal pernode "
             "prepend-rank genvall envall disable-auto-cleanup "},
    {OTHER, NULL}};

static const struct option_kind srun_options[] = {
    {RANKS, " n ntasks "},
    {NODES, " N nodes w nodelist F nodefile r relative "},
    {HIDES_LOG, " e error o output pty "},
    {SWITCH, " K kill-on-bad-exit k no-kill l label u unbuffered O overcommit s oversubscribe "
             "overlap exact exclusive v verbose Q quiet "},
    {OTHER, NULL}};

struct option {
    enum meaning meaning;
    const char *value;
    int words;
};

static enum meaning meaning_of(const struct job *job, const char *name, size_t length)
{
    const struct short_text spaced = format_short(" %.*s ", (int)length, name);
    const struct option_kind *kind = job->by_srun ? srun_options : mpirun_options;
    while (kind->names && !strstr(kind->names, spaced.text))
        kind++;
    return kind->meaning;
}

/* Forms: -n 4, --ntasks=4, and srun's -n4. */
static struct option option_at(const struct job *job, int index)
{
    const char *word = job->words[index], *name = word + strspn(word, "-");
    const size_t length = job->by_srun && name == word + 1 && *name ? 1 : strcspn(name, "=");
    const enum meaning meaning = meaning_of(job, name, length);
    const char *next = index + 1 < job->count ? job->words[index + 1] : "-";
    if (name[length])
        return (struct option){meaning, name + length + (name[length] == '='), 1};
    if (meaning == SWITCH || *next == '-')
        return (struct option){meaning, "", 1};
    return (struct option){meaning, next, meaning == PAIR ? 3 : 2};
}

rondo_status job_host(struct job *job, const char *name, struct host **host)
{
    for (*host = job->hosts; *host && *host < job->hosts + job->host_count; ++*host) {
        if (strcmp((*host)->name, name) == 0)
            return RONDO_OK;
    }
    TRY(GROW(&job->hosts, job->host_count));
    *host = &job->hosts[job->host_count++];
    snprintf((*host)->name, sizeof(*host)->name, "%.255s", name);
    return RONDO_OK;
}

/* NAME, NAME:SLOTS or NAME slots=SLOTS. A host may have several entries, of one slot by default. */
static rondo_status add_entry(struct job *job, const char *entry, const char *separator)
{
    entry += strspn(entry, " \t");
    const size_t length = strcspn(entry, ": \t\r#");
    if (length == 0)
        return RONDO_OK;
    struct host *host = NULL;
    TRY(job_host(job, format_short("%.*s", (int)length, entry).text, &host));
    const char *slots = strstr(entry, "slots=");
    slots = entry[length] == ':'                     ? entry + length + 1
            : slots && slots < strchrnul(entry, '#') ? slots + strlen("slots=")
                                                     : NULL;
    host->slots += slots ? min64(strtoll(slots, NULL, 10), INT32_MAX) : 1;
    char *joined = NULL;
    TRY(format_text(&joined, "%s%s%s", host->entry ? host->entry : "", host->entry ? separator : "",
                    entry));
    free(host->entry);
    host->entry = joined;
    return RONDO_OK;
}

static rondo_status read_hosts(struct job *job, struct option option)
{
    job->lists_hosts = true;
    job->in_file = option.meaning == HOST_FILE;
    const char *separator = job->in_file ? "\n" : ",";
    char *text = NULL;
    size_t size = 0;
    rondo_status status = job->in_file
                              ? file_read_text(option.value, LARGEST_HOST_FILE, &text, &size)
                              : format_text(&text, "%s", option.value);
    if (status == RONDO_OK && size > LARGEST_HOST_FILE)
        status = REFUSE("%s is too large for a host file", option.value);
    for (char *rest = text; status == RONDO_OK && rest;)
        status = add_entry(job, strsep(&rest, separator), separator);
    free(text);
    return status;
}

static rondo_status read_options(struct job *job)
{
    struct option hosts = {OTHER};
    int list_count = 0;
    for (job->program = 1; job->program < job->count && job->words[job->program][0] == '-';) {
        const struct option option = option_at(job, job->program);
        if (option.meaning == HIDES_LOG)
            return REFUSE("'rondo launch' follows the job by its standard error, which %s would "
                          "send elsewhere; redirect the output of 'rondo launch' in its place",
                          job->words[job->program]);
        if (option.meaning == RANKS)
            job->ranks = min64(strtoll(option.value, NULL, 10), INT32_MAX);
        if (option.meaning == HOST_LIST || option.meaning == HOST_FILE) {
            hosts = option;
            list_count++;
        }
        job->program += option.words;
    }
    /* With several, one selects from another, and only the ranks can tell the outcome. */
    return list_count == 1 ? read_hosts(job, hosts) : RONDO_OK;
}

static void read_timeout(struct job *job)
{
    for (int i = job->program; i < job->count; i++) {
        const char *word = job->words[i];
        if (strncmp(word, "--timeout=", strlen("--timeout=")) == 0)
            job->timeout = strtod(strchr(word, '=') + 1, NULL);
        else if (strcmp(word, "--timeout") == 0 && i + 1 < job->count)
            job->timeout = strtod(job->words[i + 1], NULL);
    }
}

static bool has_word(const struct job *job, const char *word)
{
    for (int i = 0; i < job->count; i++) {
        if (strcmp(job->words[i], word) == 0)
            return true;
    }
    return false;
}

rondo_status job_read(const char *const *words, int count, struct job *job)
{
    *job = (struct job){words, count, .by_srun = program_is_srun(words[0]),
                        .timeout = default_settings.train.timeout};
    const char *name = basename(words[0]);
    if (strcmp(name, "sbatch") == 0)
        return REFUSE("'rondo launch' takes mpirun or srun; use it inside the script for sbatch");
    const struct short_text stem = format_short("%.*s", (int)strcspn(name, "."), name);
    const bool known =
        job->by_srun || is_among(stem.text, FLAGS("mpirun", "mpiexec", "orterun", "prterun"));
    if (known && !has_word(job, ":")) /* several programs have hosts and ranks of their own */
        TRY(read_options(job));
    read_timeout(job);
    return RONDO_OK;
}

void job_close(struct job *job)
{
    for (int64_t i = 0; i < job->host_count; i++)
        free(job->hosts[i].entry);
    free(job->hosts);
}

/* Returns how many. */
static int64_t write_hosts(FILE *out, const struct job *job, const struct host *only,
                           char separator)
{
    int64_t count = 0;
    for (const struct host *host = job->hosts; host < job->hosts + job->host_count; host++) {
        if (host->left_out || (only && host != only))
            continue;
        if (count++ > 0)
            fputc(separator, out);
        fputs(host->entry ? host->entry : host->name, out);
        if (!host->entry && !job->by_srun)
            fprintf(out, ":%" PRId64, host->slots);
    }
    return count;
}

static rondo_status add_placement(FILE *out, const struct job *job, struct placement placement)
{
    if (job->in_file) {
        FILE *file = fopen(placement.path, "we");
        if (!file)
            return FAIL_TO_WRITE(placement.path);
        write_hosts(file, job, placement.only, '\n');
        fputc('\n', file);
        if (fclose(file) != 0)
            return FAIL_TO_WRITE(placement.path);
        add_word(out, "-machinefile"); /* the one name that Open MPI and Hydra share */
        add_word(out, "%s", placement.path);
    } else {
        add_word(out, job->by_srun ? "--nodelist" : "-host");
        const int64_t count = write_hosts(out, job, placement.only, ',');
        fputc('\0', out);
        if (job->by_srun)
            add_word(out, "--nodes=%" PRId64, min64(count, placement.ranks));
    }
    add_word(out, "-n");
    add_word(out, "%" PRId64, placement.ranks);
    return RONDO_OK;
}

static void add_other_options(FILE *out, const struct job *job)
{
    for (int i = 1; i < job->program && i < job->count;) {
        const struct option option = option_at(job, i);
        const bool replaced = option.meaning >= RANKS && option.meaning <= NODES;
        for (const int end = i + option.words; i < end && i < job->count; i++) {
            if (!replaced)
                add_word(out, "%s", job->words[i]);
        }
    }
}

/* A script that hides the word "train" resumes all the same; see supervisor_has_restarted. */
static void add_program(FILE *out, const struct job *job, int first, bool resumes)
{
    for (int i = first; i < job->count; i++) {
        add_word(out, "%s", job->words[i]);
        if (resumes && i > 0 && strcmp(job->words[i], "train") == 0 &&
            strncmp(basename(job->words[i - 1]), "rondo", strlen("rondo")) == 0 &&
            !has_word(job, "--resume"))
            add_word(out, "--resume");
    }
}

rondo_status job_words(const struct job *job, struct placement placement, bool resumes,
                       struct words *words)
{
    *words = (struct words){0};
    FILE *out = open_memstream(&words->text, &words->size);
    if (!out)
        return OUT_OF_MEMORY();
    bool moves = placement.only;
    for (int64_t i = 0; i < job->host_count; i++)
        moves |= job->hosts[i].left_out;
    add_word(out, "%s", job->words[0]);
    if (job->by_srun) /* or the other ranks would outlive a lost one by their timeout */
        add_word(out, "--kill-on-bad-exit");
    const rondo_status status = moves ? add_placement(out, job, placement) : RONDO_OK;
    if (moves)
        add_other_options(out, job);
    add_program(out, job, moves ? job->program : 1, resumes);
    return fclose(out) == 0 ? status : OUT_OF_MEMORY();
}
