#include "pmda/libweave/directory.h"

#include "pmda/ring/system.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

static char scratch_path[DIRECTORY_PATH_MAX]; /* a signal's stack may be small */

bool directory_find(struct ring_directory *directory, const char *path)
{
    size_t length = 0;
    if (path[0] != '/') {
        long size = syscall(SYS_getcwd, directory->path, sizeof directory->path);
        if (size <= 0)
            return false;
        length = size;
        directory->path[length - 1] = '/';
    }
    if (length + strlen(path) >= sizeof directory->path)
        return false;
    memcpy(directory->path + length, path, strlen(path) + 1);

    struct stat status;
    if (stat(directory->path, &status) != 0 || !S_ISDIR(status.st_mode))
        return false;
    directory->owner = status.st_uid;
    directory->has_group = status.st_mode & S_ISGID;
    system_boot_id(directory->boot);
    return true;
}

void directory_note_agent(struct ring_directory *directory, const char *rules)
{
    uint64_t agents = rules_user_namespace(rules), own = agents ? system_user_namespace() : 0;
    directory->is_foreign = own && own != agents;
}

static char *add_number(char *at, unsigned number)
{
    if (number >= 10)
        at = add_number(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

static void name_file(const struct ring_directory *directory, const char *prefix,
                      const char *ending, char path[DIRECTORY_PATH_MAX])
{
    uid_t user = directory->is_foreign ? system_outer_uid(geteuid()) : geteuid();
    char *at = add_number(stpcpy(stpcpy(stpcpy(path, directory->path), "/"), prefix), user);
    stpcpy(stpcpy(stpcpy(stpcpy(at, "."), directory->boot), "."), ending);
}

void directory_name_ring(const struct ring_directory *directory, enum ring_role role,
                         uint32_t number, char path[DIRECTORY_PATH_MAX])
{
    char prefix[16] = "";
    if (role == RING_PRIVATE)
        stpcpy(add_number(stpcpy(prefix, "p"), number), ".");
    name_file(directory, role == RING_LOSSES ? RING_LOSSES_PREFIX : prefix, RING_ENDING, path);
}

int directory_open_file(const char *path, int flags, struct stat *status)
{
    int fd = system_open(path, O_RDWR | O_CREAT | O_NOFOLLOW | flags, 0600);
    if (fd < 0)
        return -1;
    if (fstat(fd, status) == 0 && S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
        status->st_nlink <= 1)
        return fd;
    system_close(fd);
    return -1;
}

static bool share_by_acl(int fd, uid_t user)
{
    const uint16_t both = htole16(ACL_READ | ACL_WRITE);
    const struct {
        uint32_t version;
        struct posix_acl_xattr_entry entries[5];
    } acl = {htole32(POSIX_ACL_XATTR_VERSION),
             {{htole16(ACL_USER_OBJ), both, UINT32_MAX},
              {htole16(ACL_USER), both, htole32(user)},
              {htole16(ACL_GROUP_OBJ), 0, UINT32_MAX},
              {htole16(ACL_MASK), both, UINT32_MAX},
              {htole16(ACL_OTHER), 0, UINT32_MAX}}};
    return fsetxattr(fd, "system.posix_acl_access", &acl, sizeof acl, 0) == 0;
}

/* The agent is root or the directory's owner. Its group is the last resort, since a private
 * host's owner may have no group of their own. */
void directory_share_file(const struct ring_directory *directory, int fd)
{
    enum {
        UNMAPPED = 65534 /* how an owner from outside appears; inside, that is someone else */
    };
    if (directory->owner == 0 || directory->owner == geteuid())
        fchmod(fd, 0600);
    else if ((directory->is_foreign && directory->owner == UNMAPPED) ||
             !share_by_acl(fd, directory->owner))
        fchmod(fd, directory->has_group ? 0660 : 0600);
}

void directory_read_rules(const struct ring_directory *directory, char rules[RULES_SIZE_MAX])
{
    char *path = scratch_path;
    stpcpy(stpcpy(path, directory->path), "/" RULES_FILE);
    int fd = system_open(path, O_RDONLY | O_NOFOLLOW, 0);
    if (fd < 0)
        return;
    rules[0] = '\0';
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_uid == directory->owner || status.st_uid == 0))
        system_read(fd, rules, RULES_SIZE_MAX);
    system_close(fd);
    if (strncmp(rules, RULES_FIRST_LINE, strlen(RULES_FIRST_LINE)) != 0)
        rules[0] = '\0';
}

/* The file is empty and counts in its modification time, which a full filesystem still allows.
 * Its owner's execute bit says that the count has been set. */
static bool add_to_tally(int fd, uint64_t count)
{
    enum {
        TRIES = 1000
    };
    for (int tries = 0; !system_lock(fd, F_WRLCK); tries++) {
        if (tries == TRIES || errno != EAGAIN)
            return false;
        sched_yield();
    }
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    bool is_set = status.st_mode & S_IXUSR;
    const struct timespec times[] = {
        {.tv_nsec = is_set ? UTIME_OMIT : UTIME_NOW},
        {.tv_sec = (time_t)(((is_set ? status.st_mtime : 0) + count) % RING_TALLY_MODULUS)}};
    return futimens(fd, times) == 0 && (is_set || fchmod(fd, 0700) == 0);
}

bool directory_tally(const struct ring_directory *directory, enum ring_account account,
                     uint64_t count)
{
    static const char *const endings[RING_ACCOUNTS] = RING_TALLY_ENDINGS;
    char *path = scratch_path;
    struct stat status;
    name_file(directory, "", endings[account], path);
    int fd = directory_open_file(path, 0, &status);
    if (fd < 0)
        return false;
    bool added = add_to_tally(fd, count);
    system_lock(fd, F_UNLCK); /* another thread's fork may have copied the descriptor */
    system_close(fd);
    return added;
}
