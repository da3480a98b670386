/* Which devices an unprivileged container may open. It may make any device node, as Kubernetes' default
 * capabilities allow, so this is what keeps it from the machine's disks. */
#include "base/fs.h"
#include "runtime/cgroup_private.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#define ANY (-1)

/* All are character devices. */
static const struct {
    int major, minor;
} harmless[] = {
    { 1, 3 },     /* null */
    { 1, 5 },     /* zero */
    { 1, 7 },     /* full */
    { 1, 8 },     /* random */
    { 1, 9 },     /* urandom */
    { 5, 0 },     /* tty */
    { 5, 2 },     /* ptmx */
    { 136, ANY }, /* pts */
};

int devices_restrict(const char *dir, Error *err)
{
    if (cgroup_write(dir, "devices.deny", "a", err) < 0 ||
        cgroup_write(dir, "devices.allow", "c *:* m", err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(harmless); i++) {
        const char *minor = harmless[i].minor == ANY ? "*" : str_from_int(harmless[i].minor);
        if (cgroup_write(dir, "devices.allow", strf("c %d:%s rwm", harmless[i].major, minor), err) < 0)
            return -1;
    }
    return 0;
}

#define INSTRUCTION(...) ((struct bpf_insn){ __VA_ARGS__ })
#define LOAD(reg, field)                                                                   \
    INSTRUCTION(.code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = (reg), .src_reg = BPF_REG_1, \
                .off = offsetof(struct bpf_cgroup_dev_ctx, field))
#define COMPUTE(op, reg, value) \
    INSTRUCTION(.code = BPF_ALU64 | (op) | BPF_K, .dst_reg = (reg), .imm = (value))
#define SKIP_IF(reg, op, value, count) \
    INSTRUCTION(.code = BPF_JMP | (op) | BPF_K, .dst_reg = (reg), .imm = (value), .off = (count))

static struct bpf_insn *emit_verdict(struct bpf_insn *at, bool allow)
{
    *at++ = COMPUTE(BPF_MOV, BPF_REG_0, allow);
    *at++ = INSTRUCTION(.code = BPF_JMP | BPF_EXIT);
    return at;
}

int devices_filter_load(Error *err)
{
    enum {
        TYPE = BPF_REG_2,
        ACCESS,
        MAJOR,
        MINOR
    };
    struct bpf_insn program[16 + 4 * COUNT(harmless)], *at = program;
    *at++ = LOAD(TYPE, access_type);
    *at++ = COMPUTE(BPF_AND, TYPE, 0xffff);
    *at++ = LOAD(ACCESS, access_type);
    *at++ = COMPUTE(BPF_RSH, ACCESS, 16);
    *at++ = LOAD(MAJOR, major);
    *at++ = LOAD(MINOR, minor);

    *at++ = SKIP_IF(TYPE, BPF_JEQ, BPF_DEVCG_DEV_CHAR, 2);
    at = emit_verdict(at, false);
    *at++ = SKIP_IF(ACCESS, BPF_JNE, BPF_DEVCG_ACC_MKNOD, 2);
    at = emit_verdict(at, true);
    for (size_t i = 0; i < COUNT(harmless); i++) {
        bool any_minor = harmless[i].minor == ANY;
        *at++ = SKIP_IF(MAJOR, BPF_JNE, harmless[i].major, any_minor ? 2 : 3);
        if (!any_minor)
            *at++ = SKIP_IF(MINOR, BPF_JNE, harmless[i].minor, 2);
        at = emit_verdict(at, true);
    }
    at = emit_verdict(at, false);

    union bpf_attr *load = scratch_new(union bpf_attr, 1);
    load->prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    load->insns = (uintptr_t)program;
    load->insn_cnt = (uint32_t)(at - program);
    load->license = (uintptr_t) "Apache-2.0";
    int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, load, sizeof *load);
    return fd < 0 ? error_errno(err, "load the device filter (the kernel needs CONFIG_CGROUP_BPF)") : fd;
}

int devices_filter_attach(int program, const char *dir, Error *err)
{
    AUTO_FD int group = dir_open(AT_FDCWD, dir, err);
    if (group < 0)
        return -1;
    union bpf_attr *attach = scratch_new(union bpf_attr, 1);
    attach->target_fd = (uint32_t)group;
    attach->attach_bpf_fd = (uint32_t)program;
    attach->attach_type = BPF_CGROUP_DEVICE;
    attach->attach_flags = BPF_F_ALLOW_MULTI;
    if (syscall(SYS_bpf, BPF_PROG_ATTACH, attach, sizeof *attach) < 0)
        return error_errno(err, "attach the device filter to %s", dir);
    return 0;
}
