/*
 * capture.h
 *	  What debug.c and debug_crew.c share.
 */
#ifndef SLUICE_CAPTURE_H
#define SLUICE_CAPTURE_H

#include "executor/capture/capture_buffer.h"
#include "executor/engine.h"

struct Capture
{
	Run *run;
	const GraphEdge *plan;
	DebugSettings settings;
	Keeper *keeper;
	List *layouts;			   /* each distinct TupleDesc that the edge has had */
	TupleDesc encoded_columns; /* of a record that is already jsonb */
	int64 position;			   /* of the latest record */
	bool warned;
	Spool *spool; /* while storing */
};

/* The capture's own copy of some columns, without their domains, which may be gone by the end of the run. */
extern TupleDesc capture_layout(Capture *capture, TupleDesc columns);

/* The records as jsonb, unless they are already. */
extern Sheaf capture_encode(Capture *capture, const Sheaf *sheaf);

#endif /* SLUICE_CAPTURE_H */
