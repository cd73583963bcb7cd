/* markers RUN COUNT: marks COUNT times inside a span, and is killed before it can end that. */
#include "pmda/libweave/weave.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    long count = strtol(argv[2], NULL, 10);

    WEAVE_SCOPE("soak.run", WEAVE_STR("run", argv[1]));
    for (long n = 0; n < count; n++) {
        weave_mark("soak.mark", WEAVE_STR("run", argv[1]), WEAVE_INT("n", n));
        if (n % 100 == 0)
            usleep(20000);
    }
    raise(SIGKILL);
}
