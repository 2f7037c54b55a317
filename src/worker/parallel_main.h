/*
 * parallel_main.h
 *	  The processes that do iterations for a run, and their slots.
 */
#ifndef SLUICE_PARALLEL_MAIN_H
#define SLUICE_PARALLEL_MAIN_H

#include "executor/run.h"

extern const Staffing crew_staffing;

extern PGDLLEXPORT void sluice_crew_worker_main(Datum segment);

#endif /* SLUICE_PARALLEL_MAIN_H */
