/* Moving to etcd copies every object and then renames store.db, which so remains as a backup. */
#include "cluster/state.h"

#include "base/fs.h"

#include <stdio.h>

#define DATABASE "store.db"
#define MOVED "store.db.moved"
#define ETCD_FILES str_list_of(STRINGS("ca", "certificate", "key"))

int etcd_files_read(const Cluster *cluster, const Doc **ret, Error *err)
{
    const Doc *etcd = doc_get(cluster->options, "etcd");
    STR_EACH (name, ETCD_FILES) {
        Bytes text;
        if (!doc_has(etcd, name))
            continue;
        if (file_read(AT_FDCWD, doc_str(etcd, name), MIB, &text, err) < 0)
            return -1;
        doc_set(&etcd, name, doc_of_bytes(text));
    }
    *ret = etcd;
    return 0;
}

int etcd_files_write(Cluster *cluster, const Doc *etcd, Error *err)
{
    STR_EACH (name, ETCD_FILES) {
        const char *path = cluster_path(cluster, strf("etcd-%s.pem", name));
        if (!doc_has(etcd, name))
            continue;
        if (file_replace(AT_FDCWD, path, doc_bytes(etcd, name), 0600, true, err) < 0)
            return -1;
        doc_set_str(&etcd, name, path);
    }
    doc_set(&cluster->options, "etcd", etcd);
    return 0;
}

static int open_etcd(const Cluster *cluster, Store **ret, Error *err)
{
    const Doc *etcd;
    g_auto(Credential) credential = { 0 };
    if (etcd_files_read(cluster, &etcd, err) < 0)
        return -1;
    Bytes certificate = doc_bytes(etcd, "certificate");
    if (certificate.len && credential_parse(certificate, doc_bytes(etcd, "key"), &credential, err) < 0)
        return error_wrap(err, "--etcd-cert and --etcd-key");
    TlsClientConfig tls = { doc_bytes(etcd, "ca"), .credential = certificate.len ? &credential : NULL,
                            .chain = certificate };
    return store_open_etcd(&(EtcdConfig){ doc_strings(etcd, "urls"), &tls }, ret, err);
}

static int move_to(const Cluster *cluster, Store *etcd, Error *err)
{
    const char *path = cluster_path(cluster, DATABASE);
    Store *old;
    if (store_open_sqlite(path, &old, err) < 0)
        return -1;
    int result = store_copy(old, etcd, err);
    store_close(old);
    if (result < 0)
        return error_wrap(err, "move the cluster to etcd, which must have no keys under /coracle/");
    AUTO_FD int dir = dir_open(AT_FDCWD, cluster->dir, err);
    if (dir < 0 || renameat(dir, DATABASE, dir, MOVED) < 0 || fsync(dir) < 0)
        return error_errno(err, "rename %s", path);
    log_info("moved the cluster to etcd; what it had is kept in " MOVED);
    return 0;
}

int state_open(const Cluster *cluster, Store **ret, Error *err)
{
    const char *path = cluster_path(cluster, DATABASE);
    if (!doc_has(cluster->options, "etcd")) {
        if (file_exists(AT_FDCWD, cluster_path(cluster, MOVED)) && !file_exists(AT_FDCWD, path))
            return error_set(err, REASON_CONFLICT, "the cluster has moved to etcd; give --etcd again");
        return store_open_sqlite(path, ret, err);
    }
    Store *etcd;
    if (open_etcd(cluster, &etcd, err) < 0)
        return -1;
    if (file_exists(AT_FDCWD, path) && move_to(cluster, etcd, err) < 0) {
        store_close(etcd);
        return -1;
    }
    *ret = etcd;
    return 0;
}

/* By their keys, since renewal changes a certificate's text. */
static bool same_authority(Bytes a, Bytes b)
{
    g_autoptr(X509) first = NULL;
    g_autoptr(X509) second = NULL;
    return certificate_parse(a, &first, NULL) == 0 && certificate_parse(b, &second, NULL) == 0 &&
           EVP_PKEY_eq(X509_get0_pubkey(first), X509_get0_pubkey(second)) == 1;
}

/* The ConfigMap is written as a cluster first starts. */
int state_check_owner(Store *store, const char *ca_pem, Error *err)
{
    const Doc *published = store_get(store, &res_configmaps, "default", "kube-root-ca.crt");
    const Doc *pem = doc_member(doc_get(published, "data"), "ca.crt");
    if (!published || doc_is(pem, "", ca_pem) || same_authority(doc_bytes(pem, ""), bytes_of(ca_pem)))
        return 0;
    return error_set(
        err, REASON_CONFLICT,
        "this etcd holds another cluster; to add a server to that one, use `coracle join --server`");
}
