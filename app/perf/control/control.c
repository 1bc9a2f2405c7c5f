#include "app/perf/control/control.h"

const char *const role_names[ROLES] = { "client", "server" };

void
control_post(struct control *control, enum role role, const struct control_message *message)
{
	control->roles[role].messages[control->roles[role].posted % CONTROL_MESSAGES_MAX] =
		*message;
	control->roles[role].posted++;
}

unsigned
control_waiting(struct control *control, enum role role)
{
	return control->roles[!role].posted - control->roles[role].taken;
}

bool
control_take(struct control *control, enum role role, struct control_message *message)
{
	unsigned next = control->roles[role].taken;

	if (control_waiting(control, role) == 0)
		return false;
	*message = control->roles[!role].messages[next % CONTROL_MESSAGES_MAX];
	control->roles[role].taken++;
	return true;
}

bool
control_fail(struct control *control, int status, const char *format, ...)
{
	int none = 0;

	if (atomic_compare_exchange_strong(&control->status, &none, status)) {
		va_list arguments;

		va_start(arguments, format);
		error_text_vset(&control->reason, format, arguments);
		va_end(arguments);
	}
	return false;
}

bool
control_failed(struct control *control)
{
	return control->status != 0;
}
