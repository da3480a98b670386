#include "store/endpoints.h"

#include "object/meta.h"

const Doc *service_port(const Doc *service, int64_t number)
{
    DOC_EACH (port, service, "spec.ports")
        if (doc_int(port, "port") == number)
            return port;
    return NULL;
}

const Doc *service_endpoint(Store *store, const Doc *service, const char *port_name, int *ret_port)
{
    const Doc *chosen = NULL;
    int seen = 0;
    FOR_EACH (slice, store_list(store, &res_endpointslices, meta_namespace(service))) {
        const Doc *port = doc_find(slice, "ports", "name", port_name);
        if (!port || !str_eq(meta_label(slice, "kubernetes.io/service-name"), meta_name(service)))
            continue;
        DOC_EACH (endpoint, slice, "endpoints")
            if (doc_bool_or(endpoint, "conditions.ready", true) && g_random_int_range(0, ++seen) == 0) {
                chosen = endpoint;
                *ret_port = (int)doc_int(port, "port");
            }
    }
    return chosen;
}
