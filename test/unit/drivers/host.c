#include "test/unit/drivers/host.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_common.h>
#include <rte_string_fns.h>

#include "link/address.h"

#define SYSFS "/run/sys"
#define TEXT_BYTES 512

/* With netlink out of reach libibverbs reads sysfs, and misses this machine's real devices. */
int nl_connect(void *socket, int protocol);

int
nl_connect(void *socket __rte_unused, int protocol __rte_unused)
{
	return -1;
}

static void __attribute__((format(printf, 2, 3))) put(const char *content, const char *format, ...)
{
	char path[TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0755);
	}

	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fprintf(file, "%s\n", content);
	assert_int_equal(fclose(file), 0);
}

static void
put_card(const char *name, const char *driver, const char *pci_address, const char *node)
{
	static unsigned count;
	bool is_mlx5 = strcmp(driver, "mlx5_core") == 0;
	char uevent[TEXT_BYTES];

	snprintf(uevent, sizeof(uevent), "DRIVER=%s\nPCI_CLASS=20000\nPCI_SLOT_NAME=%s", driver,
		 pci_address);
	put("", "/dev/infiniband/uverbs%u", count);
	put(name, SYSFS "/class/infiniband_verbs/uverbs%u/ibdev", count);
	put("231:192", SYSFS "/class/infiniband_verbs/uverbs%u/dev", count);
	put(is_mlx5 ? "1" : "4", SYSFS "/class/infiniband_verbs/uverbs%u/abi_version", count++);
	put("1: CA", SYSFS "/class/infiniband/%s/node_type", name);
	put(is_mlx5 ? "pci:v000015B3d00001017sv0" : "pci:v000015B3d00001007sv0",
	    SYSFS "/class/infiniband/%s/device/modalias", name);
	put(uevent, SYSFS "/class/infiniband/%s/device/uevent", name);
	put(node, SYSFS "/class/infiniband/%s/device/numa_node", name);
}

static void
put_interface(const char *card, const char *name, const char *type, const char *mtu,
	      const char *port_name)
{
	put(type, SYSFS "/class/infiniband/%s/device/net/%s/type", card, name);
	put(mtu, SYSFS "/class/infiniband/%s/device/net/%s/mtu", card, name);
	if (port_name)
		put(port_name, SYSFS "/class/infiniband/%s/device/net/%s/phys_port_name", card,
		    name);
}

static void
make_sysfs(void)
{
	put("6", SYSFS "/class/infiniband_verbs/abi_version");
	put_card("mlx5_0", "mlx5_core", CARD_PCI, RTE_STR(CARD_NODE));
	put_interface("mlx5_0", "cx0v0", "1", "1500", "pf0vf0");
	put_interface("mlx5_0", "cx0", "1", RTE_STR(CARD_MTU), "p0");
	put_interface("mlx5_0", "cx0v1", "1", "1500", "1");
	put_card("rocep59s0f1", "mlx5_core", "0000:3b:00.1", "-1");
	put_interface("rocep59s0f1", "jumbo0", "1", "9000", NULL);
	put_card("mlx5_2", "mlx5_core", "0000:5e:00.0", "0");
	put_interface("mlx5_2", "ib0", "32", "2044", NULL);
	put_card("mlx5_3", "mlx5_core", "0000:5e:00.1", "0");
	put_interface("mlx5_3", "small0", "1", "1250", NULL);
	put_card("mlx4_0", "mlx4_core", "0000:86:00.0", "0");
	put_interface("mlx4_0", "old0", "1", "1500", NULL);
	setenv("SYSFS_PATH", SYSFS, 1);
}

/* libibverbs lists only devices that have a file in /dev. */
static void
replace_dev(void)
{
	static const char *const kept[] = { "/dev/null", "/dev/zero", "/dev/urandom" };
	char path[TEXT_BYTES];

	for (size_t i = 0; i < RTE_DIM(kept); i++) {
		snprintf(path, sizeof(path), "/run%s", kept[i]);
		put("", "%s", path);
		assert_int_equal(mount(kept[i], path, "none", MS_BIND, NULL), 0);
	}
	assert_int_equal(mount("/run/dev", "/dev", "none", MS_BIND | MS_REC, NULL), 0);
}

const char *
host_ip(const char *format, ...)
{
	static char output[4096];
	char line[TEXT_BYTES], *words[32] = { "ip" };
	posix_spawn_file_actions_t actions;
	int ends[2], status;
	va_list arguments;
	pid_t child;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	rte_strsplit(line, sizeof(line), words + 1, RTE_DIM(words) - 2, ' ');
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	assert_int_equal(posix_spawnp(&child, "ip", &actions, NULL, words, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);

	ssize_t bytes = read(ends[0], output, sizeof(output) - 1);

	output[bytes > 0 ? bytes : 0] = '\0';
	close(ends[0]);
	return output;
}

static void
lay_cable(void)
{
	host_ip("netns add far");
	host_ip("link add cx0 mtu %u type veth peer name far0 address " FAR_MAC " netns far",
		CARD_MTU);
	/* The kernel confirms a stale neighbour in a blink, and not in eight seconds. */
	host_ip("ntable change name arp_cache dev cx0 delay_probe 10 retrans 100");
	host_ip("address add " OWN_IPV4 "/24 dev cx0");
	host_ip("address add " OWN_IPV6 "/64 dev cx0 nodad");
	host_ip("-n far address add " FAR_IPV4 "/24 dev far0");
	host_ip("-n far address add " FAR_IPV6 "/64 dev far0 nodad");
	host_ip("address add fe80::1/64 dev cx0 nodad");
	host_ip("link set cx0 up");
	host_ip("-n far link set far0 up");
}

bool
host_enter(void)
{
	if (unshare(CLONE_NEWNET | CLONE_NEWNS) < 0) {
		printf("skipped: cannot make namespaces: %s\n", strerror(errno));
		return false;
	}
	assert_int_equal(mount("none", "/", "none", MS_PRIVATE | MS_REC, NULL), 0);
	assert_int_equal(mount("tmpfs", "/run", "tmpfs", 0, NULL), 0);
	replace_dev();
	make_sysfs();
	lay_cable();
	return true;
}

static int
bound_socket(const char *local)
{
	struct link_address address;
	struct sockaddr_in6 name;

	assert_int_equal(link_address_parse(local, &address), 0);

	int family = link_address_family(&address);
	int descriptor = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t bytes = link_address_to_sockaddr(&address, family, &name);

	if (bind(descriptor, (struct sockaddr *)&name, bytes) == 0)
		return descriptor;

	int cause = errno;

	close(descriptor);
	return -cause;
}

int
host_socket(bool far, const char *local)
{
	if (!far)
		return bound_socket(local);

	int here = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	int there = open("/run/netns/far", O_RDONLY | O_CLOEXEC);

	assert_int_equal(setns(there, CLONE_NEWNET), 0);

	int descriptor = bound_socket(local);

	assert_int_equal(setns(here, CLONE_NEWNET), 0);
	close(here);
	close(there);
	return descriptor;
}
