/* Groups of fibers; see group.h. */
#include "base/group.h"

typedef struct {
    GList link;
    FiberGroup *group;
    Fiber *fiber;
    Callback *fn;
    void *data;
} GroupMember;

static void member_run(void *data)
{
    g_autofree GroupMember *member = data;
    member->fn(member->data);
    g_queue_unlink(&member->group->members, &member->link);
    cond_broadcast(&member->group->changed);
}

Fiber *fiber_group_start(FiberGroup *group, Callback *fn, void *data)
{
    GroupMember *member = g_new(GroupMember, 1);
    *member = (GroupMember){ .link.data = member, .group = group, .fn = fn, .data = data };
    g_queue_push_tail_link(&group->members, &member->link);
    return member->fiber = fiber_start(member_run, member);
}

int fiber_group_wait(FiberGroup *group, size_t count, Error *err)
{
    while (group->members.length > count)
        if (cond_wait(&group->changed, FOREVER, err) < 0)
            return -1;
    return 0;
}

void fiber_group_stop(FiberGroup *group)
{
    while (group->members.length) {
        /* Each time round, since a member may have started another. */
        for (GList *link = group->members.head; link; link = link->next)
            fiber_cancel(((GroupMember *)link->data)->fiber);
        cond_wait_firmly(&group->changed);
    }
}
