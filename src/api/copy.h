/*
 * copy.h
 *	  COPY FROM STDIN WITH (FORMAT sluice).
 */
#ifndef SLUICE_COPY_H
#define SLUICE_COPY_H

extern void copy_install_hook(void);

#endif /* SLUICE_COPY_H */
