/* What unit tests share. */
#pragma once

#include "base/fiber.h"
#include "doc/json.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Defines a test whose body runs in a fiber, so it has scratch memory and may wait. */
#define TEST(name)                       \
    static void name##_body(void *data); \
    static void name(void **state)       \
    {                                    \
        fiber_main(name##_body, NULL);   \
    }                                    \
    static void name##_body(void *data)

/* JSON in which ' stands for ". */
static inline const Doc *J(const char *text)
{
    const Doc *doc = NULL;
    g_auto(Error) err = { 0 };
    if (json_parse(bytes_of(g_strdelimit(str_copy(text), "'", '"')), &doc, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return doc;
}

#define assert_doc(doc, expected) assert_string_equal(json_text(doc), json_text(J(expected)))

/* The call, which is given `&err`, must succeed. */
#define assert_ok(call)                             \
    do {                                            \
        g_auto(Error) err = { 0 };                  \
        if ((call) < 0)                             \
            fail_msg("%s: %s", #call, err.message); \
    } while (0)

/* The call, which is given `&err`, must fail with this reason and a message that has this text. */
#define assert_fails(call, expected_reason, text)               \
    do {                                                        \
        g_auto(Error) err = { 0 };                              \
        assert_true((call) < 0);                                \
        assert_int_equal(err.reason, expected_reason);          \
        if (!strstr(err.message, text))                         \
            fail_msg("\"%s\" lacks \"%s\"", err.message, text); \
    } while (0)
