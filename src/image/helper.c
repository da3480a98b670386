/* The request and the reply travel in memory files, so that no secret shows in a process list and neither
 * side can block on the other. */
#include "image/helper.h"

#include "base/fs.h"
#include "base/process.h"
#include "doc/json.h"
#include "image/layout.h"

#include <sys/mman.h>

typedef struct {
    ProcessSpec spec;
    int pidfd;
} Launch;

const char *helper_path(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "");
    const char *beside = str_cat(folder, "/coracle-helper");
    return file_exists(AT_FDCWD, beside) ? beside : str_cat(folder, "/" CORACLE_LIBEXEC "/coracle-helper");
}

static int launch(void *data, Error *err)
{
    Launch *job = data;
    job->pidfd = process_start(&job->spec, NULL, err);
    return job->pidfd < 0 ? -1 : 0;
}

static int read_back(int fd, Bytes *ret, Error *err)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? error_errno(err, "seek") : fd_read_all(fd, 64 * MIB, ret, err);
}

int helper_call(const char *command, const Doc *request, int data_fd, const Doc **ret, Error *err)
{
    AUTO_FD int input = memfd_create("request", MFD_CLOEXEC), output = memfd_create("reply", MFD_CLOEXEC);
    if (input < 0 || output < 0)
        return error_errno(err, "make a memory file");
    if (fd_write_all(input, bytes_of(json_text(request)), err) < 0)
        return -1;
    lseek(input, 0, SEEK_SET);

    Launch job = { .spec = {
                       .argv = STRINGS(helper_path(), command),
                       .fds = (const int[]){ input, output, STDERR_FILENO, data_fd },
                       .fd_count = HELPER_FD_DATA + 1,
                   } };
    if (fiber_offload_host(launch, &job, err) < 0)
        return -1;
    AUTO_FD int pidfd = job.pidfd;
    int status = process_wait(pidfd, FOREVER, err);
    if (status < 0) {
        process_kill(pidfd);
        return -1;
    }

    Bytes text;
    const Doc *reply;
    if (read_back(output, &text, err) < 0 || json_parse(text, &reply, NULL) < 0)
        return error_set(err, REASON_INTERNAL, "coracle-helper %s ended with status %d", command, status);
    if (status != 0)
        return error_set(err, (Reason)CLAMP(doc_int(reply, "reason"), REASON_INTERNAL, REASON_COUNT - 1),
                         "%s", doc_str(reply, "message"));
    *ret = reply;
    return 0;
}

int image_load(const ImageStore *store, int fd, StrList *ret_references, Error *err)
{
    const Doc *reply;
    if (helper_call("load", doc_build("{home:%s, cluster:%s}", store->home, store->cluster), fd, &reply,
                    err) < 0)
        return -1;
    *ret_references = doc_strings(reply, "");
    return 0;
}

int image_pull(const ImageStore *store, const char *reference, const PullOptions *options, Image *ret,
               Error *err)
{
    PullOptions given = options ? *options : (PullOptions){ 0 };
    const Doc *reply, *request = doc_build("{home:%s, reference:%s, credentials:%p}", store->home, reference,
                                           doc_of_list(given.credentials));
    if (helper_call("pull", request, given.show_progress ? STDERR_FILENO : -1, &reply, err) < 0)
        return -1;
    return image_find(store, reference, ret, err);
}
