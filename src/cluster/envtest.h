/* The programs that controller-runtime's envtest starts from KUBEBUILDER_ASSETS. coracle becomes one of them
 * when it is run under that name. */
#pragma once

#include "doc/doc.h"

#define ENVTEST_PROGRAMS STRINGS("etcd", "kube-apiserver")

/* Be that program until SIGTERM or SIGINT. It makes the loop. */
int envtest_main(const char *program, StrList arguments, Error *err);

/* ---- For envtest*.c ---- */

/* `etcd` stores nothing itself. At this path it tells `kube-apiserver` where its data directory is. */
#define DATA_DIR_PATH "/coracle/data-dir"

/* The flags: each name, without its dashes, has an array of the values that it was given. */
typedef struct {
    const Doc *given;
    StrList read;
} Flags;

/* The last value, or `fallback`; and the comma-separated items of all values. */
const char *flag_value(Flags *flags, const char *name, const char *fallback);
StrList flag_items(Flags *flags, const char *name);

/* In a fiber: each starts serving, and returns. What they use stays in the fiber's scratch memory. */
int envtest_start_etcd(Flags *flags, Error *err);
int envtest_start_apiserver(Flags *flags, Error *err);
