/* Shared by the two versions of HorizontalPodAutoscaler. */
#pragma once

#include "kinds/rules.h"

/* The member of a metric that goes with its type: "containerResource" for "ContainerResource". */
const char *metric_source_name(const Doc *metric);
/* Remove the annotations in which autoscaling/v1 carries what it has no field for. */
DocEdit drop_carried_annotations;
extern const Column autoscaler_columns[];
