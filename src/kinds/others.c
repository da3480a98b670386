/* Kinds with no rules of their own. */
#include "kinds/rules.h"

const Kind kind_bindings = { .resource = &res_bindings, .flags = KIND_VIRTUAL };
const Kind kind_configmaps = { .resource = &res_configmaps };
const Kind kind_endpoints = { .resource = &res_endpoints };
const Kind kind_events = { .resource = &res_events, .name_rule = name_faults_path_segment };
const Kind kind_limitranges = { .resource = &res_limitranges };
const Kind kind_resourcequotas = { .resource = &res_resourcequotas, .flags = KIND_STATUS };
const Kind kind_secrets = { .resource = &res_secrets };
const Kind kind_serviceaccounts = { .resource = &res_serviceaccounts };
const Kind kind_apiservices = { .resource = &res_apiservices, .flags = KIND_STATUS };
const Kind kind_events_v1 = { .resource = &res_events_v1, .name_rule = name_faults_path_segment };
const Kind kind_selfsubjectreviews = { .resource = &res_selfsubjectreviews, .flags = KIND_VIRTUAL };
const Kind kind_tokenreviews = { .resource = &res_tokenreviews, .flags = KIND_VIRTUAL };
const Kind kind_localsubjectaccessreviews = { .resource = &res_localsubjectaccessreviews,
                                              .flags = KIND_VIRTUAL };
const Kind kind_selfsubjectaccessreviews = { .resource = &res_selfsubjectaccessreviews,
                                             .flags = KIND_VIRTUAL };
const Kind kind_selfsubjectrulesreviews = { .resource = &res_selfsubjectrulesreviews, .flags = KIND_VIRTUAL };
const Kind kind_subjectaccessreviews = { .resource = &res_subjectaccessreviews, .flags = KIND_VIRTUAL };
const Kind kind_horizontalpodautoscalers = { .resource = &res_horizontalpodautoscalers,
                                             .flags = KIND_STATUS };
const Kind kind_horizontalpodautoscalers_v1 = { .resource = &res_horizontalpodautoscalers_v1,
                                                .flags = KIND_STATUS };
const Kind kind_cronjobs = { .resource = &res_cronjobs, .flags = KIND_STATUS };
const Kind kind_jobs = { .resource = &res_jobs, .flags = KIND_STATUS };
const Kind kind_certificatesigningrequests = { .resource = &res_certificatesigningrequests,
                                               .flags = KIND_STATUS };
const Kind kind_ingressclasses = { .resource = &res_ingressclasses };
const Kind kind_ingresses = { .resource = &res_ingresses, .flags = KIND_STATUS };
const Kind kind_ipaddresses = { .resource = &res_ipaddresses };
const Kind kind_networkpolicies = { .resource = &res_networkpolicies };
const Kind kind_servicecidrs = { .resource = &res_servicecidrs, .flags = KIND_STATUS };
const Kind kind_poddisruptionbudgets = { .resource = &res_poddisruptionbudgets, .flags = KIND_STATUS };
const Kind kind_clusterrolebindings = { .resource = &res_clusterrolebindings,
                                        .name_rule = name_faults_path_segment };
const Kind kind_clusterroles = { .resource = &res_clusterroles, .name_rule = name_faults_path_segment };
const Kind kind_rolebindings = { .resource = &res_rolebindings, .name_rule = name_faults_path_segment };
const Kind kind_roles = { .resource = &res_roles, .name_rule = name_faults_path_segment };
const Kind kind_csidrivers = { .resource = &res_csidrivers };
const Kind kind_csinodes = { .resource = &res_csinodes };
const Kind kind_csistoragecapacities = { .resource = &res_csistoragecapacities };
const Kind kind_storageclasses = { .resource = &res_storageclasses };
const Kind kind_volumeattachments = { .resource = &res_volumeattachments, .flags = KIND_STATUS };
const Kind kind_volumeattributesclasses = { .resource = &res_volumeattributesclasses };
const Kind kind_mutatingwebhookconfigurations = { .resource = &res_mutatingwebhookconfigurations };
const Kind kind_validatingadmissionpolicies = { .resource = &res_validatingadmissionpolicies,
                                                .flags = KIND_STATUS };
const Kind kind_validatingadmissionpolicybindings = { .resource = &res_validatingadmissionpolicybindings };
const Kind kind_validatingwebhookconfigurations = { .resource = &res_validatingwebhookconfigurations };
const Kind kind_priorityclasses = { .resource = &res_priorityclasses };
const Kind kind_leases = { .resource = &res_leases };
const Kind kind_runtimeclasses = { .resource = &res_runtimeclasses };
const Kind kind_endpointslices = { .resource = &res_endpointslices };
const Kind kind_deviceclasses = { .resource = &res_deviceclasses };
const Kind kind_resourceclaims = { .resource = &res_resourceclaims, .flags = KIND_STATUS };
const Kind kind_resourceclaimtemplates = { .resource = &res_resourceclaimtemplates };
const Kind kind_resourceslices = { .resource = &res_resourceslices };
const Kind kind_flowschemas = { .resource = &res_flowschemas, .flags = KIND_STATUS };
const Kind kind_prioritylevelconfigurations = { .resource = &res_prioritylevelconfigurations,
                                                .flags = KIND_STATUS };
