#include "drivers/driver.h"

const struct driver_option driver_device_option = {
	.key = { "device", "device",
		 "ethdev: a port that the EAL knows, a device string, or an mlx5 interface; "
		 "shared: the server's socket; shm: a folder to meet in",
		 offsetof(struct weft_link_options, device), WEFT_LINK_KEY_TEXT },
	.noun = "device",
};
