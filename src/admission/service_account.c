/* ServiceAccount: every pod runs as an account that exists, and gets that account's token and pull
 * secrets. */
#include "admission/plugin.h"

#define TOKEN_VOLUME_PREFIX "kube-api-access-"
#define TOKEN_MOUNT_PATH "/var/run/secrets/kubernetes.io/serviceaccount"
#define DEFAULT_ACCOUNT_WAIT SECOND

static const struct {
    const char *path, *noun;
} container_lists[] = {
    { "spec.initContainers", "init container" },
    { "spec.containers", "container" },
    { "spec.ephemeralContainers", "ephemeral container" },
};

static bool is_mirror(const Doc *pod)
{
    return meta_annotation(pod, "kubernetes.io/config.mirror");
}

static void wake(const Change *change, void *cond)
{
    cond_broadcast(cond);
}

/* A new namespace gets its default account a moment after it is made. */
static const Doc *await_default_account(Store *store, const char *ns)
{
    Cond changed = { 0 };
    StoreWatch *watch = store_watch(store, &res_serviceaccounts, wake, &changed);
    Duration deadline = clock_monotonic() + DEFAULT_ACCOUNT_WAIT;
    const Doc *account = NULL;
    while (!account && cond_wait(&changed, MAX(deadline - clock_monotonic(), 0), NULL) == 0)
        account = store_get(store, &res_serviceaccounts, ns, "default");
    store_unwatch(watch);
    return account;
}

static int find_account(Admitter *admitter, const Admission *admission, const Doc **ret, Error *err)
{
    const char *ns = admission->request->ns, *name = doc_str(admission->object, "spec.serviceAccountName");
    if (!*name)
        return admission_forbid(admission, err, "no service account specified for pod %s/%s", ns,
                                admission->name);
    *ret = store_get(admitter->config.store, &res_serviceaccounts, ns, name);
    if (!*ret && str_eq(name, "default"))
        *ret = await_default_account(admitter->config.store, ns);
    if (!*ret)
        return admission_forbid(admission, err,
                                "error looking up service account %s/%s: serviceaccount %s not found", ns,
                                name, str_quote(name));
    return 0;
}

static const Doc *token_volume(const char *name)
{
    static Doc *source;
    if (!source)
        source = doc_keep(doc_build(
            "{defaultMode:420, sources:[{serviceAccountToken:{path:'token', expirationSeconds:3607}},"
            "{configMap:{name:'kube-root-ca.crt', items:[{key:'ca.crt', path:'ca.crt'}]}},"
            "{downwardAPI:{items:[{path:'namespace', fieldRef:{apiVersion:'v1', fieldPath:'metadata.namespace'}}]}}]}"));
    return doc_build("{name:%s, projected:%p}", name, source);
}

static void mount_token(const Doc **pod)
{
    const char *present = NULL;
    DOC_EACH (volume, *pod, "spec.volumes")
        if (!present && str_starts(doc_str(volume, "name"), TOKEN_VOLUME_PREFIX))
            present = doc_str(volume, "name");
    const char *name = present ?: str_cat(TOKEN_VOLUME_PREFIX, random_suffix(5));
    const Doc *mount = doc_build("{name:%s, readOnly:true, mountPath:'" TOKEN_MOUNT_PATH "'}", name);

    bool mounted = false;
    STR_EACH (path, str_list_of(STRINGS("spec.initContainers", "spec.containers"))) {
        DocList containers = { 0 };
        DOC_EACH (container, *pod, path) {
            if (!doc_find(container, "volumeMounts", "mountPath", TOKEN_MOUNT_PATH)) {
                doc_append(&container, "volumeMounts", mount);
                mounted = true;
            }
            doc_list_add(&containers, container);
        }
        if (containers.len)
            doc_set_list(pod, path, containers);
    }
    if (mounted && !present)
        doc_append(pod, "spec.volumes", token_volume(name));
}

/* Each use of a Secret by a pod, as {secret, where}; `where` is how a refusal names it. */
static DocList secret_uses(const Doc *pod)
{
    DocList uses = { 0 };
    DOC_EACH (volume, pod, "spec.volumes")
        if (doc_has(volume, "secret"))
            doc_list_add(&uses,
                         doc_build("{secret:%s, where:'volume with'}", doc_str(volume, "secret.secretName")));
    for (size_t i = 0; i < COUNT(container_lists); i++)
        DOC_EACH (container, pod, container_lists[i].path) {
            const char *owner = str_cat(container_lists[i].noun, " ", doc_str(container, "name"));
            DOC_EACH (variable, container, "env")
                if (doc_has(variable, "valueFrom.secretKeyRef"))
                    doc_list_add(
                        &uses,
                        doc_build("{secret:%s, where:%s}", doc_str(variable, "valueFrom.secretKeyRef.name"),
                                  strf("%s with envVar %s referencing", owner, doc_str(variable, "name"))));
            DOC_EACH (source, container, "envFrom")
                if (doc_has(source, "secretRef"))
                    doc_list_add(&uses, doc_build("{secret:%s, where:%s}", doc_str(source, "secretRef.name"),
                                                  strf("%s with envFrom referencing", owner)));
        }
    return uses;
}

/* An account can ask that its pods use only the Secrets that it lists. */
static int check_mountable(const Admission *admission, const Doc *account, Error *err)
{
    if (!str_in(meta_annotation(account, "kubernetes.io/enforce-mountable-secrets"), "1", "t", "T", "true",
                "True", "TRUE"))
        return 0;
    FOR_EACH (use, secret_uses(admission->object))
        if (!doc_find(account, "secrets", "name", doc_str(use, "secret")))
            return admission_forbid(
                admission, err,
                "%s secret.secretName=\"%s\" is not allowed because service account %s does not reference that secret",
                doc_str(use, "where"), doc_str(use, "secret"), meta_name(account));
    DOC_EACH (secret, admission->object, "spec.imagePullSecrets")
        if (!doc_find(account, "imagePullSecrets", "name", doc_str(secret, "name")))
            return admission_forbid(
                admission, err,
                "imagePullSecrets[%zu].name=\"%s\" is not allowed because service account %s does not reference that imagePullSecret",
                secret_index, doc_str(secret, "name"), meta_name(account));
    return 0;
}

/* A node writes mirror pods itself, so they must not be its way to anyone's credentials. */
static int check_mirror(const Admission *admission, Error *err)
{
    const Doc *pod = admission->object;
    bool secrets = secret_uses(pod).len || doc_len(pod, "spec.imagePullSecrets"), tokens = false;
    DOC_EACH (volume, pod, "spec.volumes") {
        DOC_EACH_MEMBER (source, volume, "")
            secrets |= doc_has(source->value, "secretRef") || doc_has(source->value, "secretName") ||
                       doc_has(source->value, "nodePublishSecretRef");
        DOC_EACH (source, volume, "projected.sources") {
            secrets |= doc_has(source, "secret");
            tokens |= doc_has(source, "serviceAccountToken");
        }
    }
    if (doc_len(pod, "spec.serviceAccountName"))
        return admission_forbid(admission, err, "a mirror pod may not reference service accounts");
    if (secrets)
        return admission_forbid(admission, err, "a mirror pod may not reference secrets");
    return tokens ? admission_forbid(admission, err,
                                     "a mirror pod may not use ServiceAccountToken volume projections")
                  : 0;
}

int service_account_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    const Doc **pod = &admission->object, *account = NULL;
    if (!admission_is(admission, OPERATION_CREATE, &res_pods, NULL))
        return 0;
    if (is_mirror(*pod))
        return check_mirror(admission, err);
    if (!doc_len(*pod, "spec.serviceAccountName"))
        doc_overlay(pod, "spec", doc_build("{serviceAccount:'default', serviceAccountName:'default'}"));
    if (find_account(admitter, admission, &account, err) < 0)
        return -1;
    if (doc_bool_or(*pod, "spec.automountServiceAccountToken",
                    doc_bool_or(account, "automountServiceAccountToken", true)))
        mount_token(pod);
    if (!doc_len(*pod, "spec.imagePullSecrets"))
        doc_set(pod, "spec.imagePullSecrets", doc_get(account, "imagePullSecrets"));
    return check_mountable(admission, account, err);
}

int service_account_validate(Admitter *admitter, Admission *admission, Error *err)
{
    const Doc *account = NULL;
    bool creating = admission_is(admission, OPERATION_CREATE, &res_pods, NULL);
    if (!creating && !admission_is(admission, OPERATION_UPDATE, &res_pods, "ephemeralcontainers"))
        return 0;
    if (creating && is_mirror(admission->object))
        return check_mirror(admission, err);
    return find_account(admitter, admission, &account, err) < 0 ? -1
                                                                : check_mountable(admission, account, err);
}
