/* coracle-helper: the work that needs libarchive or libcurl. Linked into the server, those would double its
 * start-up time and memory; here they also parse outside data in a process that holds no key. */
#include "base/fs.h"
#include "doc/json.h"
#include "helper/commands.h"
#include "image/helper.h"

#include <locale.h>
#include <stdio.h>

static const struct {
    const char *name;
    HelperCommand *run;
} commands[] = {
    { "load", helper_load },     { "pull", helper_pull }, { "pack", helper_pack },
    { "unpack", helper_unpack }, { "save", helper_save }, { "restore", helper_restore },
};

static int serve(HelperCommand *run, const Doc **ret, Error *err)
{
    Bytes text;
    const Doc *request;
    if (fd_read_all(HELPER_FD_REQUEST, 64 * MIB, &text, err) < 0 || json_parse(text, &request, err) < 0)
        return -1;
    return run(request, ret, err);
}

int main(int argc, char **argv)
{
    SCRATCH_SCOPE;
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive converts names to it */
    umask(0);
    for (size_t i = 0; argc == 2 && i < COUNT(commands); i++) {
        if (!str_eq(argv[1], commands[i].name))
            continue;
        g_auto(Error) err = { 0 };
        const Doc *reply = &doc_null;
        bool failed = serve(commands[i].run, &reply, &err) < 0;
        puts(json_text(failed ? doc_build("{reason:%d, message:%s}", (int)err.reason, err.message) : reply));
        return failed;
    }
    fputs("coracle-helper is started by coracle, not by hand\n", stderr);
    return 2;
}
