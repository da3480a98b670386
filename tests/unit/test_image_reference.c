#include "object/reference.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void short_references_expand_as_dockers_do(void **state)
{
    SCRATCH_SCOPE;
    static const char *const cases[][2] = {
        { "busybox", "docker.io/library/busybox:latest" },
        { "team/app:V1_0.x-y", "docker.io/team/app:V1_0.x-y" },
        { "index.docker.io/busybox", "docker.io/library/busybox:latest" },
        { "localhost/a__b/c--d.e", "localhost/a__b/c--d.e:latest" },
        { "localhost:5000", "docker.io/library/localhost:5000" },
        { "Registry:5000/app", "Registry:5000/app:latest" },
        { "[::1]:5000/app:1", "[::1]:5000/app:1" },
        { "ghcr.io/a/b:1@" DIGEST, "ghcr.io/a/b@" DIGEST },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *full = "";
        assert_int_equal(image_reference_expand(cases[i][0], &full, NULL), 0);
        assert_string_equal(full, cases[i][1]);
    }
}

static void malformed_references_are_refused(void **state)
{
    SCRATCH_SCOPE;
    STR_EACH (text,
              str_list_of(STRINGS("", "App", "a:", "a@", "a b", "/a", "a/", "a//b", "a___b", "a._b", "-a",
                                  "a:-1", "a:1:2", "x.io/../a", "x.io:port/a", "-x.io/a", "[::1/a",
                                  "a@sha256:12", "a:1\n", "x.io/a?b", "user@x.io/a", digest_hex(DIGEST)))) {
        ImageReference reference;
        if (image_reference_parse(text, &reference, NULL) == 0)
            fail_msg("accepted %s", str_quote(text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_references_expand_as_dockers_do),
        cmocka_unit_test(malformed_references_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
