/* A controller from plantfit $version. It reads $output and drives $input.
 *
 * Call ${name}_init once, then ${name}_step every ${NAME}_PERIOD seconds. After a fault, every step
 * gives the safe drive until the next ${name}_init.
 */
#ifndef ${NAME}_H
#define ${NAME}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_PERIOD $period
#define ${NAME}_PERIOD_US ((uint32_t)$period_us)
#define ${NAME}_SAFE ($safe)

$ports
enum {
$faults
};

typedef struct {
    int32_t word[$size];
    int32_t fault; /* 0, or the ${NAME}_FAULT_ that has latched */
} ${name}_state;

/* Starts afresh, without a bump from the drive that is being applied now. */
void ${name}_init(${name}_state *state, float drive);

/* The drive to apply now. A setpoint past its range is clamped; a reading past its own is a fault. */
float ${name}_step(${name}_state *state, float setpoint, float measured);

/* The same with no floats. They take and give words; the safe drive is -1. */
void ${name}_init_words(${name}_state *state, int32_t drive);
int32_t ${name}_step_words(${name}_state *state, int32_t setpoint, int32_t measured);

#ifdef __cplusplus
}
#endif

#endif
