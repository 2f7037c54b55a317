/*
 * owners.h
 *	  What becomes of the rows of a role that has been dropped.
 */
#ifndef SLUICE_CATALOG_OWNERS_H
#define SLUICE_CATALOG_OWNERS_H

/* Leave them without an owner, so that only superusers can ever see them, and delete its grants on directories. */
extern void owners_forget_dropped(void);

#endif /* SLUICE_CATALOG_OWNERS_H */
