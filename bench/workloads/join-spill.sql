-- The workload "join" with too little memory for its lookup, against file_fdw with enough.
\if :setup
\elif :sluice
	SET sluice.memory_limit = '4MB';
\endif
\ir join.sql
