/* A $kind from plantfit $version. Call ${name}_init once, then ${name}_step every ${NAME}_PERIOD seconds. */
#ifndef ${NAME}_H
#define ${NAME}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_PERIOD $period
#define ${NAME}_PERIOD_US ((uint32_t)$period_us)
#define ${NAME}_SAFE ($safe)

/* Each port is a word from 0 to its SPAN, at its index in the state. VALUE and WORD convert between
 * that and its own unit; of a constant, they cost nothing when the program runs. */
@all
@all /* $label */
@all #define $PORT $place
@all #define ${PORT}_SPAN ((int32_t)$span)
@all #define ${PORT}_LOW ($low)
@all #define ${PORT}_HIGH ($high)
@all #define ${PORT}_VALUE(word) ((float)((word) - (int32_t)$anchor_word) * $scale + $anchor)
@all #define ${PORT}_WORD(value) ((int32_t)(((value) - $anchor) * $per_unit) + (int32_t)$anchor_word)

enum {
$faults
};

typedef struct {
    int32_t word[$size];
    int32_t fault; /* 0, or the ${NAME}_FAULT_ that has latched */
} ${name}_state;

$functions
#ifdef __cplusplus
}
#endif

#endif
