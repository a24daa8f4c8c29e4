#include "core/os/lease.h"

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

enum { BEATS_A_LEASE = 10, POLLS_A_LEASE = 200 };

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

static bool is_ours(const struct lease *lease)
{
    return lease->owner[0] &&
           strncmp(read_text(lease->path).text, lease->owner, strlen(lease->owner)) == 0;
}

static rondo_status refuse(const struct lease *lease)
{
    const struct text owner = read_text(lease->path);
    const char *name = owner.text[0] ? owner.text : "just starting";
    return REFUSE("--out %s is in use by a live job (%.*s); wait for it, stop it with SIGUSR1, or "
                  "choose another folder",
                  lease->folder, (int)strcspn(name, "\n"), name);
}

static rondo_status fail_to_write(const struct lease *lease)
{
    const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return rondo_fail(full ? RONDO_ERROR_IO : RONDO_ERROR_INPUT, "--out %s: cannot write there: %s",
                      lease->folder, strerror(errno));
}

/* Sets *busy if another job has the lock. One that was just killed gets a moment to let go. */
static rondo_status open_and_lock(struct lease *lease, double lease_seconds, bool *busy)
{
    lease->descriptor = open(lease->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    lease->open = lease->descriptor >= 0;
    if (!lease->open)
        return fail_to_write(lease);
    for (int poll = 0; poll < POLLS_A_LEASE / BEATS_A_LEASE; poll++) {
        lease->locked = flock(lease->descriptor, LOCK_EX | LOCK_NB) == 0;
        *busy = !lease->locked && errno == EWOULDBLOCK;
        if (!*busy)
            break;
        clock_sleep(lease_seconds / POLLS_A_LEASE);
    }
    return RONDO_OK;
}

/* A new file leaves behind both the old owner's lock and its descriptor. */
static rondo_status outwait(struct lease *lease, const struct text *owner, double lease_seconds)
{
    rondo_log(RONDO_LOG_INFO, "%s was claimed by %.*s; watching for %g s whether that still runs",
              lease->folder, (int)strcspn(owner->text, "\n"), owner->text, lease_seconds);
    for (int poll = 0; poll < POLLS_A_LEASE; poll++) {
        clock_sleep(lease_seconds / POLLS_A_LEASE);
        const struct text now = read_text(lease->path);
        if (!now.text[0]) /* released */
            break;
        if (strcmp(now.text, owner->text) != 0)
            return refuse(lease);
    }
    close(lease->descriptor);
    unlink(lease->path);
    bool busy = false;
    TRY(open_and_lock(lease, lease_seconds, &busy));
    return busy ? refuse(lease) : RONDO_OK;
}

static bool write_beat(struct lease *lease)
{
    struct text content;
    const int length = snprintf(content.text, sizeof content.text, "%s%" PRId64 "\n", lease->owner,
                                ++lease->beats);
    return pwrite(lease->descriptor, content.text, (size_t)length, 0) == length &&
           fdatasync(lease->descriptor) == 0;
}

static bool beat(void *lease)
{
    if (is_ours(lease))
        write_beat(lease);
    return true;
}

static rondo_status sign(struct lease *lease)
{
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    snprintf(lease->owner, sizeof lease->owner, "process %d on %s\n%.64s", (int)getpid(), host,
             lease->locked ? boot_id().text : "unlocked\n");
    return ftruncate(lease->descriptor, 0) == 0 && write_beat(lease) ? RONDO_OK
                                                                     : fail_to_write(lease);
}

/* `patience` is how long a doubtful owner is watched. */
static rondo_status take(const char *folder, double lease_seconds, double patience,
                         bool locks_decide, struct lease *lease)
{
    *lease = (struct lease){.folder = folder};
    TRY(format_text(&lease->path, "%s/.claim", folder));
    bool busy = false;
    TRY(open_and_lock(lease, patience, &busy));
    const struct text owner = read_text(lease->path);
    const bool local = was_locked_here(&owner);
    if (busy && local && locks_decide)
        return refuse(lease);
    const bool doubtful = busy || (owner.text[0] && !(local && lease->locked));
    if (doubtful)
        TRY(outwait(lease, &owner, patience));
    TRY(sign(lease));
    if (doubtful || !lease->locked) /* of jobs that came this far together, the last to sign wins */
        clock_sleep(patience / BEATS_A_LEASE);
    return is_ours(lease) ? ticker_start(&lease->heart, lease_seconds / BEATS_A_LEASE, beat, lease)
                          : refuse(lease);
}

rondo_status lease_take(const char *folder, double lease_seconds, struct lease *lease)
{
    return take(folder, lease_seconds, lease_seconds, true, lease);
}

rondo_status lease_inherit(const char *folder, double lease_seconds, struct lease *lease)
{
    return take(folder, lease_seconds, 1.5 * lease_seconds / BEATS_A_LEASE, false, lease);
}

rondo_status lease_check(const struct lease *lease)
{
    return is_ours(lease) ? RONDO_OK
                          : FAIL(RONDO_ERROR_IO,
                                 "%s was removed, or taken over by another job while this one was "
                                 "frozen, so this one writes no more to it",
                                 lease->folder);
}

void lease_release(struct lease *lease)
{
    ticker_stop(&lease->heart);
    if (lease->open && is_ours(lease))
        unlink(lease->path);
    if (lease->open)
        close(lease->descriptor);
    free(lease->path);
    *lease = (struct lease){0};
}
