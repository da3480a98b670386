/* Kubeconfigs, and the HTTPS transport against a scripted server. */
#include "base/fs.h"
#include "client/informer.h"
#include "client/remote.h"
#include "net/http.h"
#include "net/socket.h"
#include "net/tls.h"
#include "unit.h"

static void remove_dir(void *dir)
{
    tree_remove(AT_FDCWD, dir, NULL);
    g_free(dir);
}

static const char *write_file(const char *name, const char *text)
{
    const char *path =
        str_cat(scratch_defer(remove_dir, g_dir_make_tmp("coracle-test-XXXXXX", NULL)), "/", name);
    assert_ok(file_write(AT_FDCWD, path, bytes_of(text), 0700, &err));
    return path;
}

TEST(the_first_file_to_name_something_wins)
{
    const char *first =
        write_file("a", "\xef\xbb\xbf"
                        "current-context: c\r\nusers: [{name: u, user: {tokenFile: token}}]\r\n");
    const char *second = write_file(
        "b", "current-context: other\n"
             "contexts: [{name: c, context: {cluster: k, user: u, namespace: n1}}]\n"
             "clusters: [{name: k, cluster: {server: 'example.test:6443/', certificate-authority: b}}]\n"
             "users: [{name: u, user: {token: ignored}}]\n");
    g_setenv("KUBECONFIG", strf("%s::%s.missing:%s", first, first, second), true);
    Kubeconfig config;
    assert_ok(kubeconfig_load(NULL, NULL, &config, &err));
    assert_string_equal(config.server, "https://example.test:6443");
    assert_string_equal(config.ns, "n1");
    assert_string_equal(config.token, "");
    assert_string_equal(config.token_file, str_cat(str_copy_n(first, strlen(first) - 1), "token"));
    assert_true(str_starts(config.ca.data, "current-context: other"));
    assert_fails(kubeconfig_load(NULL, "gone", &config, &err), REASON_BAD_REQUEST,
                 "no context named \"gone\"");
    assert_fails(kubeconfig_load(str_cat(first, ".missing"), NULL, &config, &err), REASON_BAD_REQUEST,
                 "a.missing");
}

/* Each request that is expected, by a part of its query, and the answer. */
static const char *const script[][2] = {
    { "limit=",
      "{'metadata':{'resourceVersion':'5','continue':'next'},'items':[{'metadata':{'name':'a','resourceVersion':'1'}}]}" },
    { "continue=next",
      "{'metadata':{'resourceVersion':'5'},'items':[{'metadata':{'name':'b','resourceVersion':'2'}}]}" },
    { "resourceVersion=5&", "{'type':'DELETED','object':{'metadata':{'name':'a','resourceVersion':'6'}}}\n"
                            "{'type':'BOOKMARK','object':{'metadata':{'resourceVersion':'9'}}}\n" },
    { "resourceVersion=9&",
      "{'type':'ERROR','object':{'kind':'Status','code':410,'reason':'Expired','message':'too old'}}\n" },
    { "limit=",
      "{'metadata':{'resourceVersion':'20'},'items':[{'metadata':{'name':'c','resourceVersion':'15'}}]}" },
};

typedef struct {
    size_t step;
    GString *seen;
    Cond changed;
} Play;

static void play_script(HttpExchange *exchange, void *data)
{
    Play *play = data;
    assert_string_equal(http_header(exchange, "authorization"), "Bearer from-plugin");
    if (play->step == COUNT(script)) {
        cond_broadcast(&play->changed);
        fiber_sleep(FOREVER, NULL);
        return;
    }
    assert_non_null(strstr(exchange->query, script[play->step][0]));
    http_reply(exchange, 200, NULL, bytes_of(g_strdelimit(str_copy(script[play->step++][1]), "'", '"')));
}

static void note_change(const Doc *old, const Doc *object, void *play)
{
    g_string_append_printf(((Play *)play)->seen, "%s%s ", object ? "+" : "-",
                           meta_name(object ? object : old));
}

TEST(an_informer_pages_resumes_and_lists_again_when_it_must)
{
    g_auto(Credential) identity = { 0 };
    g_autoptr(SSL_CTX) tls = NULL;
    assert_ok(credential_issue(
        NULL, &(CertificateSpec){ "s", .hosts = str_list_of(STRINGS("127.0.0.1")), .server = true },
        &identity, &err));
    assert_ok(tls_server_new(&identity, &tls, &err));
    Play play = { .seen = scratch_buffer() };
    HttpServer *server = http_server_new(tls, MIB, play_script, &play);
    int fd = socket_listen(NETWORK_OWN, "127.0.0.1", 0, NULL);
    http_server_listen(server, fd);

    Kubeconfig config = { .server = strf("https://127.0.0.1:%d", socket_port(fd)),
                          .ca = bytes_of(certificate_pem(identity.certificate)) };
    config.exec = doc_build("{interactiveMode:'Never', command:%s, env:[{name:'WHO', value:'plugin'}]}",
                            write_file("plugin", "#!/bin/sh\necho \"status: {token: from-$WHO}\"\n"));
    Remote *remote;
    assert_ok(remote_new(&config, &remote, &err));
    Client client = { connection_new_remote(remote) };
    Informer *nodes = informer_for(&client, &res_nodes);
    informer_subscribe(nodes, note_change, &play);
    assert_ok(cond_wait(&play.changed, 10 * SECOND, &err));

    assert_true(str_in(play.seen->str, "+a +b -a -b +c ", "+a +b -a +c -b "));
    assert_string_equal(doc_str(informer_get(nodes, "c"), "kind"), "Node");
    informer_unsubscribe(nodes, note_change, &play);
    connection_free(client.connection);
    http_server_free(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_file_to_name_something_wins),
        cmocka_unit_test(an_informer_pages_resumes_and_lists_again_when_it_must),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
