/* Who a container's processes are, worked out from its image's /etc/passwd and /etc/group. */
#pragma once

#include "doc/doc.h"

/* `root` is the image's tree, and `user` and `group` are names or numbers; an empty user is root, and an
 * empty group the user's own. Gives OCI's {uid, gid, additionalGids}, where those are the gid, `extra_gids`
 * and, with `merge`, the groups that the image puts the user in. */
int user_resolve(int root, const char *user, const char *group, DocList extra_gids, bool merge,
                 const Doc **ret, Error *err);
