/* The former names of what storage.h declares. */
#include "storage/storage.h"

#define path_expand storage_expand
#define stream_open_file storage_open
#define stream_file_position(stream) ((stream)->position)
#define stream_file_size(stream) ((stream)->size)
