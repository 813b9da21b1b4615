#include <math.h>
#include <omp.h>
#include <string.h>
