/* Small kinds that hold settings or identities: ConfigMap, Secret, ServiceAccount and Lease. */
#include "doc/json.h"
#include "kinds/rules.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define DATA_MAX_BYTES MIB

static size_t check_data(const Field *object, const char *path, bool encoded)
{
    size_t size = 0;
    check_keys(object, path, name_faults_config_key);
    DOC_EACH_MEMBER (member, object->value, path) {
        Bytes text = doc_bytes(member->value, "");
        while (encoded && text.len && text.data[text.len - 1] == '=')
            text.len--;
        size += encoded ? text.len * 3 / 4 : text.len;
    }
    return size;
}

static void check_data_size(const Field *object, const char *path, size_t size)
{
    if (size > DATA_MAX_BYTES)
        fault(object, path, FAULT_TOO_LONG, NULL, strf("may not be more than %zu bytes", DATA_MAX_BYTES));
}

static void check_sealed(const Field *object)
{
    if (doc_bool(object->old, "immutable"))
        STR_EACH (path, str_list_of(STRINGS("immutable", "data", "binaryData")))
            if (field_changed(object, path))
                fault_forbidden(object, path, "field is immutable when `immutable` is set");
}

static void configmap_validate(const Field *map)
{
    check_sealed(map);
    check_data_size(map, "[]", check_data(map, "data", false) + check_data(map, "binaryData", true));
    DOC_EACH_MEMBER (member, map->value, "binaryData")
        if (doc_member(doc_get(map->value, "data"), member->key->text))
            fault_value(field_key(field_at(map, "data"), member->key->text), "", member->key,
                        "duplicate of key present in binaryData");
}

static const Doc *cell_keys(const Doc *map)
{
    return doc_of_int((int64_t)(doc_len(map, "data") + doc_len(map, "binaryData")));
}

const Kind kind_configmaps = {
    .resource = &res_configmaps,
    .short_names = STRINGS("cm"),
    .validate = configmap_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Data", .cell = cell_keys }, COLUMN_AGE),
};

static void encode_string_data(const Doc **secret)
{
    MemberList encoded = { 0 };
    DOC_EACH_MEMBER (member, *secret, "stringData")
        member_list_add_doc(&encoded, member->key, doc_of_str(base64_encode(doc_bytes(member->value, ""))));
    if (encoded.len)
        doc_overlay(secret, "data", doc_of_members(encoded));
    doc_remove(secret, "stringData");
}

static Bytes decoded(const Field *entry)
{
    Bytes bytes = { "", 0 };
    base64_decode(doc_str(entry->value, ""), &bytes);
    return bytes;
}

static bool check_entry(const Field *entry)
{
    if (!entry->value)
        fault_required(entry, "", NULL);
    return entry->value != NULL;
}

static void check_docker_config(const Field *entry)
{
    static const char *const type_names[] = {
        [DOC_BOOL] = "bool",     [DOC_INT] = "number",  [DOC_FLOAT] = "number",
        [DOC_STRING] = "string", [DOC_ARRAY] = "array", [DOC_OBJECT] = NULL
    };
    g_auto(Error) err = { 0 };
    const Doc *config, *redacted = doc_of_str("<secret contents redacted>");
    if (!check_entry(entry))
        return;
    if (json_parse(decoded(entry), &config, &err) < 0)
        fault_value(entry, "", redacted, "%s", err.message);
    else if (type_names[config->type])
        fault_value(entry, "", redacted,
                    "json: cannot unmarshal %s into Go value of type map[string]interface {}",
                    type_names[config->type]);
}

static bool key_fits(Bytes certificate_pem, Bytes key_pem)
{
    BIO *certificate_in = BIO_new_mem_buf(certificate_pem.data, (int)certificate_pem.len);
    BIO *key_in = BIO_new_mem_buf(key_pem.data, (int)key_pem.len);
    X509 *certificate = PEM_read_bio_X509(certificate_in, NULL, NULL, "");
    EVP_PKEY *key = PEM_read_bio_PrivateKey(key_in, NULL, NULL, "");
    bool fits = certificate && key && X509_check_private_key(certificate, key) == 1;
    EVP_PKEY_free(key);
    X509_free(certificate);
    BIO_free(key_in);
    BIO_free(certificate_in);
    ERR_clear_error();
    return fits;
}

static void check_key_pair(const Field *data)
{
    const Field *certificate = field_key(data, "tls.crt"), *key = field_key(data, "tls.key");
    check_entry(certificate);
    check_entry(key);
    if (!strstr(decoded(certificate).data, "-----BEGIN "))
        warn_at(data, NULL, "tls: failed to find any PEM data in certificate input");
    else if (!strstr(decoded(key).data, "-----BEGIN "))
        warn_at(data, NULL, "tls: failed to find any PEM data in key input");
    else if (strstr(decoded(key).data, "ENCRYPTED")) /* its own parameters would set the cost of trying */
        warn_at(data, NULL, "tls: failed to parse private key");
    else if (!key_fits(decoded(certificate), decoded(key)))
        warn_at(data, NULL, "tls: private key does not match public key");
}

static void secret_validate(const Field *secret)
{
    const Field *data = field_at(secret, "data");
    const char *type = str_after(doc_str(secret->value, "type"), "kubernetes.io/");
    check_sealed(secret);
    check_data_size(data, "", check_data(secret, "data", true));
    if (str_eq(type, "service-account-token"))
        check_required(
            field_key(field_at(secret, "metadata.annotations"), "kubernetes.io/service-account.name"), "");
    else if (str_in(type, "dockercfg", "dockerconfigjson"))
        check_docker_config(field_key(data, str_cat(".", type)));
    else if (str_eq(type, "ssh-auth"))
        check_required(field_key(data, "ssh-privatekey"), "");
    else if (str_eq(type, "tls"))
        check_key_pair(data);
    else if (str_eq(type, "basic-auth") && !doc_get(data->value, "username") &&
             !doc_get(data->value, "password"))
        STR_EACH (key, str_list_of(STRINGS("username", "password")))
            check_entry(field_key(data, key));
}

const Kind kind_secrets = {
    .resource = &res_secrets,
    .defaults = DEFAULTS({ "type", "Opaque" }, { "", .apply = encode_string_data }),
    .validate = secret_validate,
    .immutable = STRINGS("type"),
    .fields = SELECTABLE({ "type" }),
    .columns = COLUMNS(COLUMN_NAME, { "Type", "type" }, { "Data", "data", cell_count }, COLUMN_AGE),
};

static void keep_only_name(const Doc **reference)
{
    *reference = doc_build("{name:%p}", doc_get(*reference, "name"));
}

static void account_prepare(Write *write)
{
    doc_edit_each(&write->object, "secrets", keep_only_name);
}

static void account_validate(const Field *account)
{
    const Field *annotation = annotation_field(account, "kubernetes.io/enforce-mountable-secrets");
    if (annotation && !annotation->old)
        warn_at(annotation, "",
                "deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets");
}

const Kind kind_serviceaccounts = {
    .resource = &res_serviceaccounts,
    .short_names = STRINGS("sa"),
    .flags = KIND_RETURNS_DELETED,
    .prepare = account_prepare,
    .validate = account_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Secrets", "secrets", cell_count }, COLUMN_AGE),
};

static void lease_validate(const Field *lease)
{
    if (doc_int_or(lease->value, "spec.leaseDurationSeconds", 1) <= 0)
        fault_number(lease, "spec.leaseDurationSeconds", "must be greater than 0");
    check_at_least(lease, "spec.leaseTransitions", 0);
}

const Kind kind_leases = {
    .resource = &res_leases,
    .flags = KIND_CREATE_ON_UPDATE | KIND_NEEDS_VERSION | KIND_ANY_FINALIZER,
    .disabled = DEFAULTS({ "spec.strategy", .drop = true }, { "spec.preferredHolder", .drop = true }),
    .validate = lease_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Holder", "spec.holderIdentity" }, COLUMN_AGE),
};
