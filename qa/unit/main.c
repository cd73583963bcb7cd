#include "qa/unit/unit.h"

#include <stdlib.h>

/* Only there to end a hang: no test may depend on how fast the machine is. */
enum {
    TIMEOUT_SECONDS = 300
};

Suite *unit_suite_of(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);

    tcase_set_timeout(all, TIMEOUT_SECONDS);
    for (; *tests; tests++)
        tcase_add_test(all, *tests);
    suite_add_tcase(suite, all);
    return suite;
}

int main(void)
{
    SRunner *runner = srunner_create(unit_suite());

    setenv("XDG_CACHE_HOME", "/dev/null", 1); /* which leaves the user's cache alone */
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
