\echo Use "ALTER EXTENSION sluice UPDATE" to load this file. \quit
