/*
 * json_path.h
 *	  Paths to nested JSON values, such as geometry.coordinates[0].
 */
#ifndef SLUICE_FORMATS_JSON_PATH_H
#define SLUICE_FORMATS_JSON_PATH_H

#include "formats/json_scan.h"

typedef struct JsonStep
{
	const char *name; /* NULL for a step in brackets */
	int64 index;	  /* -1 unless the step is a number */
} JsonStep;

/* A list of JsonSteps, empty for "$".  Raises an error that names the option. */
extern List *json_path_parse(const char *path, const char *option);

/* Does the step lead to the member of that checked name, given with its quotes? */
extern bool json_step_names(const JsonStep *step, FieldText name);

/* In a checked value, follow the path as far as it leads; *nsteps tells how far that was. */
extern FieldText json_path_follow(List *steps, FieldText value, int *nsteps);

#endif /* SLUICE_FORMATS_JSON_PATH_H */
