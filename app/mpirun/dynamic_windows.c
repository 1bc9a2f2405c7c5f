/*
 * weft-mpirun preloads this into the ranks of Open MPI before 4.1.5. There the rdma component
 * deadlocks on any access to another host's dynamic window, on every transport, and no parameter
 * tells kinds of window apart. So it steps behind pt2pt while such a window is made.
 */
#include <dlfcn.h>
#include <stddef.h>

/* Open MPI's handles are pointers. */
int PMPI_Win_create_dynamic(void *info, void *communicator, void *window);
int MPI_Win_create_dynamic(void *info, void *communicator, void *window)
	__attribute__((alias("PMPI_Win_create_dynamic")));

static unsigned *
find_parameter(void *mpi, const char *name)
{
	int (*find)(const char *, int *) = dlsym(mpi, "mca_base_var_find_by_name");
	int (*locate)(int, void *, void *, void *) = dlsym(mpi, "mca_base_var_get_value");
	unsigned *value = NULL;
	int index;

	if (find(name, &index) == 0)
		locate(index, &value, NULL, NULL);
	return value;
}

int
PMPI_Win_create_dynamic(void *info, void *communicator, void *window)
{
	/* An interpreter may have loaded it where RTLD_NEXT does not look. */
	void *mpi = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(PMPI_Win_create_dynamic) *create = dlsym(mpi, "PMPI_Win_create_dynamic");
	unsigned none = 0, *priority = find_parameter(mpi, "osc_rdma_priority");

	if (!priority)
		priority = &none;

	unsigned usual = *priority;

	*priority = 0;

	int result = create(info, communicator, window);

	*priority = usual;
	dlclose(mpi);
	return result;
}
