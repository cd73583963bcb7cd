#include "pmda/source/log/writers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Only a file that nobody has open for writing can be leased. We give the lease back at once. */
static enum file_writers try_lease(int file)
{
    /* Should the lease be broken meanwhile, the usual SIGIO would end the agent. */
    if (fcntl(file, F_SETSIG, SIGURG) != 0)
        return WRITERS_UNKNOWN;
    if (fcntl(file, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITERS_SOME : WRITERS_UNKNOWN;
    fcntl(file, F_SETLEASE, F_UNLCK);
    return WRITERS_NONE;
}

/* NFS and SMB refuse a lease, as if there were a writer, unless the server has delegated the file.
 */
static bool is_remote(int file)
{
    struct statfs system;
    if (fstatfs(file, &system) != 0)
        return true;
    unsigned type = (unsigned)system.f_type;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/* A sandbox may refuse them all, even that of a running program, which can have no writer. */
static bool all_are_refused(void)
{
    int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (program < 0)
        return false;
    bool is_refused = try_lease(program) == WRITERS_SOME && !is_remote(program);
    close(program);
    return is_refused;
}

enum file_writers writers_of(int file)
{
    enum file_writers writers = try_lease(file);
    return writers == WRITERS_SOME && (is_remote(file) || all_are_refused()) ? WRITERS_UNKNOWN
                                                                             : writers;
}
