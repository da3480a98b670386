/* A LoadBalancer Service at 10.96.A.B gets 10.241.A.B, so there is nothing to allocate or to free. The nodes'
 * rules then serve that address as they would a cloud's. One with a loadBalancerClass is someone else's, and
 * so is one whose address we did not give. */
#include "network/load_balancer.h"

#include "client/informer.h"
#include "client/queue.h"
#include "network/address.h"
#include "network/network.h"

#define WORKERS 8

static bool lacks_address(const Doc *service)
{
    return doc_is(service, "spec.type", "LoadBalancer") && !doc_has(service, "spec.loadBalancerClass") &&
           !doc_len(service, "status.loadBalancer.ingress");
}

static int reconcile(Reconcile *rc, Error *err)
{
    const Doc *old = informer_get(informer_for(rc->client, &res_services), rc->key), *service = old;
    uint32_t cluster_ip;
    if (!lacks_address(service) || !ipv4_parse(doc_str(service, "spec.clusterIP"), &cluster_ip))
        return 0;
    const char *address = ipv4_format(range_of(LOAD_BALANCER_RANGE).first | (cluster_ip & UINT16_MAX));
    doc_set(&service, "status.loadBalancer.ingress", doc_build("[{ip:%s, ipMode:'VIP'}]", address));
    if (client_update_status(rc->client, &res_services, old, service, err) < 0)
        return -1;
    event_normal(rc->client, service, "EnsuredLoadBalancer", "Ensured load balancer");
    if (doc_len(service, "spec.loadBalancerSourceRanges") || *doc_str(service, "spec.loadBalancerIP"))
        event_warning(rc->client, service, "UnsupportedField",
                      "coracle ignores loadBalancerIP and loadBalancerSourceRanges: %s can be reached from "
                      "anywhere in the cluster, and from nowhere else",
                      address);
    return 0;
}

static void on_service(const Doc *old, const Doc *service, void *queue)
{
    if (lacks_address(service))
        queue_add(queue, meta_key(service));
}

void load_balancers_start(const Client *client)
{
    Client own = { client->connection, .manager = "cloud-controller-manager",
                   .component = "service-controller" };
    informer_subscribe(informer_for(&own, &res_services), on_service,
                       queue_new(&own, WORKERS, reconcile, NULL));
}
