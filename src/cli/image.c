/* coracle image load, pull, list, remove and prune. */
#include "image/image.h"
#include "base/fiber.h"
#include "base/fs.h"
#include "cli/cli.h"
#include "cluster/home.h"
#include "cluster/user_namespace.h"
#include "doc/json.h"

#include <stdio.h>

enum {
    SHORT_ID_LEN = 12
};

typedef int StoreJob(const ImageStore *store, const Invocation *call, Error *err);

typedef struct {
    StoreJob *job;
    ImageStore store;
    const Invocation *call;
    Error *err;
    int result;
} StoreRun;

static void run_job(void *data)
{
    StoreRun *run = data;
    run->result = run->job(&run->store, run->call, run->err);
}

/* Files in layers belong to many users, so making or deleting them takes the user's id map. */
static int with_store(StoreJob *job, bool touches_layers, const Invocation *call, Error *err)
{
    StoreRun run = { .job = job, .call = call, .err = err };
    if (home_open(&run.store.home, err) < 0 || (touches_layers && user_namespace_enter(err) < 0))
        return -1;
    fiber_main(run_job, &run);
    return run.result;
}

static const char *size_text(int64_t bytes)
{
    return scratch_defer(g_free, g_format_size((guint64)bytes));
}

static int load(const ImageStore *store, const Invocation *call, Error *err)
{
    STR_EACH (path, call->arguments) {
        bool piped = str_eq(path, "-");
        if (piped && isatty(STDIN_FILENO))
            return error_set(err, REASON_BAD_REQUEST, "standard input is a terminal; pipe an archive to it");
        AUTO_FD int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_set(err, REASON_BAD_REQUEST, "open %s: %s", path, g_strerror(errno));
        StrList references;
        if (image_load(store, fd, &references, err) < 0)
            return error_wrap(err, "load %s", piped ? "standard input" : path);
        STR_EACH (reference, references)
            printf("Loaded image: %s\n", reference);
    }
    return 0;
}

/* What `docker login` stored, if it did so in its own file. */
static int read_docker_logins(DocList *logins, Error *err)
{
    const char *folder = str_or(g_getenv("DOCKER_CONFIG"), str_cat(g_get_home_dir(), "/.docker"));
    const char *path = str_cat(folder, "/config.json");
    Bytes text;
    const Doc *config;
    if (!file_exists(AT_FDCWD, path))
        return 0;
    if (file_read(AT_FDCWD, path, MIB, &text, err) < 0 || json_parse(text, &config, err) < 0)
        return error_wrap(err, "read %s", path);
    doc_list_add(logins, doc_get(config, "auths"));
    return 0;
}

static int pull(const ImageStore *store, const Invocation *call, Error *err)
{
    PullOptions options = { .show_progress = isatty(STDERR_FILENO) };
    if (read_docker_logins(&options.credentials, err) < 0)
        return -1;
    STR_EACH (reference, call->arguments) {
        Image image;
        if (image_pull(store, reference, &options, &image, err) < 0)
            return -1;
        printf("Pulled image: %s\n", image.reference);
    }
    return 0;
}

static int list(const ImageStore *store, const Invocation *call, Error *err)
{
    const char *output = cli_value(call, "output");
    if (output && !str_eq(output, "json"))
        return error_set(err, REASON_BAD_REQUEST, "the only output format is json, not %s",
                         str_quote(output));
    Image *images;
    size_t count;
    if (image_list(store, &images, &count, err) < 0)
        return -1;

    DocList entries = { 0 }, rows = { 0 };
    doc_list_add(&rows, doc_build("['IMAGE', 'ID', 'SIZE', 'SOURCE', 'AGE']"));
    for (const Image *image = images; image < images + count; image++) {
        const char *source = image->loaded ? "loaded" : "pulled";
        doc_list_add(&entries,
                     doc_build("{reference:%s, id:%s, size:%ld, source:%s, layers:%p}", image->reference,
                               image->id, image->size, source, doc_of_strings(image->layers)));
        doc_list_add(&rows, doc_build("[%s, %s, %s, %s, %s]",
                                      digest_hex(image->reference) ? "<none>" : image->reference,
                                      str_copy_n(digest_hex(image->id), SHORT_ID_LEN), size_text(image->size),
                                      source, duration_human(clock_now() - image->added)));
    }
    if (!output) {
        cli_table(rows);
        return 0;
    }
    GString *text = scratch_buffer();
    json_write_pretty(text, doc_of_list(entries));
    puts(g_strchomp(text->str));
    return 0;
}

static int untag(const ImageStore *store, const Invocation *call, Error *err)
{
    STR_EACH (reference, call->arguments)
        if (image_remove(store, reference, err) < 0)
            return -1;
    return 0;
}

static int prune(const ImageStore *store, const Invocation *call, Error *err)
{
    int64_t freed;
    if (image_prune(store, &freed, err) < 0)
        return -1;
    printf("Freed %s\n", size_text(freed));
    return 0;
}

static int run_load(const Invocation *call, Error *err)
{
    return with_store(load, true, call, err);
}

static int run_pull(const Invocation *call, Error *err)
{
    return with_store(pull, true, call, err);
}

static int run_list(const Invocation *call, Error *err)
{
    return with_store(list, false, call, err);
}

static int run_remove(const Invocation *call, Error *err)
{
    return with_store(untag, false, call, err);
}

static int run_prune(const Invocation *call, Error *err)
{
    return with_store(prune, true, call, err);
}

const Command command_image_load = {
    .name = "image load",
    .usage = "FILE|-...",
    .summary = "add the images of a Docker or OCI archive, for all clusters",
    .details =
        "The archive may be compressed. Only layers that are new are unpacked. A loaded image is never\n"
        "pulled, even under imagePullPolicy: Always.",
    .example = "docker save my-operator:dev | coracle image load -",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .run = run_load,
};

const Command command_image_pull = {
    .name = "image pull",
    .usage = "REF...",
    .summary = "fetch an image from its registry",
    .details = "Logins come from Docker's config.json, and mirrors and private CAs from registries.yaml in\n"
               "CORACLE_HOME.",
    .example = "coracle image pull postgres:18",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .run = run_pull,
};

const Command command_image_list = {
    .name = "image list",
    .usage = "[-o json]",
    .summary = "list the images that all clusters see",
    .example = "coracle image list",
    .options =
        (const Option[]){ { "output", 'o', "json", "print reference, id, size, source and layers as JSON" },
                          { 0 } },
    .run = run_list,
};

const Command command_image_remove = {
    .name = "image remove",
    .usage = "REF|ID...",
    .summary = "remove an image's name; `image prune` then frees its layers",
    .example = "coracle image remove my-operator:dev",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .run = run_remove,
};

const Command command_image_prune = {
    .name = "image prune",
    .usage = "",
    .summary = "delete the layers that no named image and no cluster uses",
    .example = "coracle image prune",
    .run = run_prune,
};
