/*
 * settings.h
 *	  The values of sluice's configuration parameters.
 */
#ifndef SLUICE_SETTINGS_H
#define SLUICE_SETTINGS_H

extern int memory_limit_kb;
extern int edge_buffer_kb;
extern int max_batch_rows;
extern int max_run_workers;
extern int max_helpers;
extern int helper_threshold_kb;
extern bool notify_enabled;
extern bool index_fast_path;

#endif /* SLUICE_SETTINGS_H */
