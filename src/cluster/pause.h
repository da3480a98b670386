/* Holding a cluster's pods still, so that their volumes can be copied as of one moment. */
#pragma once

/* In the server: stop every other process of the cluster, reply on the control connection `fd`, and block
 * the loop until the other end closes it. Then let them go on. */
void pause_until_closed(int fd);
