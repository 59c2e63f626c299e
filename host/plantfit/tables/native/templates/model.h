/* A model from plantfit $version, of $output under $input.
 *
 * Call ${name}_init once; each ${name}_step then moves it on by ${NAME}_PERIOD seconds. An input
 * outside its range latches a fault, and the output stands still until the next ${name}_init.
 */
#ifndef ${NAME}_H
#define ${NAME}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_PERIOD $period
#define ${NAME}_PERIOD_US ((uint32_t)$period_us)

$ports
enum {
$faults
};

typedef struct {
    int32_t word[$size];
    int32_t fault; /* 0, or the ${NAME}_FAULT_ that has latched */
} ${name}_state;

/* Starts at rest, with no input. */
void ${name}_init(${name}_state *state);

/* This sample's output. */
float ${name}_step(${name}_state *state, float input);

/* The same with no floats. It takes and gives words. */
int32_t ${name}_step_words(${name}_state *state, int32_t input);

#ifdef __cplusplus
}
#endif

#endif
