/* The privileges and limits of this process. */
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "drivers/socket/buffer.h"
#include "platform/host/files.h"

#define STATUS "/proc/self/status"

static const struct {
	unsigned number;
	const char *name, *for_setpriv;
} capabilities[] = {
	{ CAP_NET_ADMIN, "CAP_NET_ADMIN", "net_admin" },
	{ CAP_NET_RAW, "CAP_NET_RAW", "net_raw" },
	{ CAP_SYS_RAWIO, "CAP_SYS_RAWIO", "sys_rawio" },
	{ CAP_SYS_ADMIN, "CAP_SYS_ADMIN", "sys_admin" },
};

/* The line has the real id, then the effective one. */
static long
effective_id(const struct host *host, const char *key)
{
	struct files_text ids = files_value(host, key, STATUS);

	return strtol(ids.text + strcspn(ids.text, "\t"), NULL, 10);
}

long
process_user(const struct host *host)
{
	return effective_id(host, "Uid:");
}

const char *
process_sudo(const struct host *host)
{
	return process_user(host) == 0 ? "" : "sudo ";
}

bool
process_is_capable(const struct host *host, unsigned capability)
{
	return strtoull(files_value(host, "CapEff:", STATUS).text, NULL, 16) >> capability & 1;
}

bool
process_check_capabilities(const struct host *host, const char *who, uint64_t wanted,
			   struct host_finding *finding)
{
	char list[sizeof("+net_admin,") * COUNT_OF(capabilities)];
	const char *separator = NULL;
	size_t used = 0;

	for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
		if (!(wanted >> capabilities[i].number & 1))
			continue;
		used += snprintf(list + used, sizeof(list) - used, "%s+%s", used ? "," : "",
				 capabilities[i].for_setpriv);
		if (process_is_capable(host, capabilities[i].number))
			continue;
		if (!separator)
			finding_lack(finding, "%s needs ", who);
		finding_say(finding, "%s%s", separator ? separator : "", capabilities[i].name);
		separator = " and ";
	}
	if (!separator)
		return true;
	finding_say(finding, ", which this process lacks");
	if (process_user(host) == 0)
		finding_say(finding,
			    " although it is root's: its container or service withholds it");
	else
		finding_fix(finding,
			    "sudo setpriv --reuid %ld --regid %ld --init-groups --inh-caps %s "
			    "--ambient-caps %s \"$SHELL\"",
			    process_user(host), effective_id(host, "Gid:"), list, list);
	return false;
}

bool
process_check_access(const struct host *host, const char *path, struct host_finding *finding)
{
	if (!files_allow(host, F_OK, "%s", path))
		return finding_lack(finding, ", but %s is missing; a container must be given it",
				    path);
	if (files_allow(host, R_OK | W_OK, "%s", path))
		return true;
	finding_fix(finding, "%schown %ld %s", process_sudo(host), process_user(host), path);
	return finding_lack(finding, ", but this user has no access to %s", path);
}

bool
host_check_memlock(const struct host *host, uint64_t needed_bytes, struct host_finding *finding)
{
	struct files_text limit = files_value(host, "Max locked memory", "/proc/self/limits");
	char *end;
	unsigned long long bytes = strtoull(limit.text, &end, 10);

	finding_begin(finding, "memlock", "");
	if (end == limit.text) {
		finding_say(finding, "locked memory (memlock) is not limited");
		return true;
	}
	finding_say(finding, "locked memory (memlock) is limited to %llu KiB", bytes >> 10);
	if (process_is_capable(host, CAP_IPC_LOCK))
		finding_say(finding, ", but CAP_IPC_LOCK exempts this process");
	if (process_is_capable(host, CAP_IPC_LOCK) || bytes >= needed_bytes)
		return true;
	finding_fix(finding, "%sprlimit --pid $$ --memlock=unlimited", process_sudo(host));
	return finding_lack(finding, ", and a NIC under VFIO or mlx5 locks %llu MiB or more",
			    (unsigned long long)needed_bytes >> 20);
}

bool
process_check_socket_buffers(const struct host *host, struct host_finding *finding)
{
	static const char *const names[] = { "rmem_max", "wmem_max" };

	finding_begin(finding, "socket_buffers", "");
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		long bytes = files_number(host, "/proc/sys/net/core/%s", names[i]);

		finding_say(finding, "%snet.core.%s is ", i ? " and " : "", names[i]);
		if (bytes < 0)
			finding_say(finding, "not visible here");
		else
			finding_say(finding, "%ld KiB", bytes >> 10);
		if (bytes < 0 || bytes >= SOCKET_BUFFER_BYTES)
			continue;
		if (!*finding->fix)
			finding_fix(finding, "%ssysctl -w", process_sudo(host));
		finding_fix(finding, " net.core.%s=%d", names[i], SOCKET_BUFFER_BYTES);
	}
	return !*finding->fix ||
	       finding_lack(finding,
			    "; a socket link asks for %d KiB, and without CAP_NET_ADMIN gets less "
			    "and may drop bursts",
			    SOCKET_BUFFER_BYTES >> 10);
}
