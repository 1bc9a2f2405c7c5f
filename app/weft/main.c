/* weft: runs a pipeline file. */
#include <weft_pipeline.h>

int
main(int argc, char **argv)
{
	return weft_pipeline_main(argc, argv, NULL);
}
