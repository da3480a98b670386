/* The sources of pods' volumes and of PersistentVolumes: a table, and a function for each source that has
 * more rules than some required fields. */
#include "kinds/rules.h"

enum {
    IN_POD = 1 << 0,
    IN_PERSISTENT = 1 << 1,
    IN_BOTH = IN_POD | IN_PERSISTENT,
    MOUNT_OPTIONS = 1 << 2,
};

const Default volume_source_defaults[] = {
    { "hostPath", .inside = DEFAULTS({ "type", "" }) },
    { "iscsi", .inside = DEFAULTS({ "iscsiInterface", "default" }) },
    { "rbd", .inside = DEFAULTS({ "pool", "rbd" }, { "user", "admin" }, { "keyring", "/etc/ceph/keyring" }) },
    { "azureDisk", .inside = DEFAULTS({ "cachingMode", "ReadWrite" }, { "fsType", "ext4" },
                                      { "kind", "Shared" }, { "readOnly", .json = "false" }) },
    { "scaleIO", .inside = DEFAULTS({ "storageMode", "ThinProvisioned" }, { "fsType", "xfs" }) },
    { 0 },
};

StrList path_faults_backstep(const char *path)
{
    StrList faults = { 0 };
    if (strstr(path, "..") && strstr(str_cat("/", path, "/"), "/../"))
        str_list_add(&faults, "must not contain '..'");
    return faults;
}

StrList path_faults_descending(const char *path)
{
    StrList faults = path_faults_backstep(path);
    if (*path == '/')
        str_list_add(&faults, "must be a relative path");
    return faults;
}

static bool is_persistent(const Field *source)
{
    return source->parent->name != NULL; /* a pod's volumes are items */
}

static void check_empty_dir(const Field *source)
{
    if (quantity_of(doc_get(source->value, "sizeLimit")).nanos < 0)
        fault_forbidden(source, "sizeLimit", "SizeLimit field must be a valid resource quantity");
}

static void check_host_path(const Field *source)
{
    if (!check_required(source, "path"))
        return;
    check_name(source, "path", path_faults_backstep);
    check_enum(source, "type",
               STRINGS("", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File",
                       "FileOrCreate", "Socket"));
}

static void check_local(const Field *source)
{
    check_required_name(source, "path", path_faults_backstep);
    if (!doc_has(source->parent->value, "nodeAffinity"))
        fault_required(source->parent, "nodeAffinity", "Local volume requires node affinity");
}

static void check_git_repo(const Field *source)
{
    check_name(source, "directory", path_faults_descending);
}

static void check_partition(const Field *source)
{
    check_range(source, "partition", 1, 255);
}

static void check_nfs(const Field *source)
{
    if (*doc_str(source->value, "path") != '/')
        fault_invalid(source, "path", "must be an absolute path");
}

static void check_iscsi_name(const Field *source, const char *path, const char *name)
{
    const char *pattern = str_starts(name, "iqn")   ? "iqn\\.\\d{4}-\\d{2}\\.[[:alnum:].-]+:[^,;*&$|\\s]+\\z"
                          : str_starts(name, "eui") ? "^eui.[[:alnum:]]{16}\\z"
                          : str_starts(name, "naa") ? "^naa.[[:alnum:]]{32}\\z"
                                                    : NULL;
    if (!pattern || strlen(name) > KIB || !g_regex_match_simple(pattern, name, 0, 0))
        fault_value(source, path, doc_of_str(name), "must be valid format%s",
                    pattern || is_persistent(source) ? "" : " starting with iqn, eui, or naa");
}

static void check_iscsi(const Field *source)
{
    const Doc *iscsi = source->value;
    bool persistent = is_persistent(source);
    if (check_required(source, "iqn"))
        check_iscsi_name(source, "iqn", doc_str(iscsi, "iqn"));
    check_range(source, "lun", 0, 255);
    if ((doc_bool(iscsi, "chapAuthDiscovery") || doc_bool(iscsi, "chapAuthSession")) &&
        !doc_has(iscsi, "secretRef"))
        fault_required(source, "secretRef", NULL);
    if (persistent && doc_has(iscsi, "secretRef"))
        check_required(source, "secretRef.name");
    if (!doc_has(iscsi, "initiatorName"))
        return;
    check_iscsi_name(source, "initiatorname", doc_str(iscsi, "initiatorName"));
    const char *name =
        persistent ? meta_name(field_top(source)->value) : doc_str(source->parent->value, "name");
    if (strlen(name) + 1 + doc_len(iscsi, "targetPortal") > 64)
        fault_invalid(persistent ? field_as(source, "targetportal", doc_get(iscsi, "targetPortal"))
                                 : field_at(source->parent, "name"),
                      "",
                      "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters if "
                      "iscsi.initiatorName is specified.");
}

static void check_glusterfs(const Field *source)
{
    if (doc_len(source->value, "endpointsNamespace"))
        check_name(source, "endpointsNamespace", name_faults_dns_label);
    else if (doc_has(source->value, "endpointsNamespace"))
        fault_invalid(source, "endpointsNamespace",
                      "if the endpointnamespace is set, it must be a valid namespace name");
}

static void check_flocker(const Field *source)
{
    bool named = doc_has(source->value, "datasetName"), numbered = doc_has(source->value, "datasetUUID");
    if (!named && !numbered)
        fault_required(source, "", "one of datasetName and datasetUUID is required");
    if (named && numbered)
        fault_value(source, "", doc_of_str("resource"),
                    "datasetName and datasetUUID can not be specified simultaneously");
    if (strchr(doc_str(source->value, "datasetName"), '/'))
        fault_invalid(source, "datasetName", "must not contain '/'");
}

static void check_secret_reference(const Field *source)
{
    if (!doc_has(source->value, "secretRef"))
        return;
    check_required(source, "secretRef.name");
    if (is_persistent(source))
        check_required(source, "secretRef.namespace");
}

static void check_quobyte(const Field *source)
{
    const char *form = "must be a host:port pair or multiple pairs separated by commas";
    if (!doc_len(source->value, "registry"))
        fault_required(source, "registry", form);
    else if (doc_len(source->value, "tenant") > 64)
        fault_required(source, "tenant", "must be a UUID and may not exceed a length of 64 characters");
    else
        STR_EACH (pair, str_split(doc_str(source->value, "registry"), ",")) {
            const char *colon = strrchr(pair, ':');
            if (!colon || (*pair == '[' ? colon[-1] != ']' : colon != strchr(pair, ':')))
                fault_invalid(source, "registry", "%s", form);
        }
}

static void check_fibre_channel(const Field *source)
{
    bool targets = doc_has(source->value, "targetWWNs"), ids = doc_has(source->value, "wwids");
    if (!targets && !ids)
        fault_required(source, "targetWWNs", "must specify either targetWWNs or wwids, but not both");
    if (targets && ids)
        fault_invalid(source, "targetWWNs", "targetWWNs and wwids can not be specified simultaneously");
    if (targets && !doc_has(source->value, "lun"))
        fault_required(source, "lun", "lun is required if targetWWNs is specified");
    if (targets)
        check_range(source, "lun", 0, 255);
}

static StrList flex_option_faults(const char *key)
{
    StrList faults = { 0 };
    const char *domain = str_cat(".", str_lower(str_copy_n(key, strcspn(key, "/"))));
    if (str_ends(domain, ".kubernetes.io") || str_ends(domain, ".k8s.io"))
        str_list_add(&faults, "kubernetes.io and k8s.io namespaces are reserved");
    return faults;
}

static void check_flex(const Field *source)
{
    check_keys(source, "options", flex_option_faults);
}

static void check_azure_file(const Field *source)
{
    if (doc_has(source->value, "secretNamespace"))
        check_required(source, "secretNamespace");
}

static void check_azure_disk(const Field *source)
{
    check_optional_enum(source, "cachingMode", STRINGS("None", "ReadOnly", "ReadWrite"));
    check_optional_enum(source, "kind", STRINGS("Dedicated", "Managed", "Shared"));
    bool managed = doc_is(source->value, "kind", "Managed");
    if (!str_starts(doc_str(source->value, "diskURI"), managed ? "/subscriptions/" : "https://"))
        fault_unsupported(
            source, "diskURI",
            STRINGS(managed
                        ? "/subscriptions/{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/"
                          "disks/{disk-id}"
                        : "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"));
}

static void check_storage_os(const Field *source)
{
    check_required_name(source, "volumeName", name_faults_dns_label);
    check_optional_name(source, "volumeNamespace", name_faults_dns_label);
    check_secret_reference(source);
}

static StrList csi_driver_faults(const char *name)
{
    return name_faults_dns_subdomain(str_lower(name));
}

void check_csi_driver_name(const Field *name)
{
    check_required(name, "");
    check_max_bytes(name, "", 63);
    check_name(name, "", csi_driver_faults);
}

static void check_csi_secret(const Field *reference)
{
    check_required_name(reference, "name", name_faults_dns_subdomain);
    check_required_name(reference, "namespace", name_faults_dns_label);
}

static void check_csi(const Field *source)
{
    check_csi_driver_name(field_at(source, "driver"));
    if (is_persistent(source)) {
        check_required(source, "volumeHandle");
        STR_EACH (path, str_list_of(STRINGS("controllerPublishSecretRef", "controllerExpandSecretRef",
                                            "nodePublishSecretRef", "nodeExpandSecretRef")))
            check_if(source, path, check_csi_secret);
    } else if (doc_has(source->value, "nodePublishSecretRef") &&
               check_required(source, "nodePublishSecretRef.name")) {
        check_text(source, "name", doc_str(source->value, "nodePublishSecretRef.name"),
                   name_faults_dns_subdomain);
    }
}

static void check_ephemeral(const Field *source)
{
    const Field *template = field_if(source, "volumeClaimTemplate");
    if (!template) {
        fault_required(source, "volumeClaimTemplate", NULL);
        return;
    }
    check_if(template, "metadata", check_template_metadata);
    check_claim_spec(field_at(template, "spec"));
}

static void check_image(const Field *source)
{
    check_required_enum(source, "pullPolicy", STRINGS("Always", "IfNotPresent", "Never"));
}

#define GONE(since, until) .deprecation = "deprecated in v" since ", non-functional in v" until "+"

/* Of several, the first here is checked and the rest are refused. */
static const struct {
    const char *name;
    unsigned flags;
    const char *const *required;
    FieldRule *rule;
    const char *deprecation;
    const char *checked_as, *refused_as, *warned_as; /* where Kubernetes misspells it */
} sources[] = {
    { "emptyDir", IN_POD, NULL, check_empty_dir },
    { "hostPath", IN_BOTH, NULL, check_host_path },
    { "gitRepo", IN_POD, STRINGS("repository"), check_git_repo,
      "deprecated in v1.11, and disabled by default in v1.33+" },
    { "gcePersistentDisk", IN_BOTH | MOUNT_OPTIONS, STRINGS("pdName"), check_partition,
      .checked_as = "persistentDisk" },
    { "awsElasticBlockStore", IN_BOTH | MOUNT_OPTIONS, STRINGS("volumeID"), check_partition },
    { "secret", IN_POD, STRINGS("secretName"), check_keyed_volume },
    { "nfs", IN_BOTH | MOUNT_OPTIONS, STRINGS("server", "path"), check_nfs },
    { "iscsi", IN_BOTH | MOUNT_OPTIONS, STRINGS("targetPortal"), check_iscsi },
    { "glusterfs", IN_BOTH | MOUNT_OPTIONS, STRINGS("endpoints", "path"), check_glusterfs,
      GONE("1.25", "1.26") },
    { "flocker", IN_BOTH, NULL, check_flocker, GONE("1.22", "1.25") },
    { "persistentVolumeClaim", IN_POD, STRINGS("claimName") },
    { "rbd", IN_BOTH | MOUNT_OPTIONS, STRINGS("monitors", "image"), GONE("1.28", "1.31") },
    { "cinder", IN_BOTH | MOUNT_OPTIONS, STRINGS("volumeID"), check_secret_reference },
    { "cephfs", IN_BOTH | MOUNT_OPTIONS, STRINGS("monitors"), GONE("1.28", "1.31"), .refused_as = "cephFS" },
    { "quobyte", IN_BOTH | MOUNT_OPTIONS, STRINGS("volume"), check_quobyte, GONE("1.22", "1.25") },
    { "downwardAPI", IN_POD, NULL, check_downward_volume, .refused_as = "downwarAPI" },
    { "fc", IN_BOTH, NULL, check_fibre_channel },
    { "flexVolume", IN_BOTH, STRINGS("driver"), check_flex },
    { "configMap", IN_POD, STRINGS("name"), check_keyed_volume },
    { "azureFile", IN_BOTH | MOUNT_OPTIONS, STRINGS("secretName", "shareName"), check_azure_file },
    { "vsphereVolume", IN_BOTH | MOUNT_OPTIONS, STRINGS("volumePath") },
    { "photonPersistentDisk", IN_BOTH | MOUNT_OPTIONS, STRINGS("pdID"), GONE("1.11", "1.16") },
    { "portworxVolume", IN_BOTH, STRINGS("volumeID") },
    { "azureDisk", IN_BOTH | MOUNT_OPTIONS, STRINGS("diskName", "diskURI"), check_azure_disk },
    { "local", IN_PERSISTENT, NULL, check_local },
    { "storageos", IN_BOTH, NULL, check_storage_os, GONE("1.22", "1.25"), .warned_as = "storageOS" },
    { "projected", IN_POD, NULL, check_projected_volume },
    { "scaleIO", IN_BOTH, STRINGS("gateway", "system", "volumeName"), GONE("1.16", "1.22") },
    { "csi", IN_BOTH, NULL, check_csi },
    { "ephemeral", IN_POD, NULL, check_ephemeral },
    { "image", IN_POD, STRINGS("reference"), check_image },
};

void check_volume_source(const Field *holder, bool persistent)
{
    bool found = false;
    for (size_t i = 0; i < COUNT(sources); i++) {
        const char *name = sources[i].name;
        const Doc *value = doc_member(holder->value, name);
        if (!value || !(sources[i].flags & (persistent ? IN_PERSISTENT : IN_POD)))
            continue;
        if (found) {
            fault_forbidden(holder, str_or(sources[i].refused_as, name),
                            "may not specify more than 1 volume type");
            continue;
        }
        found = true;
        const Field *source = field_as(holder, str_or(sources[i].checked_as, name), value);
        check_all_required(source, sources[i].required);
        if (sources[i].rule)
            sources[i].rule(source);
        if (sources[i].deprecation)
            warn_at(holder, str_or(sources[i].warned_as, name), "%s", sources[i].deprecation);
    }
    if (!found)
        fault_required(holder, "", "must specify a volume type");
}

bool volume_takes_mount_options(const Doc *spec)
{
    for (size_t i = 0; i < COUNT(sources); i++)
        if (sources[i].flags & MOUNT_OPTIONS && doc_has(spec, sources[i].name))
            return true;
    return false;
}
