/*
 * partition_writer.h
 *	  Find the leaf partition of each row.
 */
#ifndef SLUICE_PARTITION_WRITER_H
#define SLUICE_PARTITION_WRITER_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct Routing Routing;

/* A partition without partitions.  It is locked and opened for its first row. */
typedef struct Leaf
{
	Relation relation;
	void *state; /* the caller's; NULL at first */
} Leaf;

/* Use and close it under one resource owner. */
extern Routing *routing_open(const Target *target);
extern void routing_close(Routing *routing);

/*
 * Returns a leaf for each row that is not refused.  The rows need their
 * defaults, and one that fits no partition is refused.
 */
extern Leaf **routing_find_leaves(Routing *routing, TableRows *rows);

#endif /* SLUICE_PARTITION_WRITER_H */
