/* Service-account tokens against a real store, with the clock under our control. */
#include "auth/jwt.h"
#include "auth/token.h"
#include "base/fs.h"
#include "object/meta.h"
#include "unit.h"

#include <openssl/rsa.h>

typedef struct {
    char *dir;
    Store *store;
    EVP_PKEY *key;
    Auth *auth;
} Fixture;

static void fixture_free(void *data)
{
    Fixture *f = data;
    auth_free(f->auth);
    store_close(f->store);
    EVP_PKEY_free(f->key);
    tree_remove(AT_FDCWD, f->dir, NULL);
    g_free(f->dir);
}

static Fixture *fixture(void)
{
    Fixture *f = scratch_defer(fixture_free, scratch_new(Fixture, 1));
    f->dir = g_dir_make_tmp("coracle-test-XXXXXX", NULL);
    assert_ok(store_open_sqlite(str_cat(f->dir, "/store"), &f->store, &err));
    f->key = key_generate();
    f->auth = auth_new(f->store, &(AuthConfig){ .token_key = f->key });
    return f;
}

static const Doc *create(Fixture *f, const Resource *resource, const char *name)
{
    const Doc *object = object_new(resource, "ns", name);
    doc_set_str(&object, "metadata.uid", random_uuid());
    assert_ok(store_write(f->store, resource, NULL, object, WRITE_DURABLE, &object, &err));
    return object;
}

static const char *issue(Fixture *f, const Doc *pod)
{
    const char *token;
    TokenSpec spec = { create(f, &res_serviceaccounts, "robot"), pod,
                       .audiences = str_list_of(STRINGS(DEFAULT_TOKEN_ISSUER)), .lifetime = HOUR };
    assert_ok(token_issue(f->auth, &spec, &token, &err));
    return token;
}

static int check(Fixture *f, const char *token, Error *err)
{
    return token_authenticate(f->auth, token, &(StrList){ 0 }, &(User){ 0 }, err);
}

TEST(a_remembered_token_still_expires)
{
    Fixture *f = fixture();
    const char *token = issue(f, NULL);
    assert_ok(check(f, token, &err));
    clock_advance(HOUR + 2 * MINUTE);
    assert_fails(check(f, token, &err), REASON_UNAUTHORIZED, "has expired");
}

TEST(a_token_does_not_pass_to_a_new_pod_of_the_same_name)
{
    Fixture *f = fixture();
    const Doc *pod = create(f, &res_pods, "web");
    const char *token = issue(f, pod);
    assert_ok(check(f, token, &err));
    assert_ok(store_write(f->store, &res_pods, pod, NULL, WRITE_DURABLE, &pod, &err));
    assert_fails(check(f, token, &err), REASON_UNAUTHORIZED, "invalidated");
    create(f, &res_pods, "web");
    assert_fails(check(f, token, &err), REASON_UNAUTHORIZED, "pod UID");
}

TEST(only_our_own_signature_counts)
{
    Fixture *f = fixture(), *other = fixture();
    StrList ours = str_split(issue(f, NULL), "."), theirs = str_split(issue(other, NULL), ".");
    const char *unsigned_header = "eyJhbGciOiJub25lIn0"; /* {"alg":"none"} */
    STR_EACH (token, str_list_of(STRINGS(str_join(theirs, "."),
                                         strf("%s.%s.%s", ours.items[0], theirs.items[1], ours.items[2]),
                                         strf("%s.%s.", unsigned_header, ours.items[1]), "..", "a")))
        assert_fails(check(f, token, &err), REASON_UNAUTHORIZED, "invalid bearer token");
}

TEST(keys_from_outside_may_be_rsa_or_other_curves)
{
    EVP_PKEY *keys[] = { EVP_RSA_gen(1024), EVP_EC_gen("P-384"), EVP_EC_gen("P-521") };
    const char *algorithms[] = { "RS256", "ES384", "ES512" };
    for (size_t i = 0; i < COUNT(keys); i++) {
        g_autoptr(EVP_PKEY) key = keys[i];
        g_autoptr(EVP_PKEY) read = NULL;
        const char *token;
        assert_ok(public_key_parse(bytes_of(key_pem(key)), &read, &err));
        assert_ok(jwt_sign(key, J("{'a':1}"), &token, &err));
        assert_doc(jwt_verify(read, token), "{'a':1}");
        assert_string_equal(doc_str(jwt_public_key(read), "alg"), algorithms[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_remembered_token_still_expires),
        cmocka_unit_test(a_token_does_not_pass_to_a_new_pod_of_the_same_name),
        cmocka_unit_test(only_our_own_signature_counts),
        cmocka_unit_test(keys_from_outside_may_be_rsa_or_other_curves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
