#include "core/os/claim.h"

#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { BEATS_A_LEASE = 10, LOOKS_A_LEASE = 200 };

/* Three lines: "process P on HOST"; the boot id of the kernel that holds its lock, or "unlocked";
 * and a count that keeps rising. */
struct text {
    char text[512];
};

/* Empty if it cannot be read. Opening it afresh is what makes NFS fetch it afresh. */
static struct text read_text(const char *path)
{
    struct text found = {""};
    FILE *file = fopen(path, "re");
    if (file) {
        found.text[fread(found.text, 1, sizeof found.text - 1, file)] = '\0';
        fclose(file);
    }
    return found;
}

/* With its newline. */
static struct text boot_id(void)
{
    return read_text("/proc/sys/kernel/random/boot_id");
}

static bool was_locked_here(const struct text *owner)
{
    const struct text here = boot_id();
    return here.text[0] && strstr(owner->text, here.text);
}

static bool is_ours(const struct claim *claim)
{
    return claim->owner[0] &&
           strncmp(read_text(claim->path).text, claim->owner, strlen(claim->owner)) == 0;
}

static rondo_status refuse(const struct claim *claim)
{
    const struct text owner = read_text(claim->path);
    const char *name = owner.text[0] ? owner.text : "just starting";
    return FAIL(RONDO_ERROR_INPUT,
                "--out %s is in use by a live job (%.*s); wait for it, stop it with SIGUSR1, or "
                "choose another folder",
                claim->folder, (int)strcspn(name, "\n"), name);
}

static rondo_status fail_to_write(const struct claim *claim)
{
    const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return rondo_fail(full ? RONDO_ERROR_IO : RONDO_ERROR_INPUT, "--out %s: cannot write there: %s",
                      claim->folder, strerror(errno));
}

/* Sets *busy if another job has the lock. One that was just killed gets a moment to let go. */
static rondo_status open_and_lock(struct claim *claim, double lease, bool *busy)
{
    claim->descriptor = open(claim->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    claim->open = claim->descriptor >= 0;
    if (!claim->open)
        return fail_to_write(claim);
    for (int look = 0; look < LOOKS_A_LEASE / BEATS_A_LEASE; look++) {
        claim->locked = flock(claim->descriptor, LOCK_EX | LOCK_NB) == 0;
        *busy = !claim->locked && errno == EWOULDBLOCK;
        if (!*busy)
            break;
        clock_sleep(lease / LOOKS_A_LEASE);
    }
    return RONDO_OK;
}

/* A new file leaves behind both the old owner's lock and its descriptor. */
static rondo_status outwait(struct claim *claim, const struct text *owner, double lease)
{
    rondo_log(RONDO_LOG_INFO, "%s was claimed by %.*s; watching for %g s whether that still runs",
              claim->folder, (int)strcspn(owner->text, "\n"), owner->text, lease);
    for (int look = 0; look < LOOKS_A_LEASE; look++) {
        clock_sleep(lease / LOOKS_A_LEASE);
        const struct text now = read_text(claim->path);
        if (!now.text[0]) /* released */
            break;
        if (strcmp(now.text, owner->text) != 0)
            return refuse(claim);
    }
    close(claim->descriptor);
    unlink(claim->path);
    bool busy = false;
    TRY(open_and_lock(claim, lease, &busy));
    return busy ? refuse(claim) : RONDO_OK;
}

static bool write_beat(struct claim *claim)
{
    struct text content;
    const int length = snprintf(content.text, sizeof content.text, "%s%" PRId64 "\n", claim->owner,
                                ++claim->beats);
    return pwrite(claim->descriptor, content.text, (size_t)length, 0) == length &&
           fdatasync(claim->descriptor) == 0;
}

static bool beat(void *claim)
{
    if (is_ours(claim))
        write_beat(claim);
    return true;
}

static rondo_status sign(struct claim *claim)
{
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    snprintf(claim->owner, sizeof claim->owner, "process %d on %s\n%.64s", (int)getpid(), host,
             claim->locked ? boot_id().text : "unlocked\n");
    return ftruncate(claim->descriptor, 0) == 0 && write_beat(claim) ? RONDO_OK
                                                                     : fail_to_write(claim);
}

rondo_status claim_take(const char *folder, double lease, struct claim *claim)
{
    *claim = (struct claim){.folder = folder};
    TRY(format_text(&claim->path, "%s/.claim", folder));
    bool busy = false;
    TRY(open_and_lock(claim, lease, &busy));
    const struct text owner = read_text(claim->path);
    const bool local = was_locked_here(&owner);
    if (busy && local)
        return refuse(claim);
    const bool doubtful = busy || (owner.text[0] && !(local && claim->locked));
    if (doubtful)
        TRY(outwait(claim, &owner, lease));
    TRY(sign(claim));
    if (doubtful || !claim->locked) /* of jobs that came this far together, the last to sign wins */
        clock_sleep(lease / BEATS_A_LEASE);
    return is_ours(claim) ? ticker_start(&claim->heart, lease / BEATS_A_LEASE, beat, claim)
                          : refuse(claim);
}

rondo_status claim_check(const struct claim *claim)
{
    return is_ours(claim) ? RONDO_OK
                          : FAIL(RONDO_ERROR_IO,
                                 "%s was removed, or taken over by another job while this one was "
                                 "frozen, so this one writes no more to it",
                                 claim->folder);
}

void claim_release(struct claim *claim)
{
    ticker_stop(&claim->heart);
    if (claim->open && is_ours(claim))
        unlink(claim->path);
    if (claim->open)
        close(claim->descriptor);
    free(claim->path);
    *claim = (struct claim){0};
}
