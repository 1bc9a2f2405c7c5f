/* Files that a NIC's driver must load before it can probe the device. */
#include <string.h>

#include "platform/host/files.h"

#define ICE_FOLDER "intel/ice/ddp"

static bool
has_ice_file(const struct host *host, const char *pattern)
{
	return *files_first(host, "/lib/firmware/" ICE_FOLDER "/%s", pattern).text ||
	       *files_first(host, "/lib/firmware/updates/" ICE_FOLDER "/%s", pattern).text;
}

/* DPDK also takes a package that is named after a card's serial number, but none by its version. */
bool
firmware_check(const struct host *host, const char *driver, struct host_finding *finding)
{
	static const char *const packers[][2] = { { "xz", "xz" }, { "zst", "zstd" } };

	if (strcmp(driver, "net_ice") != 0 || has_ice_file(host, "ice.pkg") ||
	    has_ice_file(host, "ice-????????????????.pkg"))
		return true;
	for (size_t i = 0; i < COUNT_OF(packers); i++) {
		if (!*files_first(host, "/lib/firmware/" ICE_FOLDER "/ice.pkg.%s", packers[i][0])
			      .text)
			continue;
		if (host->unpacks_firmware)
			return true;
		finding_fix(finding,
			    "cd /lib/firmware/" ICE_FOLDER
			    " && %s -dc <ice.pkg.%s | %stee ice.pkg >/dev/null",
			    packers[i][1], packers[i][0], process_sudo(host));
		return finding_lack(finding,
				    ", but its DDP package ice.pkg is compressed, which this "
				    "build of DPDK cannot read");
	}
	return finding_lack(
		finding, ", but its DDP package /lib/firmware/" ICE_FOLDER "/ice.pkg is missing; "
			 "it is in firmware-misc-nonfree on Debian 12, firmware-intel-misc on "
			 "Debian 13, and linux-firmware elsewhere");
}
